/* Spares a call the page faults of fresh memory, which can take longer than the call itself. */
#ifndef PYTHON_MEMORY_H
#define PYTHON_MEMORY_H

#include <stddef.h>

typedef struct workspace {
    void *memory;
    size_t size;
} workspace;

/*
 * One workspace is kept from call to call. The GIL guards it, which also makes a fork safe.
 * `memory` is NULL if there is not enough.
 */
workspace workspace_take(size_t size);
void workspace_return(workspace used);

/* For memory that has just been allocated, and is about to be written. */
void prefer_huge_pages(void *memory, size_t size);

#endif
