/*
 * An allocator that hands out one block of memory from front to back, and takes no lock. What does
 * not fit comes from `overflow`.
 */
#ifndef SERVER_MEMORY_ARENA_H
#define SERVER_MEMORY_ARENA_H

#include <scatter/types.h>

/* One thread at a time may use it. It is not to be moved. */
typedef struct st_arena {
    sc_allocator allocator;
    const sc_allocator *overflow;
    char *block;
    size_t size, used;
} st_arena;

/* `block` is borrowed. Also starts it afresh, once all that it gave has been released. */
void st_arena_init(st_arena *arena, void *block, size_t size, const sc_allocator *overflow);

/* Before the block is put to another use. */
void st_arena_end(st_arena *arena);

#endif
