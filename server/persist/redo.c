#include "server/persist/redo.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "server/common/clock.h"
#include "server/persist/tensor_file.h"

#include <unistd.h>
#include <xxhash.h>

enum {
    RECORD_OVERHEAD = 768, /* more than a frame, an epoch and a key */
    ITEM_OVERHEAD = 256,   /* more than any item takes beyond its bytes and metadata */
    WRITE_BACK = 8 << 20,
};

static const st_sizes usual_sizes = {
    .largest_put = ST_LARGEST_LOGGED_PUT,
    .largest_write = 64 << 20, /* its size is only a bound, and its table waits for the flush */
    .small = 16 << 10,         /* below this, a file's blocks and flush cost more than its bytes */
    .small_files = 1000,       /* so that other programs can read an ordinary snapshot */
};

static st_redo *redo_of(st_journal *journal)
{
    return ST_OWNER(journal, st_redo, journal);
}

/* From changes to items */

/* Whether the log is to have all of the tensor, since it knows nothing under that id yet. */
static bool is_new(const st_change *change)
{
    return change->id != 0 && change->id != change->old_id;
}

static wire_span added_bytes(const st_change *change)
{
    return (wire_span){st_tensor_at(change->tensor, (int64_t)change->kept),
                       sc_layout_bytes(&change->layout) - change->kept};
}

/* Finds the shortest way to give the added bytes. It may read them all, so it is done only once. */
static void choose_content(st_change *change)
{
    wire_span bytes = added_bytes(change);
    size_t element = sc_dtype_size(change->layout.dtype);
    bool is_final = is_new(change); /* The rows that a resize stages have yet to be written. */
    if (bytes.size == 0)
        change->filler = (st_filler){0};
    if (change->filler.random)
        change->checksum = XXH3_64bits(bytes.at, bytes.size);
    else if (change->filler.pattern.size > 0)
        change->data = change->filler.pattern;
    else if (is_final && bytes.size > element &&
             memcmp(bytes.at, bytes.at + element, bytes.size - element) == 0)
        change->data = (wire_span){bytes.at, element};
    else
        change->data = bytes;
}

static st_item item_of(st_change *change)
{
    static const st_item_kind kinds[] = {[ST_CHANGE_RENAME] = ST_ITEM_RENAME,
                                         [ST_CHANGE_RESIZE] = ST_ITEM_RESIZE,
                                         [ST_CHANGE_OVERWRITE] = ST_ITEM_WRITE};
    const st_tensor *tensor = change->tensor;
    st_item item = {
        is_new(change) ? ST_ITEM_PUT : kinds[change->kind],
        change->id,
        change->version,
        change->entry->name,
        change->layout,
        tensor->metadata,
        .content = {change->data, change->filler.random != NULL, .checksum = change->checksum},
        .part = change->part};
    if (change->filler.random)
        item.content.random = *change->filler.random;
    if (item.kind == ST_ITEM_WRITE) {
        uint64_t bytes;
        item.ranges = st_ranges_table(&change->ranges, &bytes);
        item.content.data.size = bytes;
        item.source = tensor->buffer.data;
    }
    return item;
}

static void write_removal(st_codec *codec, uint64_t id, const st_change *change)
{
    if (id)
        st_item_write(codec, &(st_item){ST_ITEM_REMOVE, id, change->version, .part = change->part});
}

/* A tensor with a ttl is not kept, so giving a name one only removes what was kept. */
static void write_change(st_codec *codec, st_change *change)
{
    if (!change->id) {
        write_removal(codec, change->old_id, change);
        write_removal(codec, change->displaced_id, change);
        return;
    }
    st_item item = item_of(change);
    if (change->file) {
        item.kind = is_new(change) ? ST_ITEM_PUT_FILE : ST_ITEM_WRITE_FILE;
        item.serial = change->file->serial;
        item.checksum = change->file->checksum;
    }
    st_item_write(codec, &item);
}

/* One commit on its way to the log. */
typedef struct entry {
    const st_transaction *transaction;
    st_item key; /* all zero without a receipt */
} entry;

static void write_entry(st_codec *codec, const void *context)
{
    const entry *self = context;
    st_item_write(codec, &(st_item){ST_ITEM_EPOCH, .epoch = self->transaction->epoch});
    for (st_change *change = self->transaction->first; change; change = change->next)
        if (change->logged)
            write_change(codec, change);
    if (self->key.kind)
        st_item_write(codec, &self->key);
}

/* An st_items_fn for a follower's transaction. */
static void write_copied(st_codec *codec, const void *context)
{
    const st_transaction *transaction = context;
    wire_span rest = transaction->copied;
    st_item first;
    if (st_item_take(&rest, &first) && first.kind == ST_ITEM_EPOCH)
        st_item_write(codec, &(st_item){ST_ITEM_EPOCH, .epoch = transaction->epoch});
    else
        rest = transaction->copied;
    st_codec_put(codec, rest.at, rest.size);
}

/* Large changes */

static st_file *create_file(st_redo *redo, st_file_kind kind, const st_transaction *transaction,
                            const st_change *change, wire_fault *fault)
{
    /* So that replaced uploads cannot pile up while a checkpoint is busy. */
    st_files_reclaim(&redo->files, redo->wal);
    wire_name name = wire_full_name(change->entry->name, change->part);
    st_file *file = st_file_create(&redo->files, kind, name.text, 0, fault);
    if (file) {
        file->id = change->id;
        file->part = change->part;
        file->version = change->version.number;
        file->epoch = transaction->epoch;
    }
    return file;
}

static const void *read_in_place(st_tensor_source *source, uint64_t offset, size_t size)
{
    (void)size;
    return st_tensor_at(source->tensor, (int64_t)offset);
}

static bool write_tensor(st_redo *redo, const st_transaction *transaction, st_change *change,
                         wire_fault *fault)
{
    st_tensor_source source = {change->tensor, &change->layout, read_in_place, WRITE_BACK,
                               .flushes = true};
    change->file = create_file(redo, ST_FILE_TENSOR, transaction, change, fault);
    return change->file && st_tensor_file_write(&redo->folder, change->file, &source, fault) &&
           st_folder_flush(&redo->folder, ST_TENSORS, fault);
}

/* The overwrite has yet to happen, so its file only gets its room. */
static bool allocate_body(st_redo *redo, const st_transaction *transaction, st_change *change,
                          uint64_t bytes, wire_fault *fault)
{
    const st_folder *folder = &redo->folder;
    st_file *file = change->file = create_file(redo, ST_FILE_BODY, transaction, change, fault);
    if (!file)
        return false;
    st_file_path path = st_file_path_in(file);
    file->descriptor = folder->disk->create(folder->root, path.text);
    return ((file->descriptor >= 0 &&
             folder->disk->allocate(file->descriptor, 0, bytes + ITEM_OVERHEAD) == 0) ||
            st_folder_fail(folder, path.text, "be created", fault)) &&
           st_folder_flush(folder, ST_LOG, fault);
}

typedef struct body {
    const st_disk *disk;
    int descriptor;
} body;

static bool write_piece(void *context, const void *bytes, size_t size, uint64_t offset)
{
    const body *self = context;
    return self->disk->write(self->descriptor, bytes, size, offset) == 0 &&
           ((offset + size) % WRITE_BACK != 0 || self->disk->write_back(self->descriptor) == 0);
}

/* Returns its size. The tensor is already ahead of the disk, so a failure is the log's. */
static uint64_t write_body(st_redo *redo, st_change *change)
{
    st_file *file = change->file;
    body self = {redo->folder.disk, file->descriptor};
    st_item item = item_of(change);
    st_record record = {st_item_write, &item};
    uint64_t size = st_record_size(record);
    if (!st_record_write(record, file->serial, write_piece, &self) ||
        self.disk->truncate(self.descriptor, size) != 0 || self.disk->flush(self.descriptor) != 0) {
        wire_fault fault;
        st_folder_fail(&redo->folder, st_file_path_in(file).text, "be written", &fault);
        st_wal_fail(redo->wal, &fault);
    }
    close(file->descriptor);
    file->descriptor = -1;
    return size;
}

static void discard(st_journal *journal, st_change *change)
{
    st_file_discard(&redo_of(journal)->files, change->file);
    change->file = NULL;
}

/* Reserving */

static bool reserve_room(st_redo *redo, st_transaction *transaction, uint64_t bytes, bool frees,
                         wire_fault *fault)
{
    st_room *room = &transaction->room;
    const st_receipt *receipt = transaction->receipt;
    uint64_t least = RECORD_OVERHEAD + (receipt ? st_key_outputs(receipt->key).size : 0);
    uint64_t total = (room->bytes ? room->bytes : least) + ITEM_OVERHEAD + bytes;
    wire_fault ignored;
    if (st_wal_reserve(redo->wal, room, total, frees, &ignored))
        return true;
    st_files_reclaim(&redo->files, redo->wal);
    return st_wal_reserve(redo->wal, room, total, frees, fault);
}

static bool reserve_overwrite(st_redo *redo, st_transaction *transaction, st_change *change,
                              uint64_t bound, wire_fault *fault)
{
    uint64_t bytes = bound < change->ranges.limit ? bound : change->ranges.limit;
    bool is_large = bytes > redo->sizes.largest_write && bound != UINT64_MAX;
    return reserve_room(redo, transaction, is_large ? 0 : bytes, false, fault) &&
           (!is_large || allocate_body(redo, transaction, change, bytes, fault));
}

static bool reserve_content(st_redo *redo, st_transaction *transaction, st_change *change,
                            wire_fault *fault)
{
    choose_content(change);
    const char *metadata = change->tensor->metadata;
    bool is_large = is_new(change) && change->data.size > redo->sizes.largest_put;
    uint64_t bytes = is_large ? 0 : change->data.size + (metadata ? strlen(metadata) : 0);
    /* The file comes first, since a checkpoint waits for those who hold room. */
    return (!is_large || write_tensor(redo, transaction, change, fault)) &&
           reserve_room(redo, transaction, bytes, false, fault);
}

static bool reserve_change(st_redo *redo, st_transaction *transaction, st_change *change,
                           uint64_t bytes, wire_fault *fault)
{
    bool reserved = change->kind == ST_CHANGE_OVERWRITE
                        ? reserve_overwrite(redo, transaction, change, bytes, fault)
                    : is_new(change) || change->kind == ST_CHANGE_RESIZE
                        ? reserve_content(redo, transaction, change, fault)
                        : reserve_room(redo, transaction, 0, !change->id, fault);
    if (!reserved)
        discard(&redo->journal, change);
    return reserved;
}

/* No change may be logged under the history of an earlier start. */
static bool pay_history(st_redo *redo, wire_fault *fault)
{
    st_lineage *lineage = &redo->lineage;
    pthread_mutex_lock(&lineage->changing);
    bool is_paid = !redo->owes_history ||
                   st_redo_record_lineage(redo, lineage->identity, lineage->role, fault);
    pthread_mutex_unlock(&lineage->changing);
    return is_paid;
}

static bool may_log(st_redo *redo, wire_fault *fault)
{
    uint64_t until = redo->standby_until;
    if (until != UINT64_MAX && st_now() >= until)
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                         "the standby \"%s\" is away or has yet to catch up, so no write can be "
                         "kept; bring it back, or dismiss it with PUT /v1/standby",
                         st_lineage_role(&redo->lineage).standby);
    return st_wal_is_in_place(redo->wal, fault) &&
           (!redo->owes_history || pay_history(redo, fault));
}

static bool reserve(st_journal *journal, st_transaction *transaction, st_change *change,
                    uint64_t bytes, wire_fault *fault)
{
    st_redo *redo = redo_of(journal);
    if (transaction->room.bytes == 0 && !may_log(redo, fault))
        return false;
    uint64_t settled = redo->files.settled;
    wire_fault refusal;
    if (!change->logged || reserve_change(redo, transaction, change, bytes, &refusal) ||
        (st_files_settle(&redo->files) != settled &&
         reserve_change(redo, transaction, change, bytes, &refusal)))
        return true;
    *fault = refusal;
    redo->refusals++;
    return false;
}

bool st_redo_copy(st_redo *redo, st_transaction *transaction, wire_span items, wire_fault *fault)
{
    transaction->copied = items;
    uint64_t size = items.size + ST_RECORD_FRAME;
    if (st_record_size((st_record){write_copied, transaction}) != size)
        return st_fail_damaged(fault, "a record has an epoch of the wrong size");
    if (!st_wal_is_in_place(redo->wal, fault))
        return false;
    wire_fault ignored;
    if (reserve_room(redo, transaction, size, false, &ignored))
        return true;
    st_files_settle(&redo->files);
    bool is_reserved = reserve_room(redo, transaction, size, false, fault);
    redo->refusals += !is_reserved; /* which asks for a checkpoint */
    return is_reserved;
}

static void release(st_journal *journal, st_transaction *transaction)
{
    st_redo *redo = redo_of(journal);
    st_wal_release(redo->wal, &transaction->room);
    if (transaction->allowance > 0)
        st_throttle_settle(&redo->throttle, transaction->allowance, 0);
    transaction->allowance = 0;
}

/* Committing */

/* A put with a ttl is lost by a restart, so its repeat must run again. */
static bool keeps_receipt(const st_transaction *transaction)
{
    for (const st_change *each = transaction->first; each; each = each->next)
        if (each->logged && !each->is_scratch && (each->id || each->old_id || !each->tensor))
            return transaction->receipt != NULL;
    return false;
}

static void commit(st_journal *journal, st_transaction *transaction)
{
    st_redo *redo = redo_of(journal);
    st_keys *keys = st_store_keys(redo->store);
    uint64_t logged = 0;
    for (st_change *change = transaction->first; change; change = change->next) {
        if (change->file && change->file->kind == ST_FILE_BODY)
            logged += write_body(redo, change);
        if (st_change_is_durable(change))
            logged += change->lost; /* which are still in the tensor's file */
    }

    entry self = {.transaction = transaction};
    st_packed_receipt packed;
    if (keeps_receipt(transaction)) {
        self.key = st_item_of_key(st_key_describe(keys, transaction->receipt->key));
        self.key.key.receipt = st_receipt_pack(transaction->receipt, &packed);
    }
    st_record record = transaction->copied.size > 0 ? (st_record){write_copied, transaction}
                                                    : (st_record){write_entry, &self};
    st_append append = {redo->wal, st_record_size(record), .room = &transaction->room};
    wire_fault fault;
    /* This needs more room only if an overwrite has passed its extent. */
    bool has_room = st_wal_reserve(redo->wal, append.room, append.size, true, &fault);
    if (!has_room)
        st_wal_fail(redo->wal, &fault);
    st_transaction_apply(transaction, has_room ? st_wal_place : NULL, &append);
    if (!has_room)
        return;

    /* If writing fails, so has the log, and no reply can show the record. */
    st_record_write(record, append.position, st_wal_write, &append);
    st_wal_finish(&append);
    if (self.key.kind)
        st_key_commit(keys, transaction->receipt->key, self.key.key.receipt, transaction->epoch);
    for (st_change *change = transaction->first; change; change = change->next)
        st_files_commit(&redo->files, change);
    st_throttle_settle(&redo->throttle, transaction->allowance, logged + append.size);
    transaction->allowance = 0;
}

static bool admit(st_journal *journal, st_admission *admission)
{
    return st_throttle_admit(&redo_of(journal)->throttle, admission);
}

static void await(st_journal *journal, st_admission *admission)
{
    st_throttle_await(&redo_of(journal)->throttle, admission);
}

/* Starting */

void st_redo_init(st_redo *redo, st_store *store)
{
    *redo = (st_redo){.store = store,
                      .sizes = usual_sizes,
                      .folder = {.root = -1, .lock = -1},
                      .followers.lock = PTHREAD_MUTEX_INITIALIZER,
                      .standby_until = UINT64_MAX};
    st_lineage_init(&redo->lineage);
    st_files_init(&redo->files, &redo->folder, &redo->followers);
    st_throttle_init(&redo->throttle);
}

void st_redo_attach(st_redo *redo, bool logs)
{
    redo->journal = logs ? (st_journal){reserve, admit, await, commit, discard, release}
                         : (st_journal){.reserve = reserve};
    st_store_set_journal(redo->store, &redo->journal, st_wal_end(redo->wal));
}

/* The lineage */

typedef struct lineage_record {
    st_item items[3];
    const st_item *first;
} lineage_record;

static void write_lineage(st_codec *codec, const void *context)
{
    const lineage_record *self = context;
    for (const st_item *item = self->first; item < self->items + SC_COUNT_OF(self->items); item++)
        st_item_write(codec, item);
}

bool st_redo_record_lineage(st_redo *redo, st_identity identity, st_role role, wire_fault *fault)
{
    uint64_t parent = redo->lineage.identity.history;
    identity.history =
        redo->owes_history ? st_store_stats_of(redo->store).history : identity.history;
    lineage_record self = {.items = {{ST_ITEM_ANCESTOR, .ancestor.history = parent},
                                     {ST_ITEM_IDENTITY, .identity = identity},
                                     {ST_ITEM_ROLE, .role = role}}};
    self.first = self.items + (identity.history == parent);
    st_room room = {0};
    st_record record = {write_lineage, &self};
    st_append append = {redo->wal, st_record_size(record), .room = &room};
    if (!st_wal_reserve(redo->wal, &room, append.size, true, fault))
        return false;
    uint64_t end = st_wal_place(&append);
    redo->role_at = end;
    self.items[0].ancestor.end = append.position;
    for (const st_item *item = self.first; item < self.items + SC_COUNT_OF(self.items); item++)
        st_lineage_note(&redo->lineage, item);
    st_store_set_id(redo->store, identity.store);
    redo->owes_history = false;
    st_record_write(record, append.position, st_wal_write, &append);
    st_wal_finish(&append);
    st_throttle_settle(&redo->throttle, 0, append.size);

    /* It changes no tensor, so no reply needs the standby to have it. */
    if (st_wal_safe_limit(redo->wal) >= append.position)
        st_wal_raise(redo->wal, end, role.standby_id ? 0 : end);
    return st_wal_flush(redo->wal, fault);
}
