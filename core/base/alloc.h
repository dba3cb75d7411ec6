/* Allocation through an sc_allocator. A NULL allocator means malloc and free. */
#ifndef BASE_ALLOC_H
#define BASE_ALLOC_H

#include <scatter/types.h>

#include <stdlib.h>
#include <string.h>

/* NULL only on failure, also for a size of 0. */
static inline void *sc_allocate(const sc_allocator *allocator, size_t size)
{
    size_t wanted = size ? size : 1;
    return allocator ? allocator->allocate(allocator->context, wanted) : malloc(wanted);
}

static inline void *sc_allocate_zeroed(const sc_allocator *allocator, size_t size)
{
    void *memory = sc_allocate(allocator, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static inline void sc_release(const sc_allocator *allocator, void *memory)
{
    if (!allocator)
        free(memory);
    else if (memory)
        allocator->release(allocator->context, memory);
}

#endif
