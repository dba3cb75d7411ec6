/* A vector that grows as a file is read. */
#ifndef CLI_ELEMENTS_H
#define CLI_ELEMENTS_H

#include "proto/text/fault.h"

#include <stdlib.h>

/* All zero is empty. `at` is for free. */
typedef struct elements {
    char *at;
    size_t size, capacity; /* in bytes */
} elements;

/*
 * Adds `size` bytes, and returns them; NULL on failure. Unlike a wire_text it grows by realloc,
 * which moves the pages of a large block, so the elements are never in memory twice.
 */
static inline char *elements_extend(elements *vector, size_t size, wire_fault *fault)
{
    if (!vector->at || size > vector->capacity - vector->size) {
        size_t capacity = vector->size + vector->size / 4 + size + 4096;
        char *grown = realloc(vector->at, capacity);
        if (!grown && !WIRE_FAIL_MEMORY(fault, "the numbers"))
            return NULL;
        *vector = (elements){grown, vector->size, capacity};
    }
    vector->size += size;
    return vector->at + vector->size - size;
}

#endif
