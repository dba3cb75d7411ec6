/* Anonymous memory straight from the kernel. Sizes are multiples of the page size. */
#ifndef SERVER_MEMORY_PAGES_H
#define SERVER_MEMORY_PAGES_H

#include <stddef.h>
#include <stdint.h>

/* Saturates. */
uint64_t st_pages_round(uint64_t size);

/* Zeros, on huge pages if there is room for one. NULL on failure. */
void *st_pages_map(size_t size);

/* Shrinks in place, or grows by moving the page tables. NULL on failure, with nothing changed. */
void *st_pages_resize(void *pages, size_t size, size_t new_size);

void st_pages_unmap(void *pages, size_t size);

#endif
