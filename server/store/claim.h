/*
 * Claims: a reader-writer lock on each name, which no thread waits for.
 *
 * A transaction claims all the names that it uses as one set. The set joins the queues of all those
 * names at one instant, under the store's lock, and is granted once it has reached the front of
 * them all. Readers at the front are granted together. Any two sets have the same order in every
 * queue that they share, so transactions behave as if run in that order, and none can deadlock or
 * starve. A granted set is put on the caller's ready queue, and the caller runs its command.
 */
#ifndef SERVER_STORE_CLAIM_H
#define SERVER_STORE_CLAIM_H

#include "server/store/store.h"

/* All zero is empty. */
typedef struct st_claim_set {
    STAILQ_ENTRY(st_claim_set) link;
    st_claim *first, *last; /* in the order in which they were added */
    st_tree by_name;
    size_t ungranted;
} st_claim_set;

typedef STAILQ_HEAD(st_ready_queue, st_claim_set) st_ready_queue;

/*
 * Before the set is opened. Adding a name twice gives the same claim, and a part's name gives that
 * on its table. Later it only finds a claim that the set has. NULL on failure.
 */
st_claim *st_claims_add(st_store *store, st_claim_set *set, const char *name, bool writes,
                        wire_fault *fault);

/* Leaves a set that is not open empty. Without the store's lock. */
void st_claims_free(st_store *store, st_claim_set *set);

/* NULL if the name has no tensor, or `claim` is NULL. */
static inline st_tensor *st_claim_tensor(const st_claim *claim)
{
    if (!claim)
        return NULL;
    /* This claim does not guard a renamed tensor. */
    bool is_pinned = claim->pinned && claim->pinned->moves == claim->moves;
    return is_pinned ? claim->pinned : claim->entry->tensor;
}

/* In one transaction a name takes any number of changes in place, or else one other change. */
static inline bool st_claim_allows(const st_claim *claim, st_claim_use use)
{
    return claim->use == ST_USE_NONE || (claim->use == use && use == ST_USE_IN_PLACE);
}

/* The rest need the store's lock. Close a set that is not enqueued, even if opening it failed. */
bool st_claims_open(st_store *store, st_claim_set *set, wire_fault *fault);
void st_claims_close(st_store *store, st_claim_set *set);

/* For an open set. */
bool st_claims_would_wait(const st_claim_set *set);
void st_claims_enqueue(st_claim_set *set, st_ready_queue *ready);

/* Holds the tensors that the names have now, to use even if they are deleted or replaced. */
void st_claims_pin(st_claim_set *set);

/* For a granted set: the log's position up to which it has all that these names show. */
uint64_t st_claims_logged_at(const st_store *store, const st_claim_set *set);

/* Gives up and closes a granted set. The sets that it held up go on `ready`. */
void st_claims_release(st_store *store, st_claim_set *set, st_ready_queue *ready);

#endif
