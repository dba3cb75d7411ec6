/*
 * The memory budget. All that the daemon allocates is counted here, and refused before it is taken.
 *
 * Blocks are for bookkeeping and come from malloc. Buffers are for data, and large ones are mapped
 * straight from the kernel. When an allocation does not fit, the budget first unmaps warm pages,
 * then frees evictable buffers, and last takes memory from readers, as far as its st_need allows.
 *
 * Invariants: `used` is charged before memory is taken and credited after it is given back, and
 * passes the limit only by the reserve. Warm pages fit in what `used` leaves of the limit.
 *
 * Everything may be called from any thread; a buffer belongs to one thread at a time. Allocating
 * and freeing may trim the heap or unmap pages, which is slow, unless the name ends in _fast.
 */
#ifndef SERVER_MEMORY_MEMORY_H
#define SERVER_MEMORY_MEMORY_H

#include "proto/text/fault.h"

#include <sys/queue.h>

typedef struct st_memory st_memory;
typedef struct st_spill st_spill;

typedef struct st_memory_usage {
    uint64_t limit;
    uint64_t used;
    uint64_t warm;    /* freed pages that are kept for reuse, in what `used` leaves of the limit */
    uint64_t spilled; /* the size of the spill file */
} st_memory_usage;

/* NULL on failure. */
st_memory *st_memory_create(uint64_t limit);

/* Accepts NULL. All that was taken from it has been released. */
void st_memory_destroy(st_memory *memory);

/* Says that all is about to be freed, so that trimming the heap on the way would be a waste. */
void st_memory_wind_down(st_memory *memory);

st_memory_usage st_memory_usage_of(st_memory *memory);

/*
 * For bookkeeping; lives as long as `memory`. Small blocks may pass the limit by a fixed reserve,
 * so that a full daemon can still be asked to list and delete.
 */
const sc_allocator *st_memory_allocator(st_memory *memory);

/* Blocks from that allocator, with a fault on failure. A NULL `text` gives a NULL copy. */
void *st_memory_zeroed(st_memory *memory, size_t size, wire_fault *fault);
bool st_memory_copy_text(st_memory *memory, const char *text, char **copy, wire_fault *fault);
void st_memory_free(st_memory *memory, void *block);

/* The same from an allocator that draws on the budget, such as an arena. */
void *st_memory_zeroed_from(st_memory *memory, const sc_allocator *allocator, size_t size,
                            wire_fault *fault);

/* For small blocks under a busy lock. They leave the slow work to the next ordinary call. */
void *st_memory_zeroed_fast(st_memory *memory, size_t size, wire_fault *fault);
void st_memory_free_fast(st_memory *memory, void *block);

/* Refuses while blocks draw on the reserve. Ask before making anything that outlasts a request. */
bool st_memory_has_room(st_memory *memory, wire_fault *fault);

/* Whether taking `size` more bytes would leave less than a sixteenth of the limit for requests. */
bool st_memory_is_short(st_memory *memory, uint64_t size);

/* Does the slow part of taking `size` bytes ahead of time, and takes nothing. */
void st_memory_make_room(st_memory *memory, uint64_t size);

/* See spill.h. It lives as long as `memory`. */
st_spill *st_memory_spill(st_memory *memory);

/* Describes a refusal of `size` bytes as WIRE_NO_SPACE. Always returns false. */
bool st_memory_fail(st_memory *memory, uint64_t size, wire_fault *fault);

/*
 * For tests: makes the `nth` allocation from now fail, or none if it is 0. Returns what was left of
 * the last countdown, so 0 if that failure came about.
 */
uint64_t st_memory_fail_at(st_memory *memory, uint64_t nth);

/* Tensor-sized memory, aligned to 64 bytes, and to a huge page if that large. All zero is empty. */
typedef struct st_buffer {
    void *data; /* NULL if `capacity` is 0 */
    size_t size;
    size_t capacity; /* only read it */
} st_buffer;

/*
 * Works like realloc, and moves a large buffer without copying it. New bytes hold whatever an
 * earlier buffer left there, so overwrite all that a client will see. A failure changes nothing.
 */
bool st_buffer_resize(st_memory *memory, st_buffer *buffer, uint64_t size, wire_fault *fault);

/* Frees all but the first `size` bytes, which are none or 1 MiB at least. It allocates nothing. */
void st_buffer_shorten(st_memory *memory, st_buffer *buffer, uint64_t size);

/* Makes an empty buffer `size` zeros. The pages of a large one are not touched. */
bool st_buffer_zeros(st_memory *memory, st_buffer *buffer, uint64_t size, wire_fault *fault);

/* What may be given up to make room for an allocation. Each includes the ones before it. */
typedef enum st_need {
    ST_NEED_FAST,     /* nothing */
    ST_NEED_OPTIONAL, /* warm pages */
    ST_NEED_READER,   /* evictable buffers; and it may draw on half of the reserve */
    ST_NEED_REQUEST,  /* what readers keep, through the st_evict_fn */
} st_need;

/* Fills an empty buffer. */
bool st_buffer_acquire(st_memory *memory, st_buffer *buffer, uint64_t size, st_need need,
                       bool zeroed);

/*
 * Gives it room for `room` bytes, no fewer than its size, which stays. What lies past its old
 * capacity is zeros. A large one moves without a copy. A failure changes nothing.
 */
bool st_buffer_set_room(st_memory *memory, st_buffer *buffer, uint64_t room, st_need need);

/* Leaves it empty. */
void st_buffer_release(st_memory *memory, st_buffer *buffer);

/* Holds a cached buffer, which the budget frees when it runs short. All zero is empty. */
typedef struct st_evictable {
    TAILQ_ENTRY(st_evictable) link;
    st_buffer buffer;
} st_evictable;

/* Moves `buffer` into an empty holder, and out again. It comes out empty if it was evicted. */
void st_evictable_keep(st_memory *memory, st_evictable *holder, st_buffer *buffer);
st_buffer st_evictable_take(st_memory *memory, st_evictable *holder);

/* Frees some memory. False if even freeing all that it can would not yield `shortfall` bytes. */
typedef bool st_evict_fn(void *context, uint64_t shortfall);

/* To be called before any other thread uses `memory`. */
void st_memory_set_evictor(st_memory *memory, st_evict_fn *evict, void *context);

/* Gives the system back the warm pages that have lain unused for a while, and an empty spill file.
 */
void st_memory_tidy(st_memory *memory, uint64_t now);

#endif
