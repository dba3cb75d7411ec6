#include "server/store/commit.h"

#include "server/store/internal.h"
#include "server/store/scan.h"

#include <assert.h>

static st_change begin(st_store *store, const st_claim *claim, st_change_kind kind)
{
    assert(claim->granted && claim->writes);
    st_scans_before_change(store, claim);
    return (st_change){.kind = kind, .entry = claim->entry};
}

st_change st_change_put(st_store *store, const st_claim *claim, st_tensor *tensor)
{
    st_change change = begin(store, claim, ST_CHANGE_PUT);
    change.owned = tensor;
    return change;
}

st_change st_change_remove(st_store *store, const st_claim *claim)
{
    return begin(store, claim, ST_CHANGE_REMOVE);
}

bool st_change_overwrite(st_change *change, st_store *store, const st_claim *claim, int64_t base)
{
    *change = begin(store, claim, ST_CHANGE_OVERWRITE);
    return st_cow_begin(&change->cow, st_claim_tensor(claim), base);
}

void st_change_will_write(void *change, uint64_t offset, uint64_t size)
{
    st_cow_preserve(&((st_change *)change)->cow, offset, size);
}

bool st_overwrite_may_copy(const st_claim *claim)
{
    const st_tensor *tensor = st_claim_tensor(claim);
    return tensor && (tensor->reader_count > 0 || st_scans_may_need(claim));
}

static void end(st_change *changes, size_t count)
{
    for (st_change *change = changes; change < changes + count; change++) {
        st_cow_end(&change->cow);
        st_tensor_drop(change->owned);
    }
}

void st_changes_abort(st_change *changes, size_t count)
{
    end(changes, count);
}

static st_expire_fn expire;

/* Swaps the entry's tensor with the change's. Either may be NULL. */
static void swap_tensors(st_store *store, st_change *change)
{
    st_entry *entry = change->entry;
    st_tensor *old = entry->tensor;
    st_tensor *tensor = change->owned;
    store->tensor_count += (tensor != NULL) - (old != NULL);
    store->tensor_bytes += (tensor ? tensor->buffer.size : 0) - (old ? old->buffer.size : 0);
    st_lease_start(&store->sweeper, &entry->lease, tensor ? tensor->ttl : 0, expire, store);
    entry->tensor = tensor;
    change->owned = old;
}

/* Where every change takes effect, with the lock. */
static void apply(st_store *store, st_change *change)
{
    st_tensor *written = change->kind == ST_CHANGE_OVERWRITE ? change->cow.tensor : change->owned;
    if (written)
        written->version = ++store->last_version;
    if (change->kind != ST_CHANGE_OVERWRITE)
        swap_tensors(store, change);
    if (st_tensor_is_durable(written) || st_tensor_is_durable(change->owned))
        store->durable_changes++;
}

bool st_commit(st_store *store, st_change *changes, size_t count, wire_fault *fault)
{
    uint64_t created = 0;
    for (size_t i = 0; i < count; i++)
        created += changes[i].kind == ST_CHANGE_PUT && !changes[i].entry->tensor;
    bool allowed = created == 0 || st_memory_has_room(store->memory, fault);

    st_store_lock(store);
    allowed = allowed && st_store_has_room(store, created, fault);
    for (size_t i = 0; i < count && allowed; i++) {
        assert(created == 0 || changes[i].kind != ST_CHANGE_OVERWRITE);
        apply(store, &changes[i]);
    }
    st_store_unlock(store);

    end(changes, count);
    return allowed;
}

/* It needs no claim, since nobody has the name open and no scan takes a tensor with a ttl. */
static bool expire(void *context, st_lease *lease)
{
    st_store *store = context;
    st_change change = {.kind = ST_CHANGE_REMOVE, .entry = ST_OWNER(lease, st_entry, lease)};
    if (change.entry->users > 0)
        return false;
    change.entry->users++;
    apply(store, &change);
    st_entry_close(store, change.entry);
    st_store_unlock(store);
    end(&change, 1);
    st_store_lock(store);
    return true;
}
