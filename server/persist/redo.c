#include "server/persist/redo.h"

#include "base/dtype.h"
#include "server/common/clock.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* More than a record's frame, a receipt, and all of a WRITE but its ranges. */
enum { MOST_OVERHEAD = 1024 };

/* One commit on its way to the log. */
typedef struct record {
    st_append append;
    size_t count;
    st_item items[ST_MAX_CLAIMS];
    st_change *changes[ST_MAX_CLAIMS]; /* that the items come from */
    bool frees;                        /* it only removes tensors */

    const st_change *subject; /* the change that has a receipt, or NULL */
    st_receipt receipt;
} record;

static st_redo *redo_of(st_journal *journal)
{
    return ST_OWNER(journal, st_redo, journal);
}

/* Items */

/* All of the bytes, or only the first element if the others are the same. */
static wire_span shortened(wire_span bytes, size_t element)
{
    if (bytes.size > element && memcmp(bytes.at, bytes.at + element, bytes.size - element) == 0)
        bytes.size = element;
    return bytes;
}

static void describe_put(const st_change *change, st_tensor_item *put)
{
    const st_tensor *tensor = change->owned;
    wire_span rest = {st_tensor_at(tensor, (int64_t)change->kept),
                      tensor->buffer.size - change->kept};
    put->layout = tensor->layout;
    put->metadata = tensor->metadata;
    put->origin = (st_origin){change->source ? change->source->name : NULL, change->kept,
                              .is_random = change->random && rest.size > 0};
    if (put->origin.is_random) {
        put->origin.random = *change->random;
        put->origin.checksum = XXH3_64bits(rest.at, rest.size);
    } else {
        put->data = shortened(rest, sc_dtype_size(tensor->layout.dtype));
    }
}

/* All but the version. A tensor with a ttl is not kept, so putting one only removes the old one. */
static st_item item_of(st_change *change)
{
    st_item item = {ST_ITEM_REMOVE, .tensor = {.name = change->entry->name}};
    if (change->kind == ST_CHANGE_OVERWRITE) {
        uint64_t bytes;
        item.kind = ST_ITEM_WRITE;
        item.tensor.table = st_ranges_table(&change->ranges, &bytes);
        item.tensor.data.size = bytes;
        item.tensor.source = change->cow.tensor->buffer.data;
    } else if (st_tensor_is_durable(change->owned)) {
        item.kind = change->source || change->random ? ST_ITEM_MAKE : ST_ITEM_PUT;
        describe_put(change, &item.tensor);
    }
    return item;
}

static void add_change(const st_redo *redo, record *self, st_change *change)
{
    assert(self->count < ST_MAX_CLAIMS);
    st_item *item = &self->items[self->count];
    *item = item_of(change);
    self->changes[self->count++] = change;
    self->frees &= item->kind == ST_ITEM_REMOVE;

    /* A repeat must not be told of a tensor with a ttl, which a restart loses. */
    if (!change->receipt || (change->kind == ST_CHANGE_PUT && item->kind == ST_ITEM_REMOVE))
        return;
    self->subject = change;
    self->receipt = *change->receipt;
    self->receipt.name = change->entry->name;
    self->receipt.created = change->kind == ST_CHANGE_PUT && !change->entry->tensor;
    self->receipt.expires = st_unix_ms() + redo->key_ttl_ms;
}

/* Appending */

static void encode_items(st_encoder *encoder, const record *self)
{
    for (size_t i = 0; i < self->count; i++)
        st_item_encode(encoder, &self->items[i]);
    if (self->subject)
        st_item_encode(encoder, &(st_item){ST_ITEM_RECEIPT, .receipt = self->receipt});
}

static uint64_t size_of(const record *self)
{
    st_encoder counter = {0};
    encode_items(&counter, self);
    return counter.size + ST_RECORD_FRAME;
}

/* If it fails, so has the log, and no reply can show the record. */
static void write_record(record *self)
{
    char chunk[ST_RECORD_CHUNK + ST_RECORD_FRAME];
    st_append *append = &self->append;
    st_encoder encoder = {chunk, st_wal_write, append, .checksum = append->position};
    st_record_begin(&encoder, append->size);
    encode_items(&encoder, self);
    st_record_end(&encoder);
    assert(encoder.size == append->size);
}

static void copy_versions(record *self)
{
    for (size_t i = 0; i < self->count; i++)
        self->items[i].tensor.version = self->changes[i]->version;
    const st_tensor *tensor = self->subject ? self->subject->entry->tensor : NULL;
    self->receipt.version = tensor ? tensor->version : 0;
}

/* Joins the rooms of all the changes in the first, and makes that enough for the record. */
static bool gather_room(record *self, wire_fault *fault)
{
    st_append *append = &self->append;
    append->room = &self->changes[0]->room;
    for (size_t i = 1; i < self->count; i++)
        st_wal_merge(append->wal, append->room, &self->changes[i]->room);
    return st_wal_reserve(append->wal, append->room, append->size, self->frees, fault);
}

static st_kept_receipt *allocate_receipt(const record *self)
{
    st_kept_receipt *kept;
    while (!(kept = st_receipt_allocate(&self->receipt)))
        st_nap(); /* an overwrite can no longer be refused, and this is only a few bytes */
    return kept;
}

static void note_inheritance(st_redo *redo)
{
    st_store_lock(redo->store); /* so that it never falls */
    redo->inherited_at = st_wal_end(redo->wal) + 1;
    st_store_unlock(redo->store);
}

static bool commit(st_journal *journal, st_change *changes, size_t count, wire_fault *fault)
{
    st_redo *redo = redo_of(journal);
    record self = {.append.wal = redo->wal, .frees = true};
    const st_entry *used_up = changes[count - 1].source; /* the MAKE stands for its removal */
    for (size_t i = 0; i < count; i++)
        if (changes[i].logged && (i == count - 1 || changes[i].entry != used_up))
            add_change(redo, &self, &changes[i]);
    self.append.size = size_of(&self);

    if (!gather_room(&self, fault)) {
        /* It announced more than it had reserved, and the tensor is now ahead of the log. */
        if (changes[0].kind == ST_CHANGE_OVERWRITE)
            st_wal_fail(redo->wal, fault);
        return false;
    }
    if (used_up)
        note_inheritance(redo);
    if (!st_apply(redo->store, changes, count, st_wal_place, &self.append, fault))
        return false;
    copy_versions(&self);
    write_record(&self);
    if (self.subject)
        st_receipts_add(&redo->receipts, allocate_receipt(&self), &self.receipt,
                        self.append.position);
    st_wal_finish(&self.append);
    return true;
}

static bool reserve(st_journal *journal, st_change *change, uint64_t bytes, wire_fault *fault)
{
    return st_wal_reserve(redo_of(journal)->wal, &change->room, bytes + MOST_OVERHEAD, false,
                          fault);
}

static void release(st_journal *journal, st_room *room)
{
    st_wal_release(redo_of(journal)->wal, room);
}

void st_redo_attach(st_redo *redo)
{
    redo->journal = (st_journal){reserve, commit, release};
    st_store_set_journal(redo->store, &redo->journal);
}

bool st_redo_record_identity(st_redo *redo, wire_fault *fault)
{
    st_room room = {0};
    record self = {.count = 1, .items = {{ST_ITEM_IDENTITY, .identity = redo->identity}}};
    self.append = (st_append){redo->wal, size_of(&self), .room = &room};
    if (!st_wal_reserve(redo->wal, &room, self.append.size, true, fault))
        return false;
    st_wal_place(&self.append);
    write_record(&self);
    st_wal_finish(&self.append);
    return st_wal_flush(redo->wal, fault);
}
