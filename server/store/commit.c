#include "server/store/commit.h"

#include "server/store/internal.h"
#include "server/store/journal.h"
#include "server/store/scan.h"

#include <assert.h>

static st_change begin(st_store *store, const st_claim *claim, st_change_kind kind)
{
    assert(claim->granted && claim->writes);
    st_scans_before_change(store, claim);
    bool logged = store->journal && st_tensor_is_durable(claim->entry->tensor);
    return (st_change){.kind = kind, .entry = claim->entry, .logged = logged};
}

st_change st_change_put(st_store *store, const st_claim *claim, st_tensor *tensor)
{
    st_change change = begin(store, claim, ST_CHANGE_PUT);
    change.owned = tensor;
    change.logged |= store->journal && st_tensor_is_durable(tensor);
    return change;
}

st_change st_change_remove(st_store *store, const st_claim *claim)
{
    return begin(store, claim, ST_CHANGE_REMOVE);
}

void st_change_inherit(st_change *put, const st_claim *source)
{
    const st_tensor *old = source->entry->tensor, *tensor = put->owned;
    /* A checkpoint leaves out a tensor that is dropped under its scan, so recovery would lack it.
     */
    bool may_be_scanned = old != tensor && old->references > 1;
    if (!st_tensor_is_durable(old) || !st_tensor_is_durable(tensor) || may_be_scanned)
        return;
    put->source = source->entry;
    put->kept = old->buffer.size < tensor->buffer.size ? old->buffer.size : tensor->buffer.size;
}

bool st_change_overwrite(st_change *change, st_store *store, const st_claim *claim, int64_t base)
{
    *change = begin(store, claim, ST_CHANGE_OVERWRITE);
    st_tensor *tensor = st_claim_tensor(claim);
    /* A call on a stream may write to a tensor that has since lost its name. */
    change->logged &= tensor == claim->entry->tensor;
    change->ranges.table.allocator = st_memory_allocator(store->memory);
    change->ranges.limit = tensor->buffer.size;
    change->has_readers = st_cow_begin(&change->cow, tensor, base);
    return change->has_readers || change->logged;
}

bool st_change_reserve(st_store *store, st_change *change, uint64_t bytes, wire_fault *fault)
{
    uint64_t most = change->ranges.limit;
    return !change->logged ||
           store->journal->reserve(store->journal, change, bytes < most ? bytes : most, fault);
}

void st_change_will_write(void *context, uint64_t offset, uint64_t size)
{
    st_change *change = context;
    assert(!change->logged || change->room.bytes > 0);
    if (change->logged)
        st_ranges_add(&change->ranges, change->cow.base + offset, size);
    if (change->has_readers)
        st_cow_preserve(&change->cow, offset, size);
}

bool st_overwrite_may_copy(const st_claim *claim)
{
    const st_tensor *tensor = st_claim_tensor(claim);
    return tensor && (tensor->reader_count > 0 || st_scans_may_need(claim));
}

static void end(st_store *store, st_change *changes, size_t count)
{
    for (st_change *change = changes; change < changes + count; change++) {
        st_cow_end(&change->cow);
        st_tensor_drop(change->owned);
        if (change->logged) {
            wire_text_release(&change->ranges.table);
            store->journal->release(store->journal, &change->room);
        }
    }
}

void st_changes_abort(st_store *store, st_change *changes, size_t count)
{
    end(store, changes, count);
}

static st_expire_fn expire;

static uint64_t durable_size(const st_tensor *tensor)
{
    return tensor && st_tensor_is_durable(tensor) ? tensor->buffer.size : 0;
}

/* Swaps the entry's tensor with the change's. Either may be NULL. */
static void swap_tensors(st_store *store, st_change *change)
{
    st_entry *entry = change->entry;
    st_tensor *old = entry->tensor;
    st_tensor *tensor = change->owned;
    store->tensor_count += (tensor != NULL) - (old != NULL);
    store->tensor_bytes += (tensor ? tensor->buffer.size : 0) - (old ? old->buffer.size : 0);
    store->durable_bytes += durable_size(tensor) - durable_size(old);
    store->dropped_bytes += durable_size(old) - change->kept;
    if (!tensor)
        store->removed_at = store->logged_at;
    st_lease_start(&store->sweeper, &entry->lease, tensor ? tensor->ttl : 0, expire, store);
    entry->tensor = tensor;
    change->owned = old;
}

/* Where every change takes effect, with the lock. */
static void apply(st_store *store, st_change *change)
{
    st_tensor *written = change->kind == ST_CHANGE_OVERWRITE ? change->cow.tensor : change->owned;
    if (!change->version)
        change->version = store->last_version + 1;
    st_store_skip_versions(store, change->version);
    if (written) {
        written->version = change->version;
        written->logged_at = store->logged_at;
    }
    if (change->kind != ST_CHANGE_OVERWRITE)
        swap_tensors(store, change);
    if (st_tensor_is_durable(written) || st_tensor_is_durable(change->owned))
        store->durable_changes++;
}

bool st_apply(st_store *store, st_change *changes, size_t count, st_place_fn *place, void *context,
              wire_fault *fault)
{
    uint64_t created = 0, removed = 0;
    for (size_t i = 0; i < count; i++) {
        created += changes[i].kind == ST_CHANGE_PUT && !changes[i].entry->tensor;
        removed += changes[i].kind == ST_CHANGE_REMOVE && changes[i].entry->tensor;
    }
    created = created > removed ? created - removed : 0;
    bool allowed = created == 0 || st_memory_has_room(store->memory, fault);

    st_store_lock(store);
    allowed = allowed && st_store_has_room(store, created, fault);
    if (allowed && place)
        store->logged_at = place(context);
    for (size_t i = 0; i < count && allowed; i++) {
        assert(created == 0 || changes[i].kind != ST_CHANGE_OVERWRITE);
        apply(store, &changes[i]);
    }
    st_store_unlock(store);
    return allowed;
}

bool st_commit(st_store *store, st_change *changes, size_t count, wire_fault *fault)
{
    bool logged = false;
    for (size_t i = 0; i < count; i++)
        logged |= changes[i].logged;
    bool committed = logged ? store->journal->commit(store->journal, changes, count, fault)
                            : st_apply(store, changes, count, NULL, NULL, fault);
    end(store, changes, count);
    return committed;
}

void st_store_set_journal(st_store *store, st_journal *journal)
{
    store->journal = journal;
}

void st_store_skip_versions(st_store *store, uint64_t last_used)
{
    if (last_used > store->last_version)
        store->last_version = last_used;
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
    end(store, &change, 1);
    st_store_lock(store);
    return true;
}
