/* Expiry of what lies unused, by one sweeper thread. Leases are guarded by the state's lock. */
#ifndef STATE_LEASE_H
#define STATE_LEASE_H

#include "server/commands/state.h"
#include "server/store/tree.h"

#include <pthread.h>

typedef struct st_lease st_lease;

/*
 * Returns false if the owner is in use, which renews it. Otherwise it ends the lease and drops the
 * owner. It is called with the state's lock, which it may let go of while it frees memory.
 */
typedef bool st_expire_fn(st_state *state, st_lease *lease);

/* All zero is one that is not running. */
struct st_lease {
    st_node node;
    st_expire_fn *expire;
    uint64_t term;
    uint64_t used_at;
    uint64_t due; /* when the sweeper looks next; a renewal leaves it, and so costs one store */
};

typedef struct st_sweeper {
    st_tree leases;
    pthread_cond_t wake;
    pthread_t thread;
    bool running;
} st_sweeper;

/* Ends it first if it is running. With 0 seconds that is all. */
void st_lease_start(st_state *state, st_lease *lease, double seconds, st_expire_fn *expire);
void st_lease_renew(st_lease *lease);
void st_lease_end(st_state *state, st_lease *lease);

/* Without the lock. */
bool st_sweeper_start(st_state *state, uint64_t seed, wire_fault *fault);
void st_sweeper_stop(st_state *state);

#endif
