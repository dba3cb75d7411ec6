#include "server/store/claim.h"

#include "server/store/internal.h"

#include <assert.h>
#include <string.h>

st_claim *st_claims_add(st_store *store, st_claim_set *set, const char *name, bool writes,
                        wire_fault *fault)
{
    set->by_name.compare = st_compare_text;
    wire_name table = wire_table_name(name);
    size_t size = strlen(table.text) + 1;
    st_node *node = st_tree_find(&set->by_name, table.text);
    st_claim *claim = node ? ST_OWNER(node, st_claim, node)
                           : st_memory_zeroed(store->memory, sizeof *claim + size, fault);
    if (!claim)
        return NULL;
    if (!node) {
        *claim = (st_claim){.set = set, .epoch = UINT64_MAX};
        st_tree_insert(&set->by_name, &claim->node, memcpy(claim->name, table.text, size));
        *(set->last ? &set->last->next : &set->first) = claim;
        set->last = claim;
    }
    if (writes && !claim->writes) /* others may be reading one that is already queued */
        claim->writes = true;
    return claim;
}

void st_claims_free(st_store *store, st_claim_set *set)
{
    for (st_claim *next, *claim = set->first; claim; claim = next) {
        assert(!claim->entry);
        next = claim->next;
        st_tensor_drop(claim->pinned);
        st_memory_free(store->memory, claim);
    }
    *set = (st_claim_set){0};
}

bool st_claims_open(st_store *store, st_claim_set *set, wire_fault *fault)
{
    for (st_claim *claim = set->first; claim; claim = claim->next) {
        claim->entry = st_entry_open(store, claim->name, fault);
        if (!claim->entry)
            return false;
    }
    return true;
}

void st_claims_close(st_store *store, st_claim_set *set)
{
    for (st_claim *claim = set->first; claim && claim->entry; claim = claim->next) {
        st_entry_close(store, claim->entry);
        claim->entry = NULL;
    }
}

static bool would_be_granted(const st_claim *claim)
{
    const st_claim *last = TAILQ_LAST(&claim->entry->claims, st_claims);
    return !last || (last->granted && !last->writes && !claim->writes);
}

bool st_claims_would_wait(const st_claim_set *set)
{
    for (const st_claim *claim = set->first; claim; claim = claim->next)
        if (!would_be_granted(claim))
            return true;
    return false;
}

void st_claims_enqueue(st_claim_set *set, st_ready_queue *ready)
{
    for (st_claim *claim = set->first; claim; claim = claim->next) {
        claim->granted = would_be_granted(claim);
        set->ungranted += !claim->granted;
        TAILQ_INSERT_TAIL(&claim->entry->claims, claim, link);
    }
    if (set->ungranted == 0)
        STAILQ_INSERT_TAIL(ready, set, link);
}

void st_claims_pin(st_claim_set *set)
{
    for (st_claim *claim = set->first; claim; claim = claim->next) {
        claim->pinned = st_tensor_hold(claim->entry->tensor);
        claim->moves = claim->pinned ? claim->pinned->moves : 0;
    }
}

uint64_t st_claims_logged_at(const st_store *store, const st_claim_set *set)
{
    uint64_t latest = 0;
    for (const st_claim *claim = set->first; claim; claim = claim->next) {
        uint64_t position = st_store_logged_at(store, st_claim_tensor(claim));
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
    for (st_claim *claim = set->first; claim; claim = claim->next) {
        TAILQ_REMOVE(&claim->entry->claims, claim, link);
        grant_front(claim->entry, ready);
    }
    st_claims_close(store, set);
}
