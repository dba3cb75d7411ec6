/* Adding changes to a transaction, which does all that can fail. */
#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/params.h"
#include "server/store/internal.h"
#include "server/store/journal.h"
#include "server/store/scan.h"

#include <assert.h>

/* What the changes so far have left */

/* The last one that concerns this part, if only by giving the name another table. */
static const st_change *last_change(const st_claim *claim, wire_part part)
{
    const st_change *change = claim->last_change;
    while (change && change->part != part && !st_change_rebinds(change))
        change = change->earlier;
    return change;
}

st_tensor *st_transaction_tensor(const st_claim *claim, wire_part part)
{
    const st_change *change = last_change(claim, part);
    if (change && change->part == part)
        return change->tensor;
    return st_tensor_part(change ? change->tensor : st_claim_tensor(claim), part);
}

/* A call on a stream may write to a tensor that has since lost its name, and so its id. */
static uint64_t id_of_table(const st_claim *claim)
{
    const st_change *change = last_change(claim, WIRE_WHOLE);
    const st_tensor *tensor = st_claim_tensor(claim);
    return change ? change->id : tensor == claim->entry->tensor ? tensor->id : 0;
}

/* Any change */

static uint64_t id_of(const st_tensor *tensor)
{
    return tensor ? tensor->id : 0;
}

static void use(st_transaction *self, st_claim *claim, st_claim_use how)
{
    assert(claim->granted && claim->writes && st_claim_allows(claim, how) && !self->is_over);
    claim->use = how;
    st_scans_before_change(self->store, claim);
}

static st_change draft_rebinding(st_transaction *self, st_change_kind kind, st_claim *claim,
                                 st_tensor *tensor)
{
    use(self, claim, ST_USE_REBOUND);
    return (st_change){.kind = kind,
                       .tensor = tensor,
                       .table = tensor,
                       .replaces = claim->entry->tensor != NULL,
                       .displaced_id = id_of(claim->entry->tensor),
                       .ttl = tensor ? tensor->ttl : 0};
}

static st_change draft_in_place(st_transaction *self, st_change_kind kind, st_claim *claim,
                                wire_part part)
{
    if (!claim->last_change)
        use(self, claim, ST_USE_IN_PLACE);
    st_tensor *tensor = st_transaction_tensor(claim, part);
    uint64_t id = id_of_table(claim);
    return (st_change){.kind = kind,
                       .part = part,
                       .tensor = tensor,
                       .table = st_transaction_tensor(claim, WIRE_WHOLE),
                       .replaces = tensor != NULL,
                       .id = id,
                       .old_id = id};
}

/* A tensor keeps its id for as long as it has no ttl. */
static void choose_id(st_store *store, st_change *change, uint64_t kept)
{
    change->id = change->ttl > 0 ? 0 : kept ? kept : ++store->last_number;
}

static bool reserve_name(st_transaction *self, wire_fault *fault)
{
    st_store *store = self->store;
    st_store_lock(store);
    bool allowed = st_store_has_room(store, 1, fault);
    store->promised_tensors += allowed;
    st_store_unlock(store);
    self->new_tensors += allowed;
    return allowed;
}

/* Nothing that lasts may draw on the budget's reserve, or a restart could not load it. */
static bool is_within_limits(st_transaction *self, const st_change *change, wire_fault *fault)
{
    bool is_put = change->kind == ST_CHANGE_PUT;
    bool lengthens = change->source && !change->replaces &&
                     strlen(change->entry->name) > strlen(change->source->name);
    return self->is_replayed ||
           ((!(is_put || lengthens) || st_memory_has_room(self->store->memory, fault)) &&
            (!is_put || change->replaces || change->part || reserve_name(self, fault)));
}

static bool reserve_parts(st_store *store, st_change *change, wire_fault *fault)
{
    return !change->part || change->kind != ST_CHANGE_PUT || change->table->parts ||
           (change->parts = st_memory_zeroed(store->memory, sizeof *change->parts, fault));
}

/* `bytes` is for the journal. */
static st_change *add(st_transaction *self, st_claim *claim, st_change wanted, uint64_t bytes,
                      wire_fault *fault)
{
    st_store *store = self->store;
    bool is_journaled = store->journal && !self->copied.size && st_change_is_durable(&wanted);
    wanted.entry = claim->entry;
    wanted.version = self->version;
    wanted.earlier = claim->last_change;
    wanted.logged = is_journaled && st_store_has_log(store);

    st_change *change = st_memory_zeroed(store->memory, sizeof *change, fault);
    if (!change || !reserve_parts(store, &wanted, fault) ||
        !is_within_limits(self, &wanted, fault) ||
        (is_journaled && !store->journal->reserve(store->journal, self, &wanted, bytes, fault))) {
        st_memory_free(store->memory, change);
        st_memory_free(store->memory, wanted.parts);
        st_change_forgo(&wanted);
        return NULL;
    }
    *change = wanted;
    *(self->last ? &self->last->next : &self->first) = change;
    return self->last = claim->last_change = change;
}

void st_change_forgo(st_change *change)
{
    if (change->kind == ST_CHANGE_PUT)
        st_tensor_drop(change->tensor);
    if (change->kind == ST_CHANGE_RESIZE)
        st_tensor_trim(change->tensor, change->capacity);
}

/* Putting, removing and renaming */

/* With a NULL tensor it is a removal. */
static st_change *set_part(st_transaction *self, st_claim *claim, wire_part part, st_tensor *tensor,
                           st_filler made_by, wire_fault *fault)
{
    st_change change = draft_in_place(self, tensor ? ST_CHANGE_PUT : ST_CHANGE_REMOVE, claim, part);
    change.is_implied = change.tensor == tensor;
    change.displaced_id = change.tensor && !change.is_implied ? change.id : 0;
    change.id = tensor ? change.id : 0;
    change.old_id = 0;
    change.tensor = tensor;
    change.filler = made_by;
    if (tensor)
        change.layout = tensor->layout;
    return add(self, claim, change, 0, fault);
}

/* If the table is new to the log, each of its parts is put in its own place, to be logged too. */
static st_change *add_with_parts(st_transaction *self, st_claim *claim, st_change wanted,
                                 wire_fault *fault)
{
    wanted.layout = wanted.tensor->layout;
    st_change *change = add(self, claim, wanted, 0, fault);
    if (!change || !change->logged || !change->id || change->id == change->old_id)
        return change;
    for (wire_part part = WIRE_IDS; part < WIRE_PARTS; part++) {
        st_tensor *tensor = st_tensor_hold(st_tensor_part(change->tensor, part));
        if (tensor && !set_part(self, claim, part, tensor, (st_filler){0}, fault))
            return NULL;
    }
    return change;
}

st_change *st_transaction_put(st_transaction *self, st_claim *claim, wire_part part,
                              st_tensor *tensor, st_filler made_by, wire_fault *fault)
{
    if (part)
        return set_part(self, claim, part, tensor, made_by, fault);
    st_change change = draft_rebinding(self, ST_CHANGE_PUT, claim, tensor);
    change.filler = made_by;
    choose_id(self->store, &change, tensor->id);
    return add_with_parts(self, claim, change, fault);
}

st_change *st_transaction_remove(st_transaction *self, st_claim *claim, wire_part part,
                                 wire_fault *fault)
{
    if (part)
        return set_part(self, claim, part, NULL, (st_filler){0}, fault);
    return add(self, claim, draft_rebinding(self, ST_CHANGE_REMOVE, claim, NULL), 0, fault);
}

st_change *st_transaction_rename(st_transaction *self, st_claim *source, st_claim *target,
                                 double ttl, wire_fault *fault)
{
    if (source != target)
        use(self, source, ST_USE_REBOUND);
    st_change change = draft_rebinding(self, ST_CHANGE_RENAME, target, source->entry->tensor);
    change.source = source->entry;
    change.ttl = ttl;
    change.replaces &= source != target;
    change.old_id = change.tensor->id;
    change.displaced_id = change.replaces ? change.displaced_id : 0;
    choose_id(self->store, &change, change.old_id);
    return add_with_parts(self, target, change, fault);
}

/* Resizing */

static const char zeros[WIRE_LARGEST_ELEMENT];

st_filler st_zeros_of(sc_dtype dtype)
{
    return (st_filler){.pattern = {zeros, sc_dtypes[dtype].size}};
}

/* Writes the rows that `layout` has beyond the tensor's. Past `fresh`, they are zeros already. */
static void fill(st_tensor *tensor, const sc_layout *layout, st_filler filler, uint64_t fresh)
{
    int64_t from = (int64_t)tensor->buffer.size, to = sc_layout_bytes(layout);
    if (from >= to)
        return;
    char *added = st_tensor_at(tensor, from);
    wire_span pattern = filler.pattern;
    if (filler.random)
        wire_random_fill(filler.random, layout, from / sc_dtypes[layout->dtype].size, added);
    else if (pattern.size <= sizeof zeros && memcmp(pattern.at, zeros, pattern.size) == 0)
        memset(added, 0, (size_t)(sc_min(to, (int64_t)fresh) - from));
    else
        wire_repeat(pattern, added, to - from);
}

st_change *st_transaction_resize(st_transaction *self, st_claim *claim, wire_part part,
                                 st_resizing resizing, wire_fault *fault)
{
    st_change change = draft_in_place(self, ST_CHANGE_RESIZE, claim, part);
    st_tensor *tensor = st_transaction_tensor(claim, part);
    assert(tensor);
    sc_layout wanted = tensor->layout, filled;
    wanted.shape[0] = sc_max(resizing.rows, resizing.staged_rows);
    change.capacity = tensor->buffer.capacity;
    if (!wire_layout_make(wanted.dtype, wanted.rank, wanted.shape, &filled, fault) ||
        !st_tensor_grow(tensor, sc_layout_bytes(&filled), fault))
        return NULL;
    st_filler filler = resizing.filler.random || resizing.filler.pattern.size > 0
                           ? resizing.filler
                           : st_zeros_of(filled.dtype);
    fill(tensor, &filled, filler, change.capacity);
    change.layout = sc_layout_with_rows(&filled, resizing.rows);
    change.kept = sc_min((int64_t)tensor->buffer.size, sc_layout_bytes(&change.layout));
    change.lost = tensor->buffer.size - change.kept;
    change.filler = resizing.staged_rows > 0 ? (st_filler){0} : filler;
    return add(self, claim, change, 0, fault);
}

/* Overwriting */

/* A table that cannot grow is replaced by one range over all, for which the log has no room. */
static bool reserve_ranges(st_store *store, st_change *change, uint64_t count, wire_fault *fault)
{
    uint64_t size = sc_saturating_mul(count, ST_RANGE_COST);
    size = size < change->ranges.limit ? size : change->ranges.limit;
    return size == 0 || !st_memory_is_short(store->memory, 2 * size) ||
           wire_text_reserve(&change->ranges.table, size) ||
           st_memory_fail(store->memory, size, fault);
}

st_change *st_transaction_overwrite(st_transaction *self, st_claim *claim, wire_part part,
                                    st_extent extent, wire_fault *fault)
{
    const st_change *earlier = last_change(claim, part);
    st_change wanted = draft_in_place(self, ST_CHANGE_OVERWRITE, claim, part);
    const st_tensor *tensor = st_transaction_tensor(claim, part);
    assert(tensor);
    wanted.ranges.table.allocator = st_memory_allocator(self->store->memory);
    /* The rows that a resize adds are logged with it, and those that it drops not at all. */
    wanted.kept =
        earlier && earlier->kind >= ST_CHANGE_RESIZE ? earlier->kept : tensor->buffer.size;
    wanted.ranges.limit = wanted.kept;
    st_change *change = add(self, claim, wanted, extent.bytes, fault);
    if (!change || (change->logged && !reserve_ranges(self->store, change, extent.ranges, fault)))
        return NULL;
    change->has_readers = st_cow_begin(&change->cow, change->tensor, extent.base);
    return change;
}

void st_change_will_write(void *context, uint64_t offset, uint64_t size)
{
    st_change *change = context;
    if (change->logged)
        st_ranges_add(&change->ranges, change->cow.base + offset, size);
    if (change->has_readers)
        st_cow_preserve(&change->cow, offset, size);
}

void st_change_swap(st_change *change, st_buffer *buffer)
{
    st_tensor *tensor = change->tensor;
    st_buffer old = tensor->buffer;
    assert(change->kind == ST_CHANGE_OVERWRITE && buffer->size == old.size);
    st_change_will_write(change, 0, old.size);
    pthread_rwlock_wrlock(&tensor->lock);
    tensor->buffer = *buffer;
    st_tensor_unlock(tensor);
    *buffer = old;
}

bool st_overwrite_may_copy(const st_store *store, const st_claim *claim, wire_part part)
{
    const st_tensor *tensor = st_tensor_part(st_claim_tensor(claim), part);
    return tensor && (tensor->reader_count > 0 || claim->entry->epoch != store->epoch);
}
