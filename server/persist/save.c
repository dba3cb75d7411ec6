/* Writes a snapshot: new files beside the old ones, then one rename that switches over. */
#include "base/checked.h"
#include "base/layout.h"
#include "server/common/clock.h"
#include "server/persist/folder.h"
#include "server/persist/safetensors.h"
#include "server/store/scan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define DRAFT ST_MANIFEST ".new"

/* Past this many files, flushing the whole file system once is quicker than flushing each. */
enum { FLUSHED_SINGLY = 256 };

typedef struct saving {
    st_folder *folder;
    st_snapshot_info *info;
    wire_fault *fault;
    st_serials present; /* the files that are there to begin with */
    st_serials listed;
    st_manifest_writer manifest;
    XXH3_state_t *hash;
    void *piece;
} saving;

/* Whether the last snapshot has the tensor as it is now, in a file that is still there. */
static bool is_saved(const void *context, const st_tensor *tensor)
{
    const saving *save = context;
    return tensor->saved.version == tensor->version &&
           st_serials_has(&save->folder->current, tensor->saved.serial) &&
           st_serials_has(&save->present, tensor->saved.serial);
}

static bool write_at(int file, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(file, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

static bool write_data(saving *save, const st_scanned *scanned, int file, uint64_t start,
                       const char *path)
{
    int64_t size = sc_layout_bytes(&scanned->tensor->layout);
    XXH3_64bits_reset(save->hash);
    for (int64_t offset = 0; offset < size; offset += ST_PIECE) {
        size_t piece = sc_min(ST_PIECE, size - offset);
        if (!st_reader_read(scanned->reader, offset, save->piece, piece))
            return WIRE_FAIL(save->fault, WIRE_NO_SPACE, NULL,
                             "tensor \"%s\" changed while it was saved, and --max-memory left no "
                             "room to keep its old contents",
                             scanned->name);
        XXH3_64bits_update(save->hash, save->piece, piece);
        if (!write_at(file, save->piece, piece, start + offset))
            return st_folder_fail(save->folder, path, "be written", save->fault);
    }
    save->info->bytes_written += start + size;
    return true;
}

/* The header goes last, since it holds the data's checksum. */
static bool fill_file(saving *save, const st_scanned *scanned, int file, st_listing *listing,
                      const char *path)
{
    st_header header = {scanned->name, scanned->tensor->layout, scanned->tensor->metadata, 0};
    wire_text text = {0};
    st_header_write(&header, &text);
    bool filled = write_data(save, scanned, file, text.size, path);
    if (filled) {
        header.checksum = XXH3_64bits_digest(save->hash);
        text.size = 0;
        st_header_write(&header, &text);
        listing->checksum = XXH3_64bits(text.at, text.size);
        filled = (!text.failed && write_at(file, text.at, text.size, 0) &&
                  (++save->info->written > FLUSHED_SINGLY || fsync(file) == 0)) ||
                 st_folder_fail(save->folder, path, "be written", save->fault);
    }
    wire_text_release(&text);
    return filled;
}

static bool write_file(saving *save, const st_scanned *scanned, st_listing *listing)
{
    st_folder *folder = save->folder;
    listing->serial = folder->next_serial++;
    st_file_path path = st_file_path_of(listing);
    int file = openat(folder->root, path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return st_folder_fail(folder, path.text, "be created", save->fault);
    bool written = fill_file(save, scanned, file, listing, path.text);
    if (close(file) != 0 && written)
        return st_folder_fail(folder, path.text, "be written", save->fault);
    /* If this snapshot fails, the serial never becomes current, so is_saved ignores this. */
    scanned->tensor->saved = (st_saved){scanned->version, listing->serial, listing->checksum};
    return written;
}

static bool save_tensor(saving *save, const st_scanned *scanned)
{
    st_listing listing = {.serial = scanned->tensor->saved.serial,
                          .checksum = scanned->tensor->saved.checksum};
    memcpy(listing.name, scanned->name, strlen(scanned->name) + 1);
    if (scanned->reader && !write_file(save, scanned, &listing))
        return false;
    st_manifest_add(&save->manifest, &listing);
    save->info->tensors++;
    return st_serials_add(&save->listed, listing.serial) ||
           st_folder_fail(save->folder, DRAFT, "be written", save->fault);
}

static bool save_tensors(saving *save)
{
    st_scan scan = {save->folder->store, .prefix = "", .skip_bytes = is_saved, .context = save};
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
    return st_scan_end(&scan, save->fault) && saved;
}

static bool flush_tensors(const saving *save)
{
    int tensors = openat(save->folder->root, ST_TENSORS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool flushed =
        (tensors >= 0 && (save->info->written <= FLUSHED_SINGLY || syncfs(tensors) == 0) &&
         fsync(tensors) == 0) ||
        st_folder_fail(save->folder, ST_TENSORS, "be flushed", save->fault);
    if (tensors >= 0)
        close(tensors);
    return flushed;
}

static bool write_draft(saving *save)
{
    const st_folder *folder = save->folder;
    int descriptor = openat(folder->root, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "w") : NULL;
    if (!file) {
        st_folder_fail(folder, DRAFT, "be created", save->fault);
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    st_manifest_begin(&save->manifest, file);
    bool written = save_tensors(save) && flush_tensors(save);
    if (written) {
        st_manifest_end(&save->manifest);
        written = (fflush(file) == 0 && !ferror(file) && fsync(descriptor) == 0) ||
                  st_folder_fail(folder, DRAFT, "be written", save->fault);
    }
    fclose(file);
    return written;
}

static bool switch_manifest(saving *save)
{
    st_folder *folder = save->folder;
    if (renameat(folder->root, DRAFT, folder->root, ST_MANIFEST) != 0)
        return st_folder_fail(folder, ST_MANIFEST, "be replaced", save->fault);
    st_serials_sort(&save->listed);
    st_serials previous = folder->current;
    folder->current = save->listed;
    save->listed = previous;
    return fsync(folder->root) == 0 || st_folder_fail(folder, "", "be flushed", save->fault);
}

bool st_folder_save(st_folder *folder, st_snapshot_info *info, wire_fault *fault)
{
    *info = (st_snapshot_info){0};
    uint64_t first_new = folder->next_serial;
    saving save = {folder, info, fault, .hash = XXH3_createState(), .piece = malloc(ST_PIECE)};
    bool saved = ((save.hash && save.piece) || st_folder_fail(folder, "", "be written", fault)) &&
                 st_folder_list(folder, &save.present, fault) && write_draft(&save) &&
                 switch_manifest(&save);

    /* The old files stay until the new manifest is known to be on disk. */
    st_folder_sweep(folder, saved ? 0 : first_new);
    if (!saved)
        unlinkat(folder->root, DRAFT, 0);

    st_serials_release(&save.present);
    st_serials_release(&save.listed);
    XXH3_freeState(save.hash);
    free(save.piece);
    return saved;
}
