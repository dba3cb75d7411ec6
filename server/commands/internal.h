/* What all commands share. Each part that it points to keeps its own struct. */
#ifndef SERVER_COMMANDS_INTERNAL_H
#define SERVER_COMMANDS_INTERNAL_H

#ifndef ST_BUILDING_COMMANDS
#error "only server/commands may include this header"
#endif

#include "server/commands/gate.h"
#include "server/commands/pools.h"
#include "server/commands/types.h"
#include "server/store/store.h"

enum { ST_INSTANCE_DIGITS = 16 };

struct st_state {
    st_limits limits;
    char instance[ST_INSTANCE_DIGITS + 1];
    st_memory *memory;
    st_store *store;
    sc_runtime *pools[ST_POOL_COUNT]; /* calls are planned on that of the workers */
    struct st_executors *executors;
    struct st_streams *streams;

    /* For command.c. */
    _Atomic uint64_t queued;
    _Atomic uint64_t unanswered; /* as `queued`, but until the caller has been told */
    atomic_bool cancelled;

    /* For st_stats. */
    _Atomic uint64_t calls;
    _Atomic uint64_t inline_calls;
    _Atomic uint64_t cache_hits;
    _Atomic uint64_t inserted_rows, evicted_rows;
    _Atomic uint64_t stand_in_ns; /* that other threads have worked in place of a pool's */
};

#endif
