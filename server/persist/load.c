#include "server/persist/load.h"

#include "base/checked.h"
#include "base/layout.h"
#include "server/persist/recover.h"
#include "server/persist/replay.h"
#include "server/persist/safetensors.h"
#include "server/persist/save.h"
#include "server/persist/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

typedef struct loading {
    st_folder *folder;
    wire_fault *fault;
    XXH3_state_t *hash;
    char *header;         /* room for the largest */
    const char *versions; /* of the tensors that are still to be loaded, or NULL */
} loading;

static bool damaged(const loading *load, const char *how)
{
    return WIRE_FAIL(load->fault, WIRE_INVALID, NULL, "damaged: %s", how);
}

static bool read_all(const loading *load, int file, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(file, (char *)out + done, size - done);
        char text[128];
        if (count <= 0)
            return damaged(load,
                           count == 0 ? "it is cut short" : strerror_r(errno, text, sizeof text));
        done += (size_t)count;
    }
    return true;
}

static json_t *read_header(const loading *load, int file, const st_listing *listing,
                           st_header *header)
{
    size_t size;
    if (!read_all(load, file, load->header, ST_HEADER_PREFIX))
        return NULL;
    bool plausible = st_header_size(load->header, &size);
    if (plausible &&
        !read_all(load, file, load->header + ST_HEADER_PREFIX, size - ST_HEADER_PREFIX))
        return NULL;
    if (!plausible || XXH3_64bits(load->header, size) != listing->checksum) {
        damaged(load, "its header does not match the checksum in the manifest");
        return NULL;
    }
    return st_header_read((wire_span){load->header, size}, header, load->fault);
}

static bool read_data(const loading *load, int file, const st_header *header, st_buffer *buffer)
{
    int64_t size = sc_layout_bytes(&header->layout);
    if (!st_buffer_resize(st_store_memory(load->folder->store), buffer, size, load->fault))
        return false;
    XXH3_64bits_reset(load->hash);
    for (int64_t offset = 0; offset < size; offset += ST_PIECE) {
        char *at = (char *)buffer->data + offset;
        size_t piece = sc_min(ST_PIECE, size - offset);
        if (!read_all(load, file, at, piece))
            return false;
        XXH3_64bits_update(load->hash, at, piece);
    }
    char extra;
    if (read(file, &extra, 1) != 0)
        return damaged(load, "it goes on past its tensor");
    return XXH3_64bits_digest(load->hash) == header->checksum ||
           damaged(load, "its data does not match its checksum");
}

/* Takes over `tensor`. */
static bool restore(loading *load, const st_listing *listing, st_tensor *tensor)
{
    uint64_t version = 0;
    if (load->versions) {
        memcpy(&version, load->versions, sizeof version);
        load->versions += sizeof version;
    }
    if (!st_restore(load->folder->store, listing->name, tensor, version, load->fault))
        return false;
    tensor->saved = (st_saved){tensor->version, listing->serial, listing->checksum};
    return true;
}

static bool read_file(loading *load, int file, const st_listing *listing)
{
    st_memory *memory = st_store_memory(load->folder->store);
    st_header header = {.name = listing->name};
    st_buffer buffer = {0};
    st_tensor *tensor = NULL;
    json_t *owner = read_header(load, file, listing, &header);
    if (owner && read_data(load, file, &header, &buffer))
        tensor = st_tensor_create(memory, &header.layout, &buffer, header.metadata, 0, load->fault);
    st_buffer_release(memory, &buffer);
    json_decref(owner);
    return tensor && restore(load, listing, tensor);
}

static bool load_tensor(void *context, const st_listing *listing)
{
    loading *load = context;
    st_folder *folder = load->folder;
    st_file_path path = st_file_path_of(listing);
    int file = openat(folder->root, path.text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return st_folder_fail(folder, path.text, "be opened", load->fault);
    bool loaded = read_file(load, file, listing) || st_folder_blame(folder, path.text, load->fault);
    close(file);
    return loaded && (st_serials_add(&folder->current, listing->serial) ||
                      st_folder_fail(folder, path.text, "be loaded", load->fault));
}

static bool load_listed(st_folder *folder, FILE *manifest, const char *versions, wire_fault *fault)
{
    loading load = {folder, fault, XXH3_createState(), malloc(ST_HEADER_PREFIX + ST_HEADER_MAX),
                    versions};
    st_manifest_info ignored;
    bool loaded = load.hash && load.header && fseek(manifest, 0, SEEK_SET) == 0
                      ? st_manifest_read(manifest, load_tensor, &load, &ignored, fault)
                      : st_folder_fail(folder, ST_MANIFEST, "be read", fault);
    XXH3_freeState(load.hash);
    free(load.header);
    st_serials_sort(&folder->current);
    return loaded;
}

/* The snapshot as a whole */

/* A manifest, and its state file. */
typedef struct snapshot {
    st_manifest_info manifest;
    wire_span mapped;
    st_state_file state; /* all zero if there is none */
} snapshot;

static bool parse_state(snapshot *self, st_redo *redo, wire_fault *fault)
{
    const st_checkpoint *checkpoint = &self->state.checkpoint;
    wire_span receipts;
    if (!st_state_file_parse(self->mapped, self->manifest.checksum, &self->state, &receipts) ||
        checkpoint->versions.size != self->manifest.count * sizeof(uint64_t))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "damaged: it does not match its checksum");
    redo->identity = self->state.identity;
    st_store_lock(redo->store);
    st_store_skip_versions(redo->store, checkpoint->last_version);
    st_store_unlock(redo->store);
    return st_replay(redo, receipts, 0, fault);
}

/* A manifest of format 1 has a state file only if a daemon with a log has left it. */
static bool read_state(const st_folder *folder, snapshot *self, st_redo *redo, wire_fault *fault)
{
    st_file_path path = st_log_path(self->manifest.checksum, ST_STATE_SUFFIX);
    if (st_folder_map(folder, path.text, &self->mapped))
        return parse_state(self, redo, fault) || st_folder_blame(folder, path.text, fault);
    return (errno == ENOENT && !self->manifest.has_log) ||
           st_folder_fail(folder, path.text, "be opened", fault);
}

/* The daemon that made the folder's names may have been killed before it flushed them. */
static bool flush_names(const st_folder *folder, bool has_log, wire_fault *fault)
{
    return (folder->disk->flush_folder(folder->root, ".") == 0 &&
            (!has_log || folder->disk->flush_folder(folder->root, ST_LOG) == 0)) ||
           st_folder_fail(folder, "", "be flushed", fault);
}

static bool take_up_log(st_folder *folder, const snapshot *self, st_redo *redo, st_loaded *loaded,
                        wire_fault *fault)
{
    const st_checkpoint *checkpoint = &self->state.checkpoint;
    bool has_log = self->manifest.has_log;
    loaded->saved_changes = st_store_stats_of(folder->store).durable_changes;
    folder->log_start = loaded->end = checkpoint->start;
    if ((has_log && !st_recover(folder, redo, checkpoint, &loaded->last, &loaded->end, fault)) ||
        !flush_names(folder, has_log, fault))
        return false;
    st_folder_sweep(folder, 0);
    return st_folder_sweep_log(folder, has_log ? checkpoint->segment : UINT64_MAX,
                               &self->manifest.checksum) ||
           st_folder_fail(folder, ST_LOG, "be tidied", fault);
}

static bool load_snapshot(st_folder *folder, FILE *manifest, st_redo *redo, st_loaded *loaded,
                          wire_fault *fault)
{
    snapshot self = {0};
    if (!st_manifest_read(manifest, NULL, NULL, &self.manifest, fault))
        return st_folder_blame(folder, ST_MANIFEST, fault);
    bool done = read_state(folder, &self, redo, fault) &&
                load_listed(folder, manifest, self.state.checkpoint.versions.at, fault) &&
                take_up_log(folder, &self, redo, loaded, fault);
    st_folder_unmap(self.mapped);
    return done;
}

/* A new folder gets an empty snapshot at once, so other files without a manifest mean damage. */
static bool start_afresh(st_folder *folder, size_t tensor_files, wire_fault *fault)
{
    st_snapshot_info ignored;
    if (tensor_files == 0 && st_folder_survey_log(folder).files == 0)
        return st_folder_save(folder, NULL, ST_SAVE_EXACT, &ignored, fault);
    wire_fault_set(fault, WIRE_INVALID, NULL, "missing, though %s",
                   tensor_files ? ST_TENSORS "/ holds tensor files" : ST_LOG "/ holds a log");
    return st_folder_blame(folder, ST_MANIFEST, fault);
}

bool st_folder_load(st_folder *folder, st_redo *redo, st_loaded *loaded, wire_fault *fault)
{
    *loaded = (st_loaded){.saved_at = (double)time(NULL), .last.file = -1};
    st_serials present = {0};
    bool listed = st_folder_list(folder, &present, fault);
    size_t files = present.count;
    if (files > 0)
        folder->next_serial = present.items[files - 1] + 1;
    st_serials_release(&present);
    if (!listed)
        return false;

    int descriptor = openat(folder->root, ST_MANIFEST, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT)
        return start_afresh(folder, files, fault);
    FILE *manifest = descriptor >= 0 ? fdopen(descriptor, "r") : NULL;
    if (!manifest) {
        st_folder_fail(folder, ST_MANIFEST, "be opened", fault);
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    struct stat status;
    if (fstat(descriptor, &status) == 0)
        loaded->saved_at = (double)status.st_mtime;
    bool done = load_snapshot(folder, manifest, redo, loaded, fault);
    fclose(manifest);
    return done;
}
