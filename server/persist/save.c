#include "server/persist/save.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/common/clock.h"
#include "server/persist/tensor_file.h"
#include "server/store/scan.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define DRAFT ST_MANIFEST ".new"

enum {
    FLUSHED_SINGLY = 256, /* past this many files, flushing the whole file system once is quicker */
    WRITE_BACK = 1 << 20,
    UNHURRIED_LOG = 16 << 20,
    PATIENT_NAPS = 50,
};

typedef struct saving {
    st_redo *redo;
    bool fuzzy;
    st_snapshot_info *info;
    wire_fault *fault;
    st_checkpoint checkpoint;
    uint64_t *piece; /* ST_PIECE bytes */

    st_file *files; /* the new ones */
    uint64_t file_count, small_count;
    uint64_t total, done, reported; /* bytes, for the throttle */

    int manifest;
    wire_text pending; /* what is yet to be written of the manifest, from `offset` on */
    uint64_t offset;
} saving;

/* The manifest */

static bool fail_manifest(const saving *save, const char *verb)
{
    return st_folder_fail(&save->redo->folder, DRAFT, verb, save->fault);
}

static bool write_pending(saving *save)
{
    const st_disk *disk = save->redo->folder.disk;
    wire_text *pending = &save->pending;
    if (pending->failed)
        return WIRE_FAIL_MEMORY(save->fault, "the manifest");
    if (disk->write(save->manifest, pending->at, pending->size, save->offset) ||
        (pending->size >= WRITE_BACK && disk->write_back(save->manifest) != 0))
        return fail_manifest(save, "be written");
    save->offset += pending->size;
    pending->size = 0;
    return true;
}

static bool append(void *pending, const void *bytes, size_t size, uint64_t offset)
{
    (void)offset;
    wire_text_append(pending, bytes, size);
    return true;
}

static bool list(void *context, const st_item *item)
{
    saving *save = context;
    st_record_write((st_record){st_item_write, item}, save->offset + save->pending.size, append,
                    &save->pending);
    return (save->pending.size < WRITE_BACK && !save->pending.failed) || write_pending(save);
}

static bool list_key(void *save, const st_logged_key *key)
{
    st_item item = st_item_of_key(*key);
    return list(save, &item);
}

/* One tensor */

typedef struct copy {
    st_tensor_source source;
    saving *save;
    const st_scanned *scanned;
    bool dropped; /* the tensor was deleted or replaced under a fuzzy checkpoint */
} copy;

static void note_progress(saving *save, uint64_t done)
{
    if (done - save->reported < WRITE_BACK)
        return;
    save->reported = done;
    st_throttle_progress(&save->redo->throttle, (double)done / (double)(save->total + 1));
}

/* Races with writers on purpose (see save.h), so each byte is read exactly once. */
__attribute__((no_sanitize("thread"))) static void copy_racing(uint64_t *out, const void *from,
                                                               size_t size)
{
    size_t words = size / sizeof *out;
#pragma GCC unroll 8
    for (size_t i = 0; i < words; i++)
        out[i] = ((const volatile uint64_t *)from)[i];
    for (size_t i = words * sizeof *out; i < size; i++)
        ((char *)out)[i] = ((const volatile char *)from)[i];
}

static bool read_racing(copy *self, uint64_t offset, size_t size)
{
    saving *save = self->save;
    st_tensor *tensor = self->scanned->tensor;
    /* It is held for one piece at a time, so that deleting it frees its memory at once. */
    self->dropped = !st_tensor_try_hold(tensor);
    if (self->dropped)
        return false;
    /* The log will cut off again what a resize has cut off since the scan. */
    pthread_rwlock_rdlock(&tensor->lock);
    size_t left = sc_clamp((int64_t)tensor->buffer.size - (int64_t)offset, 0, (int64_t)size);
    if (left > 0)
        copy_racing(save->piece, st_tensor_at(tensor, (int64_t)offset), left);
    pthread_rwlock_unlock(&tensor->lock);
    memset((char *)save->piece + left, 0, size - left);
    st_tensor_drop(tensor);

    /* Once the log grows half as fast as this copies, waiting for the device would lengthen it. */
    uint64_t logged = st_wal_end(save->redo->wal) - save->checkpoint.start;
    bool keeps_up = logged <= UNHURRIED_LOG + (save->info->bytes_written + offset) / 2;
    self->source.step = keeps_up ? WRITE_BACK : 0;
    return true;
}

static const void *read_piece(st_tensor_source *source, uint64_t offset, size_t size)
{
    copy *self = (copy *)source;
    saving *save = self->save;
    const st_scanned *scanned = self->scanned;
    note_progress(save, save->done + offset);
    bool is_read = save->fuzzy
                       ? read_racing(self, offset, size)
                       : size == 0 || st_reader_read(scanned->reader, offset, save->piece, size) ||
                             WIRE_FAIL(save->fault, WIRE_NO_SPACE, NULL,
                                       "tensor \"%s\" changed while it was saved, and "
                                       "--max-memory left no room to keep its old contents",
                                       scanned->name);
    return is_read ? save->piece : NULL;
}

/* A routine checkpoint that is bound to fail must not first take the room that writers have. */
static bool may_fit(const copy *self)
{
    const st_folder *folder = &self->save->redo->folder;
    uint64_t size = (uint64_t)sc_layout_bytes(self->source.layout);
    if (!self->save->fuzzy || size < ST_PIECE || st_folder_may_fit(folder, size))
        return true;
    errno = ENOSPC;
    return st_folder_fail(folder, ST_TENSORS, "take a copy of a tensor", self->save->fault);
}

/* A tensor that is dropped meanwhile is listed with a missing file, which the log then excuses. */
static bool write_file(copy *self, st_item *item)
{
    saving *save = self->save;
    st_redo *redo = save->redo;
    st_file *file =
        st_file_create(&redo->files, ST_FILE_TENSOR, self->scanned->name, 0, save->fault);
    if (!file)
        return false;
    item->serial = file->serial;
    self->source.flushes = ++save->file_count <= FLUSHED_SINGLY;
    if (!st_tensor_file_write(&redo->folder, file, &self->source, save->fault)) {
        st_file_discard(&redo->files, file);
        item->serial = ++redo->files.last_serial; /* which is sure to be missing */
        return self->dropped;
    }
    item->checksum = file->checksum;
    file->id = item->id;
    file->part = item->part;
    file->version = item->version.number;
    file->epoch = save->checkpoint.epoch;
    file->is_unlogged = true;
    file->next = save->files;
    save->files = file;
    save->info->written += !item->part;
    save->info->bytes_written += self->source.size;
    return true;
}

static bool save_in_file(copy *self, st_item *item)
{
    saving *save = self->save;
    st_file found = {.id = item->id,
                     .part = item->part,
                     .version = item->version.number,
                     .epoch = save->checkpoint.epoch};
    item->kind = ST_ITEM_PUT_FILE;
    if (!st_files_reuse(&save->redo->files, &found))
        return may_fit(self) && write_file(self, item);
    item->serial = found.serial;
    item->checksum = found.checksum;
    return true;
}

static bool save_in_manifest(copy *self, st_item *item, size_t size)
{
    item->content.data = (wire_span){read_piece(&self->source, 0, size), size};
    if (!item->content.data.at)
        return self->dropped && save_in_file(self, item);
    self->save->info->written += !item->part;
    self->save->info->bytes_written += size;
    return true;
}

static bool save_tensor(saving *save, const st_scanned *scanned)
{
    const st_tensor *tensor = scanned->tensor;
    copy self = {{tensor, &scanned->layout, .read = read_piece}, save, .scanned = scanned};
    wire_name table = wire_table_name(scanned->name);
    st_item item = {ST_ITEM_PUT,          scanned->id,     scanned->version,
                    table.text,           scanned->layout, .metadata = tensor->metadata,
                    .part = scanned->part};
    const st_sizes *sizes = &save->redo->sizes;
    uint64_t size = (uint64_t)sc_layout_bytes(&scanned->layout);
    bool saved = size < sizes->small && ++save->small_count > sizes->small_files
                     ? save_in_manifest(&self, &item, size)
                     : save_in_file(&self, &item);
    save->info->tensors += !scanned->part;
    save->done += size + tensor->overhead + strlen(scanned->name);
    return saved && list(save, &item);
}

/* The steps of a checkpoint */

static bool save_tensors(saving *save)
{
    st_scan scan = {save->redo->store, .prefix = "", .skips_bytes = save->fuzzy};
    st_scan_begin(&scan);
    save->checkpoint.epoch = scan.epoch;
    bool saved = true;
    for (unsigned naps = 0; saved;) {
        st_scanned *scanned = st_scan_next(&scan);
        if (scanned) {
            saved = save_tensor(save, scanned);
            st_scanned_release(scanned);
            naps = 0;
        } else if (scan.blocked_at[0]) {
            if (++naps == PATIENT_NAPS) /* other writers should not wait for that long call too */
                st_throttle_progress(&save->redo->throttle, 1);
            st_nap();
        } else {
            break;
        }
    }
    st_throttle_progress(&save->redo->throttle, 1);
    return st_scan_end(&scan, save->fault) && saved;
}

static bool begin(saving *save)
{
    const st_folder *folder = &save->redo->folder;
    st_segment first;
    st_files_reclaim(&save->redo->files, save->redo->wal);
    if (!st_wal_is_in_place(save->redo->wal, save->fault) ||
        !st_wal_rotate(save->redo->wal, &first, save->fault))
        return false;
    save->checkpoint = (st_checkpoint){.segment = first.number, .start = first.start};
    wire_text_add(&save->pending, ST_MANIFEST_TITLE ST_FORMAT "\n");
    save->manifest = folder->disk->create(folder->root, DRAFT);
    return (save->manifest >= 0 || fail_manifest(save, "be created")) &&
           st_lineage_each(&save->redo->lineage, list, save);
}

static bool flush_files(const saving *save)
{
    const st_folder *folder = &save->redo->folder;
    return (save->file_count <= FLUSHED_SINGLY || folder->disk->flush_all(folder->root) == 0 ||
            st_folder_fail(folder, ST_TENSORS, "be flushed", save->fault)) &&
           st_folder_flush(folder, ST_TENSORS, save->fault);
}

static bool end_manifest(saving *save)
{
    st_redo *redo = save->redo;
    bool keeps_keys = st_store_has_log(redo->store);
    if ((keeps_keys &&
         !st_keys_each(st_store_keys(redo->store), save->checkpoint.epoch, list_key, save)) ||
        !st_wal_settle(redo->wal, save->fault))
        return false;
    save->checkpoint.flushed = st_wal_stats_of(redo->wal).flushed;
    save->checkpoint.last_number = st_store_stats_of(redo->store).last_number;
    return list(save, &(st_item){ST_ITEM_CHECKPOINT, .checkpoint = save->checkpoint}) &&
           write_pending(save) &&
           (redo->folder.disk->flush(save->manifest) == 0 || fail_manifest(save, "be flushed"));
}

/* A tensor that has gone since its file was written could not drop that. */
static void add_file(st_redo *redo, st_file *file)
{
    uint64_t id = file->id;
    st_files_add(&redo->files, file);
    st_store_lock(redo->store);
    bool is_gone = !st_store_find_id(redo->store, id);
    st_store_unlock(redo->store);
    if (is_gone && st_store_has_log(redo->store))
        st_files_drop(&redo->files, id, WIRE_WHOLE);
}

/* From the rename on either manifest may be the one on disk, so the files of both stay. */
static bool switch_over(saving *save)
{
    st_redo *redo = save->redo;
    const st_folder *folder = &redo->folder;
    st_wal_expect_manifest(redo->wal, 0);
    if (folder->disk->rename(folder->root, DRAFT, ST_MANIFEST) != 0)
        return st_folder_fail(folder, ST_MANIFEST, "be replaced", save->fault);
    st_wal_expect_manifest(redo->wal, st_folder_stamp(folder));
    for (st_file *file; (file = save->files);) {
        save->files = file->next;
        add_file(redo, file);
    }
    if (!st_folder_flush(folder, ".", save->fault))
        return false;
    redo->log_start = save->checkpoint.start;
    st_files_drop_before(&redo->files, save->checkpoint.epoch);
    st_files_drop_segments(&redo->files, redo->first_segment, save->checkpoint.segment);
    redo->first_segment = save->checkpoint.segment;
    st_files_reclaim(&redo->files, redo->wal);
    return true;
}

bool st_save(st_redo *redo, bool fuzzy, st_snapshot_info *info, wire_fault *fault)
{
    *info = (st_snapshot_info){0};
    saving save = {redo, fuzzy, info, fault, .piece = malloc(ST_PIECE), .manifest = -1};
    save.total = st_store_stats_of(redo->store).durable_bytes;
    st_throttle_begin(&redo->throttle);
    bool saved = (save.piece || WIRE_FAIL_MEMORY(fault, "a checkpoint")) && begin(&save) &&
                 save_tensors(&save) && flush_files(&save) && end_manifest(&save) &&
                 switch_over(&save);

    if (save.manifest >= 0)
        close(save.manifest);
    if (!saved)
        redo->folder.disk->remove(redo->folder.root, DRAFT);
    for (st_file *file; (file = save.files);) {
        save.files = file->next;
        st_file_discard(&redo->files, file);
    }
    wire_text_release(&save.pending);
    free(save.piece);
    st_wal_restore_spare(redo->wal);
    st_throttle_end(&redo->throttle, saved ? NULL : fault);
    return saved;
}

typedef struct sweep {
    const st_folder *folder;
    uint64_t first;
} sweep;

static void sweep_file(void *context, const st_file_name *file)
{
    const sweep *self = context;
    if (file->kind == ST_FILE_STATE ||
        (file->kind == ST_FILE_SEGMENT && file->number < self->first))
        self->folder->disk->remove(self->folder->root,
                                   st_file_path_of(file->kind, NULL, file->number).text);
}

void st_sweep_log(const st_folder *folder, uint64_t first)
{
    wire_fault ignored; /* the next sweep will do it */
    st_folder_list(folder, ST_LOG, sweep_file, &(sweep){folder, first}, &ignored);
}
