#include "server/persist/replay.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/common/clock.h"

#include <assert.h>
#include <string.h>
#include <xxhash.h>

static bool damaged(wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "damaged, or from a later version: a record cannot be understood");
}

/* No request is served yet, so the claim is granted at once. NULL on failure. */
static const st_claim *claim(st_store *store, st_claim_set *set, const char *name,
                             wire_fault *fault)
{
    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    const st_claim *granted = st_claims_add(set, name, true);
    st_store_lock(store);
    bool opened = st_claims_open(store, set, fault);
    if (opened)
        st_claims_enqueue(store, set, &ready);
    st_store_unlock(store);
    return opened ? granted : NULL;
}

static void release(st_store *store, st_claim_set *set)
{
    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    st_store_lock(store);
    st_claims_release(store, set, &ready);
    st_store_unlock(store);
}

bool st_restore(st_store *store, const char *name, st_tensor *tensor, uint64_t version,
                wire_fault *fault)
{
    st_claim_set set = {0};
    const st_claim *granted = claim(store, &set, name, fault);
    if (!granted) {
        st_tensor_drop(tensor);
        return false;
    }
    st_change change =
        tensor ? st_change_put(store, granted, tensor) : st_change_remove(store, granted);
    change.version = version;
    bool stored = st_commit(store, &change, 1, fault);
    release(store, &set);
    return stored;
}

static void repeat(char *bytes, int64_t size, wire_span data)
{
    memcpy(bytes, data.at, data.size);
    for (int64_t done = (int64_t)data.size; done < size; done *= 2)
        memcpy(bytes + done, bytes, sc_min(done, size - done));
}

/* `buffer` has at least the bytes that the item keeps. */
static bool fill(st_memory *memory, st_buffer *buffer, const st_tensor_item *item,
                 wire_fault *fault)
{
    static const char zeros[16];
    const st_origin *origin = &item->origin;
    int64_t size = sc_layout_bytes(&item->layout), kept = (int64_t)origin->kept;
    if (!buffer->data && !origin->is_random && item->data.size <= sizeof zeros &&
        memcmp(item->data.at, zeros, item->data.size) == 0)
        return st_buffer_zeros(memory, buffer, size, fault);
    if (!st_buffer_resize(memory, buffer, size, fault))
        return false;
    if (kept == size)
        return true;
    char *rest = (char *)buffer->data + kept;
    if (!origin->is_random) {
        repeat(rest, size - kept, item->data);
        return true;
    }
    int64_t first = kept / (int64_t)sc_dtype_size(item->layout.dtype);
    wire_random_fill(&origin->random, &item->layout, first, rest);
    return XXH3_64bits(rest, size - kept) == origin->checksum ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "this build does not draw the values that tensor \"%s\" had", item->name);
}

/* Takes over the bytes of `source`, which may be NULL. */
static bool put(st_store *store, const st_tensor_item *item, st_tensor *source, wire_fault *fault)
{
    st_memory *memory = st_store_memory(store);
    st_buffer buffer = {0};
    if (source) {
        buffer = source->buffer;
        source->buffer = (st_buffer){0};
    }
    st_tensor *tensor = NULL;
    if (buffer.size < item->origin.kept ? damaged(fault) : fill(memory, &buffer, item, fault))
        tensor = st_tensor_create(memory, &item->layout, &buffer, item->metadata, 0, fault);
    st_buffer_release(memory, &buffer);
    return tensor && st_restore(store, item->name, tensor, item->version, fault);
}

static bool fits(wire_span table, uint64_t size)
{
    for (st_range range; st_ranges_next(&table, &range);)
        if (sc_saturating_add(range.offset, range.size) > size)
            return false;
    return true;
}

static bool overwrite(st_store *store, st_tensor *tensor, const st_tensor_item *item,
                      wire_fault *fault)
{
    if (!fits(item->table, tensor->buffer.size))
        return damaged(fault);
    st_claim_set set = {0};
    const st_claim *granted = claim(store, &set, item->name, fault);
    if (!granted)
        return false;
    st_change change;
    bool is_watched = st_change_overwrite(&change, store, granted, 0);
    assert(!is_watched);
    (void)is_watched;
    change.version = item->version;

    const char *from = item->data.at;
    st_range range;
    for (wire_span table = item->table; st_ranges_next(&table, &range); from += range.size)
        if (range.size > 0)
            memcpy(st_tensor_at(tensor, (int64_t)range.offset), from, range.size);
    st_commit(store, &change, 1, fault);
    release(store, &set);
    return true;
}

static st_tensor *find(st_store *store, const char *name)
{
    st_store_lock(store);
    st_tensor *tensor = st_store_find(store, name);
    st_store_unlock(store);
    return tensor;
}

static bool remove_older(st_store *store, const char *name, uint64_t version, wire_fault *fault)
{
    const st_tensor *tensor = find(store, name);
    return !tensor || tensor->version >= version || st_restore(store, name, NULL, version, fault);
}

/* The old tensors go first, so that the budget need not hold them too. */
static bool replace(st_store *store, const st_tensor_item *item, wire_fault *fault)
{
    const char *from = item->origin.name;
    st_tensor *source = from ? find(store, from) : NULL;
    source = source && source->version < item->version ? st_tensor_hold(source) : NULL;
    bool replaced =
        (!from || remove_older(store, from, item->version, fault)) &&
        remove_older(store, item->name, item->version, fault) &&
        (find(store, item->name) || (from && !source) || put(store, item, source, fault));
    st_tensor_drop(source);
    return replaced;
}

static bool change_tensor(st_store *store, st_item_kind kind, const st_tensor_item *item,
                          wire_fault *fault)
{
    st_store_lock(store);
    st_tensor *tensor = st_store_find(store, item->name);
    st_store_skip_versions(store, item->version);
    st_store_unlock(store);
    if (kind == ST_ITEM_WRITE)
        return !tensor || tensor->version >= item->version || overwrite(store, tensor, item, fault);
    return kind == ST_ITEM_REMOVE ? remove_older(store, item->name, item->version, fault)
                                  : replace(store, item, fault);
}

static bool keep_receipt(st_redo *redo, const st_receipt *receipt, uint64_t position,
                         wire_fault *fault)
{
    if (receipt->expires < st_unix_ms())
        return true;
    st_kept_receipt *kept = st_receipt_allocate(receipt);
    if (kept)
        st_receipts_add(&redo->receipts, kept, receipt, position);
    return kept || WIRE_FAIL_MEMORY(fault, "the idempotency keys");
}

static bool apply(st_redo *redo, const st_item *item, uint64_t position, wire_fault *fault)
{
    switch (item->kind) {
    case ST_ITEM_PUT:
    case ST_ITEM_MAKE:
    case ST_ITEM_REMOVE:
    case ST_ITEM_WRITE:
        if (item->tensor.origin.name)
            redo->inherited_at = position + 1;
        return change_tensor(redo->store, item->kind, &item->tensor, fault);
    case ST_ITEM_RECEIPT:
        return keep_receipt(redo, &item->receipt, position, fault);
    case ST_ITEM_IDENTITY:
        redo->identity = item->identity;
        return true;
    case ST_ITEM_CHECKPOINT:
        break;
    }
    return damaged(fault);
}

bool st_replay(st_redo *redo, wire_span items, uint64_t position, wire_fault *fault)
{
    for (st_item item; st_item_take(&items, &item);)
        if (!apply(redo, &item, position, fault))
            return false;
    return items.size == 0 || damaged(fault);
}
