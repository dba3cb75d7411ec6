/* A transaction's beginning and end. change.c has what comes between. */
#include "server/store/transaction.h"

#include "base/layout.h"
#include "server/store/internal.h"
#include "server/store/journal.h"

#include <assert.h>

/* Beginning */

bool st_transaction_admit(st_admission *admission)
{
    st_store *store = admission->transaction->store;
    return !st_store_has_log(store) || store->journal->admit(store->journal, admission);
}

void st_transaction_await(st_admission *admission)
{
    st_journal *journal = admission->transaction->store->journal;
    journal->await(journal, admission);
}

void st_transaction_begin(st_transaction *self)
{
    st_store *store = self->store;
    st_claim *claim = self->claims.first;
    assert(self->claims.ungranted == 0);
    while (claim && !claim->writes)
        claim = claim->next;
    if (!claim)
        return;
    st_store_lock(store);
    self->epoch = store->epoch;
    for (; claim; claim = claim->next)
        claim->epoch = self->epoch;
    st_store_unlock(store);
    self->version = (st_version){store->history, ++store->last_number};
}

/* Taking effect, with the store's lock */

static st_expire_fn expire;

static void rebind(st_store *store, st_change *change)
{
    st_tensor *tensor = change->tensor;
    if (change->source)
        st_entry_take(store, change->source)->moves++;
    change->displaced = st_entry_take(store, change->entry);
    if (change->displaced && change->displaced->id)
        store->dropped_bytes += st_tensor_size(change->displaced).footprint;
    if (!tensor)
        return;
    tensor->id = change->id;
    tensor->ttl = change->ttl;
    st_entry_give(store, change->entry, tensor);
    st_lease_start(&store->sweeper, &change->entry->lease, tensor->ttl, expire, store);
}

static void set_part(st_change *change)
{
    st_tensor *table = change->table;
    if (!table->parts) {
        table->parts = change->parts;
        change->parts = NULL;
    }
    change->displaced = table->parts->of[change->part];
    table->parts->of[change->part] = change->tensor;
    if (change->tensor)
        change->tensor->moves++; /* It may have had a name. */
}

static void reshape(st_store *store, st_change *change)
{
    st_size before = st_tensor_size(change->table);
    if (change->kind == ST_CHANGE_RESIZE)
        change->tensor->layout = change->layout;
    else
        set_part(change);
    if (change->table == change->entry->tensor)
        st_entry_recount(store, change->entry, before);
}

static void stamp(const st_store *store, st_tensor *table, st_version version)
{
    table->version = version;
    table->logged_at = store->logged_at;
    for (wire_part part = WIRE_IDS; table->parts && part < WIRE_PARTS; part++) {
        st_tensor *tensor = table->parts->of[part];
        if (!tensor)
            continue;
        tensor->id = table->id;
        tensor->ttl = table->ttl;
        tensor->version = version;
    }
}

static void apply(st_store *store, st_change *change)
{
    if (st_change_rebinds(change))
        rebind(store, change);
    else if (change->kind != ST_CHANGE_OVERWRITE)
        reshape(store, change);
    if (change->table)
        stamp(store, change->table, change->version);
    store->durable_changes += st_change_is_durable(change);
}

static void apply_all(st_transaction *self)
{
    for (st_change *change = self->first; change; change = change->next)
        apply(self->store, change);
    self->store->promised_tensors -= self->new_tensors;
    self->new_tensors = 0;
}

void st_transaction_apply(st_transaction *self, st_place_fn *place, void *context)
{
    st_store_lock(self->store);
    if (place)
        self->store->logged_at = place(context);
    apply_all(self);
    st_store_unlock(self->store);
}

/* Ending */

static void end_change(st_store *store, st_change *change)
{
    if (change->kind == ST_CHANGE_OVERWRITE)
        st_cow_end(&change->cow);
    if (change->file)
        store->journal->discard(store->journal, change);
    wire_text_release(&change->ranges.table);
    st_memory_free(store->memory, change->parts);
    st_tensor_drop(change->displaced);
}

void st_transaction_commit(st_transaction *self)
{
    st_store *store = self->store;
    assert(!self->is_over);
    bool logged = self->copied.size > 0;
    for (const st_change *change = self->first; change; change = change->next) {
        logged |= change->logged;
        if (change->kind == ST_CHANGE_RESIZE)
            st_cow_resize(change->tensor, sc_layout_bytes(&change->layout));
    }
    if (logged)
        store->journal->commit(store->journal, self);
    else if (self->first || self->new_tensors > 0)
        st_transaction_apply(self, NULL, NULL);

    for (st_change *change = self->first; change; change = change->next) {
        if (change->kind == ST_CHANGE_RESIZE)
            st_tensor_trim(change->tensor, change->tensor->buffer.capacity);
        end_change(store, change);
    }
    if (self->room.bytes > 0 || self->allowance > 0)
        store->journal->release(store->journal, self);
    self->is_over = true;
}

void st_transaction_abort(st_transaction *self)
{
    if (self->is_over)
        return;
    st_change *dropped = NULL; /* the last first, since it may use what an earlier one brought */
    for (st_change *change, **link = &self->first; (change = *link);) {
        if (change->is_scratch) {
            link = &change->next;
            continue;
        }
        *link = change->next;
        change->next = dropped;
        dropped = change;
    }
    for (st_change *change; (change = dropped);) {
        dropped = change->next;
        end_change(self->store, change);
        st_change_forgo(change);
        st_memory_free(self->store->memory, change);
    }
    self->receipt = NULL;
    self->copied = (wire_span){0};
    st_transaction_commit(self);
}

void st_transaction_free(st_transaction *self)
{
    assert(self->is_over || (!self->first && self->allowance == 0));
    for (st_change *next, *change = self->first; change; change = next) {
        next = change->next;
        st_memory_free(self->store->memory, change);
    }
    st_claims_free(self->store, &self->claims);
    *self = (st_transaction){.store = self->store};
}

/* It needs no claim, since nobody has the name open and no scan takes a tensor with a ttl. */
static bool expire(void *context, st_lease *lease)
{
    st_store *store = context;
    st_change removal = {.kind = ST_CHANGE_REMOVE, .entry = ST_OWNER(lease, st_entry, lease)};
    if (removal.entry->users > 0)
        return false;
    removal.entry->users++;
    apply_all(&(st_transaction){store, .first = &removal});
    st_entry_close(store, removal.entry);
    st_store_unlock(store);
    end_change(store, &removal);
    st_store_lock(store);
    return true;
}
