/*
 * The memory budget. All that the daemon allocates is counted here, and refused before it is taken.
 * Everything may be called from any thread; a buffer belongs to one thread at a time.
 */
#ifndef STATE_MEMORY_H
#define STATE_MEMORY_H

#include "proto/text/fault.h"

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

/* Leaves it empty. */
void st_buffer_release(st_memory *memory, st_buffer *buffer);

#endif
