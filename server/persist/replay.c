#include "server/persist/replay.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/persist/tensor_file.h"
#include "server/store/table.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

/* One item on its way into a transaction. */
typedef struct step {
    st_replay *replay;
    st_transaction *transaction;
    const st_item *item;
    st_claim *subject; /* on the name of the tensor that has the item's id */
    st_claim *target;  /* on the name that the item gives */
    uint64_t last_put; /* the id of the record's last new tensor */
} step;

static bool fail_record(st_replay *self)
{
    return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                     "damaged, or from a later version: a record cannot be understood");
}

bool st_replay_blame(st_replay *self, const char *file)
{
    if (!self->is_blamed)
        st_folder_blame(&self->redo->folder, file, self->fault);
    self->is_blamed = true;
    return false;
}

static st_entry *find_id(st_store *store, uint64_t id)
{
    st_store_lock(store);
    st_entry *entry = st_store_find_id(store, id);
    st_store_unlock(store);
    return entry;
}

/* Files */

/* Returns the file, or NULL. Its serial is never given out again, even if it is missing. */
static st_file *describe_file(const step *self, st_file_kind kind)
{
    st_files *files = &self->replay->redo->files;
    const st_item *item = self->item;
    if (item->serial == 0 || item->serial > INT64_MAX) {
        fail_record(self->replay);
        return NULL;
    }
    if (item->serial > files->last_serial)
        files->last_serial = item->serial;
    wire_name name = wire_full_name(item->name ? item->name : "", item->part);
    st_file *file = st_file_create(files, kind, name.text, item->serial, self->replay->fault);
    if (file) {
        file->id = item->id;
        file->part = item->part;
        file->version = item->version.number;
        file->checksum = item->checksum;
    }
    return file;
}

typedef struct lost_file {
    uint64_t id;
    wire_part part;
    st_file_path path;
} lost_file;

/* Notes a file that is missing, which files.h allows if its tensor is removed later. */
static bool is_lost(st_replay *self, const st_file *file)
{
    lost_file lost = {file->id, file->part, st_file_path_in(file)};
    if (faccessat(self->redo->folder.root, lost.path.text, F_OK, 0) == 0 || errno != ENOENT)
        return false;
    wire_text_append(&self->lost, &lost, sizeof lost);
    return true;
}

static bool check_lost(st_replay *self)
{
    const lost_file *lost = (const lost_file *)(const void *)self->lost.at;
    for (size_t i = 0; i < self->lost.size / sizeof *lost; i++) {
        const st_entry *entry = find_id(self->redo->store, lost[i].id);
        const st_tensor *tensor = entry ? st_tensor_part(entry->tensor, lost[i].part) : NULL;
        errno = ENOENT;
        if (tensor && tensor->is_lost)
            return st_folder_fail(&self->redo->folder, lost[i].path.text, "be opened", self->fault);
    }
    return true;
}

static bool open_tables(st_replay *self)
{
    const uint64_t *ids = (const uint64_t *)(const void *)self->tables.at;
    for (size_t i = 0; i < self->tables.size / sizeof *ids; i++) {
        const st_entry *entry = find_id(self->redo->store, ids[i]);
        if (entry && !st_table_open(entry->tensor, self->fault))
            return wire_fail_within(self->fault, entry->name);
    }
    return true;
}

bool st_replay_finish(st_replay *self)
{
    if (self->lost.failed || self->tables.failed)
        return WIRE_FAIL_MEMORY(self->fault, "the list of files");
    return check_lost(self) &&
           ((st_store_has_room(self->redo->store, 0, self->fault) && open_tables(self)) ||
            st_replay_blame(self, ST_MANIFEST));
}

void st_replay_release(st_replay *self)
{
    wire_text_release(&self->lost);
    wire_text_release(&self->tables);
}

/* Tensors */

/* Whether the item has the content of so many bytes. */
static bool has_content(st_replay *self, const st_item *item, uint64_t size)
{
    size_t given = item->content.data.size;
    return item->content.is_random || given == size ||
           (given == sc_dtype_size(item->layout.dtype) && size > 0) || fail_record(self);
}

static bool check_draws(st_replay *self, const st_item *item, const void *bytes, uint64_t size)
{
    return !item->content.is_random || size == 0 ||
           XXH3_64bits(bytes, size) == item->content.checksum ||
           WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                     "this build does not draw the random values that a tensor had");
}

static bool fill(st_replay *self, const st_item *item, st_buffer *buffer)
{
    st_memory *memory = st_store_memory(self->redo->store);
    const st_content *content = &item->content;
    wire_span zero = st_zeros_of(item->layout.dtype).pattern;
    int64_t size = sc_layout_bytes(&item->layout);
    if (!has_content(self, item, size))
        return false;
    if (content->data.at && content->data.size == zero.size &&
        memcmp(content->data.at, zero.at, zero.size) == 0)
        return st_buffer_zeros(memory, buffer, size, self->fault);
    if (!st_buffer_resize(memory, buffer, size, self->fault))
        return false;
    if (content->is_random)
        wire_random_fill(&content->random, &item->layout, 0, buffer->data);
    else
        wire_repeat(content->data, buffer->data, size);
    return check_draws(self, item, buffer->data, size);
}

/* NULL on failure. */
static st_tensor *make_tensor(st_replay *self, const st_item *item)
{
    st_memory *memory = st_store_memory(self->redo->store);
    st_buffer buffer = {0};
    st_tensor *tensor = fill(self, item, &buffer) ? st_tensor_create(memory, &item->layout, &buffer,
                                                                     item->metadata, 0, self->fault)
                                                  : NULL;
    st_buffer_release(memory, &buffer);
    return tensor;
}

/* Accepts NULL, and returns it on failure. */
static st_change *add_put(const step *self, st_tensor *tensor)
{
    const st_item *item = self->item;
    if (!tensor)
        return NULL;
    tensor->id = item->id;
    if (item->part)
        wire_text_append(&self->replay->tables, &item->id, sizeof item->id);
    return st_transaction_put(self->transaction, self->target, item->part, tensor, (st_filler){0},
                              self->replay->fault);
}

static bool put(const step *self)
{
    return add_put(self, make_tensor(self->replay, self->item));
}

/* An empty tensor stands for one whose file is lost, until the log removes it. */
static bool put_file(const step *self)
{
    st_replay *replay = self->replay;
    st_file *file = describe_file(self, ST_FILE_TENSOR);
    if (!file)
        return false;
    bool lost = is_lost(replay, file);
    st_tensor *tensor =
        lost ? make_tensor(replay, &(st_item){.layout = {SC_UINT8, .rank = 1}})
             : st_tensor_file_read(&replay->redo->folder, file,
                                   st_store_memory(replay->redo->store), replay->fault);
    replay->is_blamed = !tensor && !lost;
    if (tensor)
        tensor->is_lost = lost;
    st_change *change = add_put(self, tensor);
    if (change)
        change->file = file;
    else
        free(file);
    return change != NULL;
}

static bool remove_tensor(const step *self)
{
    return st_transaction_remove(self->transaction, self->subject, self->item->part,
                                 self->replay->fault);
}

static bool rename_tensor(const step *self)
{
    return st_transaction_rename(self->transaction, self->subject, self->target, 0,
                                 self->replay->fault);
}

static st_tensor *subject_of(const step *self)
{
    return st_transaction_tensor(self->subject, self->item->part);
}

static bool resize(const step *self)
{
    st_replay *replay = self->replay;
    const st_item *item = self->item;
    const st_tensor *tensor = subject_of(self);
    if (tensor->is_lost)
        return true;
    sc_layout before = item->layout;
    before.shape[0] = tensor->layout.shape[0];
    if (before.rank == 0 || before.dtype != tensor->layout.dtype ||
        !sc_layout_same_shape(&before, &tensor->layout))
        return fail_record(replay);
    int64_t kept = (int64_t)tensor->buffer.size;
    int64_t added = sc_max(sc_layout_bytes(&item->layout) - kept, 0);
    st_filler filler = {item->content.is_random ? &item->content.random : NULL, item->content.data};
    return has_content(replay, item, added) &&
           st_transaction_resize(self->transaction, self->subject, item->part,
                                 (st_resizing){item->layout.shape[0], .filler = filler},
                                 replay->fault) &&
           check_draws(replay, item, st_tensor_at(tensor, kept), added);
}

static bool ranges_fit(wire_span ranges, uint64_t size)
{
    for (st_range range; st_ranges_next(&ranges, &range);)
        if (sc_saturating_add(range.offset, range.size) > size)
            return false;
    return true;
}

static bool write_ranges(const step *self)
{
    const st_item *item = self->item;
    st_tensor *tensor = subject_of(self);
    if (!tensor->is_lost && !ranges_fit(item->ranges, tensor->buffer.size))
        return fail_record(self->replay);
    st_extent extent = {.bytes = item->ranges.size + item->content.data.size};
    st_change *change = st_transaction_overwrite(self->transaction, self->subject, item->part,
                                                 extent, self->replay->fault);
    const char *from = item->content.data.at;
    st_range range;
    for (wire_span ranges = item->ranges;
         change && !tensor->is_lost && st_ranges_next(&ranges, &range); from += range.size) {
        st_change_will_write(change, range.offset, range.size);
        if (range.size > 0)
            memcpy(st_tensor_at(tensor, (int64_t)range.offset), from, range.size);
    }
    return change != NULL;
}

static bool write_body(step self, const st_file *file)
{
    st_replay *replay = self.replay;
    st_file_path path = st_file_path_in(file);
    st_mapping body;
    if (!st_folder_map(&replay->redo->folder, path.text, &body)) {
        replay->is_blamed = true;
        return st_folder_fail(&replay->redo->folder, path.text, "be opened", replay->fault);
    }
    st_item write;
    wire_span rest = body.bytes, items;
    self.item = &write;
    bool written = st_record_take(&rest, file->serial, &items) && st_item_take(&items, &write) &&
                           write.kind == ST_ITEM_WRITE && write.id == file->id &&
                           write.part == file->part
                       ? write_ranges(&self)
                       : st_fail_damaged(replay->fault, "it does not match its checksum");
    replay->logged += body.bytes.size;
    st_mapping_unmap(&body);
    return written || st_replay_blame(replay, path.text);
}

static bool write_file(const step *self)
{
    st_file *file = describe_file(self, ST_FILE_BODY);
    bool lost = file && is_lost(self->replay, file);
    bool written = file && !lost && write_body(*self, file);
    if (written)
        self->transaction->last->file = file;
    else
        free(file);
    subject_of(self)->is_lost |= lost;
    return written || lost;
}

/* The rest */

static bool note_epoch(const step *self)
{
    st_store_advance(self->transaction->store, 0, self->item->epoch);
    return true;
}

static bool restore_key(const step *self)
{
    return !self->replay->keeps_keys || st_keys_restore(st_store_keys(self->transaction->store),
                                                        &self->item->key, self->replay->fault);
}

static bool note_identity(const step *self)
{
    self->replay->redo->identity = self->item->identity;
    return true;
}

static bool note_checkpoint(const step *self)
{
    const st_checkpoint *checkpoint = &self->item->checkpoint;
    if (self->replay->checkpoint.segment || checkpoint->segment == 0)
        return fail_record(self->replay);
    self->replay->checkpoint = *checkpoint;
    st_store_advance(self->transaction->store, checkpoint->last_number, checkpoint->epoch);
    return true;
}

/* Transactions */

static const struct {
    bool (*apply)(const step *self);
    bool has_subject, has_target;
} appliers[] = {
    [ST_ITEM_EPOCH] = {.apply = note_epoch},
    [ST_ITEM_PUT] = {put, .has_target = true},
    [ST_ITEM_PUT_FILE] = {put_file, .has_target = true},
    [ST_ITEM_REMOVE] = {remove_tensor, .has_subject = true},
    [ST_ITEM_RENAME] = {rename_tensor, .has_subject = true, .has_target = true},
    [ST_ITEM_RESIZE] = {resize, .has_subject = true},
    [ST_ITEM_WRITE] = {write_ranges, .has_subject = true},
    [ST_ITEM_WRITE_FILE] = {write_file, .has_subject = true},
    [ST_ITEM_KEY] = {.apply = restore_key},
    [ST_ITEM_BATCH_KEY] = {.apply = restore_key},
    [ST_ITEM_IDENTITY] = {.apply = note_identity},
    [ST_ITEM_CHECKPOINT] = {.apply = note_checkpoint},
};

/* Finds or adds the claims that an item needs. */
static bool claim_names(step *self)
{
    st_replay *replay = self->replay;
    st_store *store = self->transaction->store;
    st_claim_set *claims = &self->transaction->claims;
    const st_item *item = self->item;
    const st_entry *entry = item->id ? find_id(store, item->id) : NULL;
    bool has_subject = appliers[item->kind].has_subject;
    if (has_subject ? !entry : entry && !item->part)
        return fail_record(replay);
    if (has_subject &&
        !(self->subject = st_claims_add(store, claims, entry->name, true, replay->fault)))
        return false;
    return !appliers[item->kind].has_target ||
           (self->target = st_claims_add(store, claims, item->name, true, replay->fault));
}

/* A part is put into the table that has the item's id, which the record may have just put. */
static bool fits_into_table(const step *self)
{
    const st_claim *claim = self->target;
    const st_tensor *table = st_transaction_tensor(claim, WIRE_WHOLE);
    return !self->subject && table && table->id == self->item->id &&
           (claim->last_change || st_claim_allows(claim, ST_USE_IN_PLACE));
}

/* Whether it fits with the record's earlier items, as those of a real transaction do. */
static bool fits_in(step *self)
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
    return (!self->subject || (st_claim_allows(self->subject, use) && subject_of(self))) &&
           (!self->target || st_claim_allows(self->target, use));
}

static bool add_change(step *self)
{
    const st_item *item = self->item;
    self->transaction->version = item->version;
    uint64_t number = item->id > item->version.number ? item->id : item->version.number;
    st_store_advance(self->transaction->store, number, 0);
    return claim_names(self) && (fits_in(self) || fail_record(self->replay)) &&
           appliers[item->kind].apply(self);
}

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

/* Runs `visit` on each item: `only`, unless NULL, or else those of the record. */
static bool for_each(step self, wire_span items, const st_item *only, bool (*visit)(step *self))
{
    st_item item;
    self.item = only ? only : &item;
    if (only)
        return visit(&self);
    while (items.size > 0) {
        self.subject = self.target = NULL;
        if (st_item_take(&items, &item) ? !visit(&self) : !fail_record(self.replay))
            return false;
    }
    return true;
}

static bool apply(st_replay *self, wire_span items, const st_item *only)
{
    st_store *store = self->redo->store;
    st_transaction transaction = {store, .is_replayed = true};
    step first = {self, .transaction = &transaction};
    bool has_begun = for_each(first, items, only, claim_names) && begin(&transaction, self->fault);
    bool applied = has_begun && for_each(first, items, only, add_change);
    for (st_change *change = transaction.first; change; change = change->next)
        st_files_commit(&self->redo->files, change);
    if (applied)
        st_transaction_commit(&transaction);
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
    return apply(self, (wire_span){0}, item);
}

bool st_replay_record(st_replay *self, wire_span items)
{
    st_item first;
    wire_span rest = items;
    if (!st_item_take(&rest, &first))
        return fail_record(self);
    if (first.kind == ST_ITEM_EPOCH && first.epoch < self->checkpoint.epoch)
        return true;
    return apply(self, items, rest.size == 0 ? &first : NULL);
}
