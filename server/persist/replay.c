#include "server/persist/replay.h"

#include "server/persist/copy.h"
#include "server/persist/remap.h"
#include "server/persist/restore.h"
#include "server/store/table.h"

static bool open_tables(st_replay *self)
{
    const uint64_t *ids = (const uint64_t *)(const void *)self->tables.at;
    for (size_t i = 0; i < self->tables.size / sizeof *ids; i++) {
        const st_entry *entry = st_replay_find(self, ids[i]);
        if (entry && !st_table_open(entry->tensor, self->fault))
            return wire_fail_within(self->fault, entry->name);
    }
    return true;
}

bool st_replay_finish(st_replay *self)
{
    if (self->lost.failed || self->tables.failed)
        return WIRE_FAIL_MEMORY(self->fault, "the list of files");
    return st_restore_check_lost(self) &&
           ((st_store_has_room(self->redo->store, 0, self->fault) && open_tables(self)) ||
            st_replay_blame(self, ST_MANIFEST));
}

void st_replay_release(st_replay *self)
{
    wire_text_release(&self->lost);
    wire_text_release(&self->tables);
}

/* The items that are not about tensors */

static bool note_epoch(st_step *self)
{
    if (!st_replay_is_live(self->replay))
        st_store_advance(self->transaction->store, 0, self->item->epoch);
    return true;
}

/* A follower's clock may be ahead of its leader's, so a key's time starts when it arrives. */
static bool restore_key(st_step *self)
{
    st_logged_key key = self->item->key;
    key.expires = st_replay_is_live(self->replay) ? UINT64_MAX : key.expires;
    return !self->replay->keeps_keys ||
           st_keys_restore(st_store_keys(self->transaction->store), &key, self->replay->fault);
}

static bool note_lineage(st_step *self)
{
    st_lineage *lineage = &self->replay->redo->lineage;
    pthread_mutex_lock(&lineage->changing);
    st_lineage_note(lineage, self->item);
    st_store_set_id(self->transaction->store, lineage->identity.store);
    pthread_mutex_unlock(&lineage->changing);
    return true;
}

static bool note_checkpoint(st_step *self)
{
    const st_checkpoint *checkpoint = &self->item->checkpoint;
    if (self->replay->checkpoint.segment || checkpoint->segment == 0 ||
        st_replay_is_live(self->replay))
        return st_fail_record(self->replay->fault);
    self->replay->checkpoint = *checkpoint;
    st_store_advance(self->transaction->store, checkpoint->last_number, checkpoint->epoch);
    return true;
}

/* Transactions */

static const struct {
    st_step_fn *apply;
    bool has_subject, has_target;
    bool is_final; /* no abort takes it back, so it waits until the changes have been accepted */
} appliers[] = {
    [ST_ITEM_EPOCH] = {.apply = note_epoch},
    [ST_ITEM_PUT] = {st_restore_put, .has_target = true},
    [ST_ITEM_PUT_FILE] = {st_restore_put_file, .has_target = true},
    [ST_ITEM_REMOVE] = {st_restore_removal, .has_subject = true},
    [ST_ITEM_RENAME] = {st_restore_rename, .has_subject = true, .has_target = true},
    [ST_ITEM_RESIZE] = {st_restore_resize, .has_subject = true},
    [ST_ITEM_WRITE] = {st_restore_write, .has_subject = true},
    [ST_ITEM_WRITE_FILE] = {st_restore_write_file, .has_subject = true},
    [ST_ITEM_KEY] = {restore_key, .is_final = true},
    [ST_ITEM_BATCH_KEY] = {restore_key, .is_final = true},
    [ST_ITEM_IDENTITY] = {note_lineage, .is_final = true},
    [ST_ITEM_ANCESTOR] = {note_lineage, .is_final = true},
    [ST_ITEM_ROLE] = {note_lineage, .is_final = true},
    [ST_ITEM_CHECKPOINT] = {note_checkpoint, .is_final = true},
};

/* Finds or adds the claims that an item needs. */
static bool claim_names(st_step *self)
{
    st_replay *replay = self->replay;
    st_store *store = self->transaction->store;
    st_claim_set *claims = &self->transaction->claims;
    const st_item *item = self->item;
    const st_entry *entry = item->id ? st_replay_find(replay, item->id) : NULL;
    bool has_subject = appliers[item->kind].has_subject;
    if (item->kind == ST_ITEM_ROLE && st_replay_is_live(replay) &&
        item->role.promoted == replay->redo->follower_id)
        return st_fail_twin(replay->fault);
    if (has_subject ? !entry : entry && !item->part)
        return st_fail_record(replay->fault);
    if (has_subject &&
        !(self->subject = st_claims_add(store, claims, entry->name, true, replay->fault)))
        return false;
    return !appliers[item->kind].has_target ||
           (self->target = st_claims_add(store, claims, item->name, true, replay->fault));
}

/* A part is put into the table that has the item's id, which the record may have just put. */
static bool fits_into_table(const st_step *self)
{
    const st_claim *claim = self->target;
    const st_tensor *table = st_transaction_tensor(claim, WIRE_WHOLE);
    return !self->subject && table && table->id == self->item->id &&
           (claim->last_change || st_claim_allows(claim, ST_USE_IN_PLACE));
}

/* Whether it fits with the record's earlier items, as those of a real transaction do. */
static bool fits_in(st_step *self)
{
    const st_item *item = self->item;
    bool is_in_place = item->part || (item->kind != ST_ITEM_REMOVE && !self->target);
    st_claim_use use = is_in_place ? ST_USE_IN_PLACE : ST_USE_REBOUND;
    if (self->target && item->part)
        return fits_into_table(self);
    if (self->target && !self->subject) {
        if (item->id <= self->last_put)
            return false;
        self->last_put = item->id;
    }
    return (!self->subject || (st_claim_allows(self->subject, use) && st_step_subject(self))) &&
           (!self->target || st_claim_allows(self->target, use));
}

static bool add_change(st_step *self)
{
    const st_item *item = self->item;
    self->transaction->version = item->version;
    uint64_t number = item->id > item->version.number ? item->id : item->version.number;
    st_store_advance(self->transaction->store, number, 0);
    return claim_names(self) && (fits_in(self) || st_fail_record(self->replay->fault)) &&
           appliers[item->kind].apply(self);
}

static bool add_final(st_step *self)
{
    return appliers[self->item->kind].is_final ? appliers[self->item->kind].apply(self)
                                               : st_fail_record(self->replay->fault);
}

/* A record's items, or else the `only` one. */
typedef struct source {
    wire_span items;
    const st_item *only;
} source;

/* Runs `visit` on the items and takes them off the source, up to a final one if `stops`. */
static bool for_each(st_step *self, source *from, bool stops, st_step_fn *visit)
{
    st_item item;
    bool goes_on = true;
    while (goes_on && (from->only || from->items.size > 0)) {
        source rest = {from->items, NULL};
        self->subject = self->target = NULL;
        self->item = from->only ? from->only : &item;
        goes_on =
            from->only || st_item_take(&rest.items, &item) || st_fail_record(self->replay->fault);
        if (goes_on && stops && appliers[self->item->kind].is_final)
            break;
        goes_on = goes_on && visit(self);
        *from = rest;
    }
    self->item = NULL;
    return goes_on;
}

static bool claim(st_replay *self, st_transaction *transaction, source from)
{
    return for_each(&(st_step){self, .transaction = transaction}, &from, false, claim_names);
}

static bool commit(st_replay *self, st_transaction *transaction, source from)
{
    st_step step = {self, .transaction = transaction};
    st_remap remap = {0};
    bool is_accepted = for_each(&step, &from, true, add_change) &&
                       (!st_replay_is_live(self) || st_remap_prepare(&remap, &step)) &&
                       for_each(&step, &from, false, add_final);
    if (is_accepted) {
        st_remap_drop(&remap);
        st_restore_bytes(&step);
        st_remap_add(&remap);
        st_transaction_commit(transaction);
    }
    for (st_change *change = transaction->first; is_accepted && change; change = change->next)
        st_files_commit(&self->redo->files, change);
    st_restore_end(&step, is_accepted);
    st_remap_release(&remap);
    return is_accepted;
}

/* At start-up */

/* No request is served yet, so the claims are granted at once. */
static bool begin(st_transaction *transaction, wire_fault *fault)
{
    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    st_store_lock(transaction->store);
    bool opened = st_claims_open(transaction->store, &transaction->claims, fault);
    if (opened)
        st_claims_enqueue(&transaction->claims, &ready);
    else
        st_claims_close(transaction->store, &transaction->claims);
    st_store_unlock(transaction->store);
    if (opened)
        st_transaction_begin(transaction);
    return opened;
}

static bool apply(st_replay *self, source from)
{
    st_store *store = self->redo->store;
    st_transaction transaction = {store, .is_replayed = true};
    bool has_begun = claim(self, &transaction, from) && begin(&transaction, self->fault);
    bool applied = has_begun && commit(self, &transaction, from);
    st_transaction_abort(&transaction);

    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    st_store_lock(store);
    if (has_begun)
        st_claims_release(store, &transaction.claims, &ready);
    st_store_unlock(store);
    st_transaction_free(&transaction);
    return applied;
}

bool st_replay_item(st_replay *self, const st_item *item)
{
    return apply(self, (source){.only = item});
}

bool st_replay_record(st_replay *self, wire_span items)
{
    st_item first;
    wire_span rest = items;
    if (!st_item_take(&rest, &first))
        return st_fail_record(self->fault);
    if (first.kind == ST_ITEM_EPOCH && first.epoch < self->checkpoint.epoch)
        return true;
    return apply(self, rest.size == 0 ? (source){.only = &first} : (source){.items = items});
}

/* On a follower */

bool st_replay_claim(st_replay *self, st_transaction *transaction, wire_span items)
{
    return (items.size > 0 || st_fail_record(self->fault)) &&
           claim(self, transaction, (source){.items = items});
}

bool st_replay_commit(st_replay *self, st_transaction *transaction, wire_span items)
{
    if (!st_redo_copy(self->redo, transaction, items, self->fault) ||
        !commit(self, transaction, (source){.items = items}))
        return false;
    if (self->logged > 0)
        st_throttle_settle(&self->redo->throttle, 0, self->logged);
    return true;
}
