/*
 * The threads that work is handed to. A job runs to its end, so each kind of work has a pool of its
 * own, and never queues behind a longer kind. The system shares the cores among the pools, and
 * favours the short one. Each pool starts its jobs in order, so none of them starves.
 */
#ifndef SERVER_COMMANDS_POOLS_H
#define SERVER_COMMANDS_POOLS_H

#include <stdint.h>

typedef enum st_pool {
    ST_POOL_WORKERS, /* long kernels; its idle threads also help with any other kernel */
    ST_POOL_CODEC,   /* long decoding, encoding and copying */
    ST_POOL_SHORT,   /* anything that takes a few milliseconds at most */
    ST_POOL_COUNT,
    ST_INLINE = ST_POOL_COUNT, /* no pool: the work costs less than handing it over */
} st_pool;

/* The pool for decoding, encoding or copying so many bytes. */
static inline st_pool st_pool_for_bytes(uint64_t bytes)
{
    return bytes <= 2 << 20 ? ST_POOL_SHORT : ST_POOL_CODEC;
}

/* The same, but ST_INLINE if they are few. */
static inline st_pool st_pool_or_inline(uint64_t bytes)
{
    return bytes <= 64 << 10 ? ST_INLINE : st_pool_for_bytes(bytes);
}

#endif
