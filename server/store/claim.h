/*
 * Claims: a reader-writer lock on each name, which no thread waits for.
 *
 * A command claims all the names that it uses as one set. The set joins the queues of all those
 * names at one instant, under the store's lock, and is granted once it has reached the front of
 * them all. Readers at the front are granted together. Any two sets have the same order in every
 * queue that they share, so commands behave as if run in that order, and none can deadlock or
 * starve. A granted set is put on the caller's ready queue, and the caller runs its command.
 */
#ifndef SERVER_STORE_CLAIM_H
#define SERVER_STORE_CLAIM_H

#include "server/store/store.h"

enum { ST_MAX_CLAIMS = SC_MAX_INPUTS + 2 }; /* with a call's output and workspace */

/* All zero is empty. */
typedef struct st_claim_set {
    STAILQ_ENTRY(st_claim_set) link;
    unsigned ungranted;
    unsigned count;
    st_claim items[ST_MAX_CLAIMS];
} st_claim_set;

typedef STAILQ_HEAD(st_ready_queue, st_claim_set) st_ready_queue;

/* Before the set is opened. `name` is borrowed. Adding a name twice gives the same claim. */
st_claim *st_claims_add(st_claim_set *set, const char *name, bool writes);

/* NULL if the name has no tensor, or `claim` is NULL. */
static inline st_tensor *st_claim_tensor(const st_claim *claim)
{
    if (!claim)
        return NULL;
    /* This claim does not guard a renamed tensor, and a write to a resized one would be lost. */
    bool is_pinned = claim->pinned && claim->pinned->moves == claim->moves;
    return is_pinned ? claim->pinned : claim->entry->tensor;
}

/* With the store's lock: holds the name's tensor, to use even if it is deleted or replaced. */
static inline void st_claim_pin(st_claim *claim)
{
    claim->pinned = st_tensor_hold(claim->entry->tensor);
    claim->moves = claim->pinned ? claim->pinned->moves : 0;
}

/* The rest need the store's lock. Close a set that is not enqueued, even if opening it failed. */
bool st_claims_open(st_store *store, st_claim_set *set, wire_fault *fault);
void st_claims_close(st_store *store, st_claim_set *set);

/* For an open set. */
bool st_claims_would_wait(const st_claim_set *set);
void st_claims_enqueue(st_store *store, st_claim_set *set, st_ready_queue *ready);

/* For a granted set: the log's position up to which it has all that these names show. */
uint64_t st_claims_logged_at(const st_store *store, const st_claim_set *set);

/* Gives up and closes a granted set. The sets that it held up go on `ready`. */
void st_claims_release(st_store *store, st_claim_set *set, st_ready_queue *ready);

#endif
