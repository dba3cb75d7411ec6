#include "server/persist/save.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/common/clock.h"
#include "server/persist/safetensors.h"
#include "server/persist/state_file.h"
#include "server/store/scan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define DRAFT ST_MANIFEST ".new"

enum {
    FLUSHED_SINGLY = 256, /* past this many files, flushing the whole file system once is quicker */
    WRITE_BACK = 1 << 20,
    HEAD_START = 16 << 20, /* of the log, over a fuzzy snapshot */
};

typedef struct saving {
    st_folder *folder;
    st_redo *redo;
    st_save_kind kind;
    st_snapshot_info *info;
    wire_fault *fault;
    st_serials present; /* the files that are there to begin with */
    st_serials listed;
    st_manifest_writer manifest;
    st_checkpoint checkpoint;
    wire_text versions;
    XXH3_state_t *hash;
    uint64_t *piece;
} saving;

/* One tensor's file, while it is written. */
typedef struct tensor_file {
    const st_scanned *scanned;
    st_listing listing;
    st_file_path path;
    int file;
    bool dropped; /* the tensor was deleted or replaced under a fuzzy snapshot */
} tensor_file;

/* One tensor */

/* Whether the last snapshot has this version of the tensor, in a file that is still there. */
static bool is_saved(const saving *save, const st_tensor *tensor, uint64_t version)
{
    return tensor->saved.version == version &&
           st_serials_has(&save->folder->current, tensor->saved.serial) &&
           st_serials_has(&save->present, tensor->saved.serial);
}

static bool needs_no_reader(const void *context, const st_tensor *tensor)
{
    const saving *save = context;
    return save->kind == ST_SAVE_FUZZY || is_saved(save, tensor, tensor->version);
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

static bool read_piece(saving *save, tensor_file *self, int64_t offset, size_t size)
{
    const st_scanned *scanned = self->scanned;
    if (scanned->reader)
        return st_reader_read(scanned->reader, offset, save->piece, size) ||
               WIRE_FAIL(save->fault, WIRE_NO_SPACE, NULL,
                         "tensor \"%s\" changed while it was saved, and --max-memory left no "
                         "room to keep its old contents",
                         scanned->name);
    /* It is held for one piece at a time, so that deleting it frees its memory at once. */
    self->dropped = !st_tensor_try_hold(scanned->tensor);
    if (self->dropped)
        return false;
    copy_racing(save->piece, st_tensor_at(scanned->tensor, offset), size);
    st_tensor_drop(scanned->tensor);
    return true;
}

/*
 * A fuzzy snapshot goes to the disk a little at a time, so that no flush of the log queues behind
 * much of it. Once the log grows half as fast as it copies, it stops waiting, so as to bound the
 * log.
 */
static bool is_time_to_write_back(const saving *save, uint64_t copied)
{
    if (save->kind != ST_SAVE_FUZZY || copied % WRITE_BACK != 0)
        return false;
    uint64_t logged = st_wal_end(save->redo->wal) - save->checkpoint.start;
    return logged <= HEAD_START + (save->info->bytes_written + copied) / 2;
}

static bool write_data(saving *save, tensor_file *self, uint64_t start)
{
    const st_disk *disk = save->folder->disk;
    int64_t size = sc_layout_bytes(&self->scanned->tensor->layout);
    XXH3_64bits_reset(save->hash);
    for (int64_t offset = 0; offset < size; offset += ST_PIECE) {
        size_t piece = sc_min(ST_PIECE, size - offset);
        if (!read_piece(save, self, offset, piece))
            return false;
        XXH3_64bits_update(save->hash, save->piece, piece);
        bool writes_back = is_time_to_write_back(save, offset + piece);
        if (disk->write(self->file, save->piece, piece, start + offset) != 0 ||
            (writes_back && disk->write_back(self->file) != 0))
            return st_folder_fail(save->folder, self->path.text, "be written", save->fault);
    }
    save->info->bytes_written += start + size;
    return true;
}

/* The header goes last, since it holds the data's checksum. */
static bool fill_file(saving *save, tensor_file *self)
{
    const st_disk *disk = save->folder->disk;
    const st_scanned *scanned = self->scanned;
    st_header header = {scanned->name, scanned->tensor->layout, scanned->tensor->metadata, 0};
    wire_text text = {0};
    st_header_write(&header, &text);
    bool filled = write_data(save, self, text.size);
    if (filled) {
        header.checksum = XXH3_64bits_digest(save->hash);
        text.size = 0;
        st_header_write(&header, &text);
        self->listing.checksum = XXH3_64bits(text.at, text.size);
        filled = (!text.failed && disk->write(self->file, text.at, text.size, 0) == 0 &&
                  (++save->info->written > FLUSHED_SINGLY || disk->flush(self->file) == 0)) ||
                 st_folder_fail(save->folder, self->path.text, "be written", save->fault);
    }
    wire_text_release(&text);
    return filled;
}

static bool write_file(saving *save, tensor_file *self)
{
    st_folder *folder = save->folder;
    st_listing *listing = &self->listing;
    listing->serial = folder->next_serial++;
    self->path = st_file_path_of(listing);
    self->file = folder->disk->create(folder->root, self->path.text);
    if (self->file < 0)
        return st_folder_fail(folder, self->path.text, "be created", save->fault);
    bool written = fill_file(save, self);
    if (close(self->file) != 0 && written)
        return st_folder_fail(folder, self->path.text, "be written", save->fault);
    /* Unless the file is listed in a manifest, its serial is not current, and is_saved says no. */
    self->scanned->tensor->saved =
        (st_saved){self->scanned->version, listing->serial, listing->checksum};
    return written;
}

static bool list_file(saving *save, const st_listing *listing, uint64_t version)
{
    st_manifest_add(&save->manifest, listing);
    wire_text_append(&save->versions, &version, sizeof version);
    save->info->tensors++;
    return (st_serials_add(&save->listed, listing->serial) && !save->versions.failed) ||
           st_folder_fail(save->folder, DRAFT, "be written", save->fault);
}

/* One that is dropped meanwhile is left out, since the log has the record that dropped it. */
static bool save_tensor(saving *save, const st_scanned *scanned)
{
    const st_tensor *tensor = scanned->tensor;
    tensor_file self = {scanned, .listing = {"", tensor->saved.serial, tensor->saved.checksum}};
    memcpy(self.listing.name, scanned->name, strlen(scanned->name) + 1);
    if (!is_saved(save, tensor, scanned->version) && !write_file(save, &self))
        return self.dropped;
    return list_file(save, &self.listing, scanned->version);
}

/* Pruning */

static bool list_if_stored(void *context, const st_listing *listing)
{
    saving *save = context;
    st_store *store = save->folder->store;
    uint64_t version;
    memcpy(&version, save->checkpoint.versions.at, sizeof version);
    wire_span_skip(&save->checkpoint.versions, sizeof version);
    st_store_lock(store);
    bool is_stored = st_tensor_is_durable(st_store_find(store, listing->name));
    st_store_unlock(store);
    return !is_stored || list_file(save, listing, version);
}

static bool list_stored(saving *save, FILE *manifest)
{
    st_manifest_info old;
    st_state_file state;
    wire_span bytes = {0}, receipts;
    bool listed =
        st_manifest_read(manifest, NULL, NULL, &old, save->fault) && old.has_log &&
        st_folder_map(save->folder, st_log_path(old.checksum, ST_STATE_SUFFIX).text, &bytes) &&
        st_state_file_parse(bytes, old.checksum, &state, &receipts) &&
        state.checkpoint.versions.size == old.count * sizeof(uint64_t) &&
        fseek(manifest, 0, SEEK_SET) == 0;
    if (listed) {
        save->checkpoint = state.checkpoint;
        st_manifest_begin(&save->manifest, true);
        listed = st_manifest_read(manifest, list_if_stored, save, &old, save->fault);
        st_manifest_end(&save->manifest);
    }
    st_folder_unmap(bytes);
    return listed && save->info->tensors < old.count;
}

/* Lists the last checkpoint again, without its deleted tensors. False if nothing is gained. */
static bool prune(saving *save)
{
    int file = openat(save->folder->root, ST_MANIFEST, O_RDONLY | O_CLOEXEC);
    FILE *manifest = file >= 0 ? fdopen(file, "r") : NULL;
    bool listed = manifest && list_stored(save, manifest);
    if (manifest)
        fclose(manifest);
    else if (file >= 0)
        close(file);
    /* A name may be gone because of a rename, and then recovery needs its file. */
    return listed && save->redo->inherited_at <= save->checkpoint.start;
}

/* The steps of a snapshot */

static bool begin_checkpoint(saving *save)
{
    st_wal *wal = save->redo->wal;
    st_segment first = {.start = st_wal_end(wal)};
    if (save->kind == ST_SAVE_LAST ? !st_wal_flush(wal, save->fault)
                                   : !st_wal_rotate(wal, &first, save->fault))
        return false;
    save->checkpoint = (st_checkpoint){.segment = first.number, .start = first.start};
    return true;
}

static bool save_tensors(saving *save)
{
    st_scan scan = {save->folder->store, .prefix = "", .skip_bytes = needs_no_reader,
                    .context = save};
    st_manifest_begin(&save->manifest, save->redo && save->kind != ST_SAVE_LAST);
    st_scan_begin(&scan);
    bool saved = true;
    while (saved) {
        st_scanned *scanned = st_scan_next(&scan);
        if (scanned) {
            saved = save_tensor(save, scanned);
            st_scanned_release(scanned);
        } else if (scan.blocked_at[0]) {
            st_nap();
        } else {
            break;
        }
    }
    st_manifest_end(&save->manifest);
    return st_scan_end(&scan, save->fault) && saved;
}

static bool flush_tensors(const saving *save)
{
    const st_folder *folder = save->folder;
    return ((save->info->written <= FLUSHED_SINGLY || folder->disk->flush_all(folder->root) == 0) &&
            folder->disk->flush_folder(folder->root, ST_TENSORS) == 0) ||
           st_folder_fail(folder, ST_TENSORS, "be flushed", save->fault);
}

static bool end_checkpoint(saving *save)
{
    st_redo *redo = save->redo;
    if (!st_wal_settle(redo->wal, save->fault))
        return false;
    st_state_file state = {redo->identity, save->checkpoint};
    state.identity.lossy &= save->kind != ST_SAVE_LAST;
    state.checkpoint.flushed = st_wal_stats_of(redo->wal).flushed;
    state.checkpoint.last_version = st_store_stats_of(redo->store).last_version;
    state.checkpoint.versions = (wire_span){save->versions.at, save->versions.size};
    return st_state_file_write(save->folder, save->manifest.checksum, &state, &redo->receipts,
                               save->fault);
}

static bool write_draft(const saving *save)
{
    const st_folder *folder = save->folder;
    const wire_text *text = &save->manifest.text;
    int file = folder->disk->create(folder->root, DRAFT);
    if (file < 0)
        return st_folder_fail(folder, DRAFT, "be created", save->fault);
    bool written = (!text->failed && folder->disk->write(file, text->at, text->size, 0) == 0 &&
                    folder->disk->flush(file) == 0) ||
                   st_folder_fail(folder, DRAFT, "be written", save->fault);
    close(file);
    return written;
}

static bool switch_manifest(saving *save)
{
    st_folder *folder = save->folder;
    if (folder->disk->rename(folder->root, DRAFT, ST_MANIFEST) != 0)
        return st_folder_fail(folder, ST_MANIFEST, "be replaced", save->fault);
    st_serials_sort(&save->listed);
    st_serials previous = folder->current;
    folder->current = save->listed;
    save->listed = previous;
    return folder->disk->flush_folder(folder->root, ".") == 0 ||
           st_folder_fail(folder, "", "be flushed", save->fault);
}

static bool take_steps(saving *save)
{
    if (save->kind == ST_SAVE_PRUNED)
        return prune(save) && end_checkpoint(save) && write_draft(save) && switch_manifest(save);
    return ((save->hash && save->piece) ||
            st_folder_fail(save->folder, "", "be written", save->fault)) &&
           st_folder_list(save->folder, &save->present, save->fault) &&
           (!save->redo || begin_checkpoint(save)) && save_tensors(save) && flush_tensors(save) &&
           (!save->redo || end_checkpoint(save)) && write_draft(save) && switch_manifest(save);
}

bool st_folder_save(st_folder *folder, st_redo *redo, st_save_kind kind, st_snapshot_info *info,
                    wire_fault *fault)
{
    *info = (st_snapshot_info){0};
    uint64_t first_new = folder->next_serial;
    saving save = {
        folder, redo, kind, info, fault, .hash = XXH3_createState(), .piece = malloc(ST_PIECE)};
    bool saved = take_steps(&save);

    /* The old files stay until the new manifest is known to be on disk. */
    st_folder_sweep(folder, saved ? 0 : first_new);
    if (!saved) {
        folder->disk->remove(folder->root, DRAFT);
    } else if (redo) {
        folder->log_start = save.checkpoint.start;
        st_folder_sweep_log(folder, kind == ST_SAVE_LAST ? UINT64_MAX : save.checkpoint.segment,
                            &save.manifest.checksum);
    }

    st_serials_release(&save.present);
    st_serials_release(&save.listed);
    wire_text_release(&save.manifest.text);
    wire_text_release(&save.versions);
    XXH3_freeState(save.hash);
    free(save.piece);
    return saved;
}
