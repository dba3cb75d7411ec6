#include "server/store/claim.h"

#include "server/store/internal.h"

#include <assert.h>
#include <string.h>

st_claim *st_claims_add(st_claim_set *set, const char *name, bool writes)
{
    st_claim *claim = set->items;
    while (claim < set->items + set->count && strcmp(claim->name, name) != 0)
        claim++;
    if (claim == set->items + set->count) {
        assert(set->count < ST_MAX_CLAIMS);
        set->count++;
        *claim = (st_claim){.set = set, .name = name};
    }
    claim->writes |= writes;
    return claim;
}

bool st_claims_open(st_store *store, st_claim_set *set, wire_fault *fault)
{
    for (unsigned i = 0; i < set->count; i++) {
        set->items[i].entry = st_entry_open(store, set->items[i].name, fault);
        if (!set->items[i].entry)
            return false;
    }
    return true;
}

void st_claims_close(st_store *store, st_claim_set *set)
{
    for (unsigned i = 0; i < set->count && set->items[i].entry; i++) {
        st_entry_close(store, set->items[i].entry);
        set->items[i].entry = NULL;
    }
}

static bool would_be_granted(const st_claim *claim)
{
    const st_claim *last = TAILQ_LAST(&claim->entry->claims, st_claims);
    return !last || (last->granted && !last->writes && !claim->writes);
}

bool st_claims_would_wait(const st_claim_set *set)
{
    for (unsigned i = 0; i < set->count; i++)
        if (!would_be_granted(&set->items[i]))
            return true;
    return false;
}

void st_claims_enqueue(st_store *store, st_claim_set *set, st_ready_queue *ready)
{
    for (st_claim *claim = set->items; claim < set->items + set->count; claim++) {
        claim->epoch = store->epoch;
        claim->granted = would_be_granted(claim);
        set->ungranted += !claim->granted;
        TAILQ_INSERT_TAIL(&claim->entry->claims, claim, link);
    }
    if (set->ungranted == 0)
        STAILQ_INSERT_TAIL(ready, set, link);
}

uint64_t st_claims_logged_at(const st_store *store, const st_claim_set *set)
{
    uint64_t latest = 0;
    for (const st_claim *claim = set->items; claim < set->items + set->count; claim++) {
        const st_tensor *tensor = st_claim_tensor(claim);
        uint64_t position = tensor ? tensor->logged_at : store->removed_at;
        latest = position > latest ? position : latest;
    }
    return latest;
}

/* Grants the writer at the front, or all the readers there. */
static void grant_front(st_entry *entry, st_ready_queue *ready)
{
    st_claim *first = TAILQ_FIRST(&entry->claims);
    if (!first || first->granted)
        return;
    st_claim *claim = first;
    do {
        claim->granted = true;
        if (--claim->set->ungranted == 0)
            STAILQ_INSERT_TAIL(ready, claim->set, link);
        claim = TAILQ_NEXT(claim, link);
    } while (claim && !claim->writes && !first->writes);
}

void st_claims_release(st_store *store, st_claim_set *set, st_ready_queue *ready)
{
    assert(set->ungranted == 0);
    for (st_claim *claim = set->items; claim < set->items + set->count; claim++) {
        TAILQ_REMOVE(&claim->entry->claims, claim, link);
        grant_front(claim->entry, ready);
    }
    st_claims_close(store, set);
}
