/*
 * The memory budget. All that the daemon allocates is counted here, and refused before it is taken.
 *
 * Blocks are for bookkeeping and come from malloc. Buffers are for data, and large ones are mapped
 * straight from the kernel. When an allocation does not fit, the budget first unmaps warm pages,
 * then frees evictable buffers, and last has readers evicted, as far as its st_need allows.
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

typedef struct st_memory_usage {
    uint64_t limit;
    uint64_t used;
    uint64_t warm; /* freed pages that are kept for reuse, in what `used` leaves of the limit */
} st_memory_usage;

/* NULL on failure. */
st_memory *st_memory_create(uint64_t limit);

/* Accepts NULL. All that was taken from it has been released. */
void st_memory_destroy(st_memory *memory);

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

/* For small blocks under a busy lock. They leave the slow work to the next ordinary call. */
void *st_memory_zeroed_fast(st_memory *memory, size_t size, wire_fault *fault);
void st_memory_free_fast(st_memory *memory, void *block);

/* Refuses while blocks draw on the reserve. Ask before making anything that outlasts a request. */
bool st_memory_has_room(st_memory *memory, wire_fault *fault);

/* Describes a refusal of `size` bytes as WIRE_NO_SPACE. Always returns false. */
bool st_memory_fail(st_memory *memory, uint64_t size, wire_fault *fault);

/*
 * For tests: makes the `nth` allocation from now fail, or none if it is 0. Returns what was left of
 * the last countdown, so 0 if that failure came about.
 */
uint64_t st_memory_fail_at(st_memory *memory, uint64_t nth);

/* Tensor-sized memory, aligned to 64 bytes, and to a huge page if that large. All zero is empty. */
typedef struct st_buffer {
    void *data; /* NULL if `size` is 0 */
    size_t size;
    size_t capacity; /* private */
} st_buffer;

/*
 * Works like realloc, and moves a large buffer without copying it. New bytes hold whatever an
 * earlier buffer left there, so overwrite all that a client will see. A failure changes nothing.
 */
bool st_buffer_resize(st_memory *memory, st_buffer *buffer, uint64_t size, wire_fault *fault);

/* Makes an empty buffer `size` zeros. The pages of a large one are not touched. */
bool st_buffer_zeros(st_memory *memory, st_buffer *buffer, uint64_t size, wire_fault *fault);

/* What may be given up to make room for an allocation. Each includes the ones before it. */
typedef enum st_need {
    ST_NEED_FAST,     /* nothing */
    ST_NEED_OPTIONAL, /* warm pages */
    ST_NEED_READER,   /* evictable buffers */
    ST_NEED_REQUEST,  /* readers, through the st_evict_fn */
} st_need;

/* Fills an empty buffer. */
bool st_buffer_acquire(st_memory *memory, st_buffer *buffer, uint64_t size, st_need need,
                       bool zeroed);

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

/* Frees one thing. False if even freeing all that it can would not yield `shortfall` bytes. */
typedef bool st_evict_fn(void *context, uint64_t shortfall);

/* To be called before any other thread uses `memory`. */
void st_memory_set_evictor(st_memory *memory, st_evict_fn *evict, void *context);

/* Gives the system back the warm pages that have lain unused for a while. */
void st_memory_tidy(st_memory *memory, uint64_t now);

#endif
