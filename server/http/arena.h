/*
 * Memory for one request at a time. Small requests fit the connection's own block, so they take no
 * lock and are served even when the budget is spent. What does not fit comes from `overflow`.
 */
#ifndef SERVER_HTTP_ARENA_H
#define SERVER_HTTP_ARENA_H

#include <scatter/types.h>

enum { ARENA_SIZE = 32 << 10 };

/* One thread at a time may use it. It is not to be moved. */
typedef struct http_arena {
    sc_allocator allocator;
    const sc_allocator *overflow;
    size_t used;
    _Alignas(max_align_t) char block[ARENA_SIZE];
} http_arena;

/* Also starts it afresh, once all that it gave has been released. */
void arena_init(http_arena *arena, const sc_allocator *overflow);

#endif
