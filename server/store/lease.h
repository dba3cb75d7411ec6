/*
 * Expiry of tensors, executors and streams that lie unused, by one sweeper thread. The lock that
 * the sweeper is given guards all leases.
 */
#ifndef SERVER_STORE_LEASE_H
#define SERVER_STORE_LEASE_H

#include "server/memory/memory.h"
#include "server/store/tree.h"

#include <pthread.h>

typedef struct st_lease st_lease;

/*
 * Called with the lock, which it may release while it frees memory. Either it ends the lease and
 * drops the lease's owner, or it returns false because the owner is in use, which renews the lease.
 */
typedef bool st_expire_fn(void *context, st_lease *lease);

/* All zero is a lease that is not running. */
struct st_lease {
    st_node node;
    st_expire_fn *expire;
    void *context;
    uint64_t term;
    uint64_t used_at;
    uint64_t due; /* when the sweeper looks next; renewing changes only `used_at`, so is cheap */
};

typedef struct st_sweeper {
    pthread_mutex_t *lock;
    st_memory *memory; /* tidied once a second */
    st_tree leases;    /* by `due` */
    uint64_t expired;
    pthread_cond_t wake;
    pthread_t thread;
    bool running;
} st_sweeper;

/* Ends the lease if it is running, and starts it anew unless `seconds` is 0. */
void st_lease_start(st_sweeper *sweeper, st_lease *lease, double seconds, st_expire_fn *expire,
                    void *context);
void st_lease_renew(st_lease *lease);
void st_lease_end(st_sweeper *sweeper, st_lease *lease);

/* These two are called without the lock. */
bool st_sweeper_start(st_sweeper *sweeper, pthread_mutex_t *lock, st_memory *memory, uint64_t seed,
                      wire_fault *fault);
void st_sweeper_stop(st_sweeper *sweeper);

#endif
