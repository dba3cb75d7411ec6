/*
 * The state itself, for this folder alone.
 *
 * One lock guards the indexes, the queues and the leases, and is only ever held briefly. A tensor's
 * contents are guarded by claims (task.h). Locks are taken in this order: the state's, the list of
 * readers, a tensor's, the budget's.
 */
#ifndef STATE_INTERNAL_H
#define STATE_INTERNAL_H

#include "server/commands/result.h"
#include "server/memory/budget.h"
#include "server/store/lease.h"

enum { ST_INSTANCE_DIGITS = 16 };

typedef struct st_census st_census;
typedef struct st_tombstones st_tombstones;

struct st_state {
    st_limits limits;
    st_memory *memory;
    sc_runtime *runtime;
    char instance[ST_INSTANCE_DIGITS + 1];

    pthread_mutex_t lock;
    st_tree entries; /* by name */
    uint64_t tensor_count;
    uint64_t tensor_bytes;
    st_tree executors; /* by id */
    st_tombstones *spent;
    st_tree streams; /* by id */
    st_sweeper sweeper;
    uint64_t expired;
    st_census *census; /* NULL unless a snapshot is being taken */
    uint64_t epoch;    /* how many have been begun */

    pthread_mutex_t reader_lock;
    LIST_HEAD(, st_reader) readers; /* those that share a tensor's bytes */

    _Atomic uint64_t last_version;
    _Atomic uint64_t durable_changes; /* rises with each change that a snapshot would show */
    _Atomic uint64_t queued;
    _Atomic uint64_t unanswered; /* as `queued`, but until the caller has been told */
    atomic_bool cancelled;

    _Atomic uint64_t calls;
    _Atomic uint64_t inline_calls;
    _Atomic uint64_t cache_hits;
    _Atomic uint64_t downloads_cut;
};

static inline void st_lock(st_state *state)
{
    pthread_mutex_lock(&state->lock);
}

static inline void st_unlock(st_state *state)
{
    pthread_mutex_unlock(&state->lock);
}

bool st_id_create(st_id *id, wire_fault *fault);

/* The first and the last thing that an operation does. A completed result is the caller's. */
void st_result_begin(st_state *state, st_result *result);
void st_result_complete(st_result *result);

#endif
