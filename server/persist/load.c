/* Reads a snapshot back, trusting nothing that its checksums do not cover. */
#include "base/checked.h"
#include "base/layout.h"
#include "server/persist/folder.h"
#include "server/persist/safetensors.h"
#include "server/store/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

typedef struct loading {
    st_folder *folder;
    wire_fault *fault;
    XXH3_state_t *hash;
    char *header; /* room for the largest */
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

/* Takes over `tensor`. No request is served yet, so the claim is granted at once. */
static bool restore(st_store *store, const st_listing *listing, st_tensor *tensor,
                    wire_fault *fault)
{
    st_claim_set claims = {0};
    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    const st_claim *claim = st_claims_add(&claims, listing->name, true);
    st_store_lock(store);
    bool opened = st_claims_open(store, &claims, fault);
    if (opened)
        st_claims_enqueue(store, &claims, &ready);
    st_store_unlock(store);
    if (!opened) {
        st_tensor_drop(tensor);
        return false;
    }
    st_change change = st_change_put(store, claim, tensor);
    bool stored = st_commit(store, &change, 1, fault);
    if (stored)
        tensor->saved = (st_saved){tensor->version, listing->serial, listing->checksum};
    st_store_lock(store);
    st_claims_release(store, &claims, &ready);
    st_store_unlock(store);
    return stored;
}

static bool read_file(const loading *load, int file, const st_listing *listing)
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
    return tensor && restore(load->folder->store, listing, tensor, load->fault);
}

static bool load_tensor(void *context, const st_listing *listing)
{
    const loading *load = context;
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

static bool load_listed(st_folder *folder, FILE *manifest, wire_fault *fault)
{
    if (!st_manifest_read(manifest, NULL, NULL, fault))
        return st_folder_blame(folder, ST_MANIFEST, fault);
    loading load = {folder, fault, XXH3_createState(), malloc(ST_HEADER_PREFIX + ST_HEADER_MAX)};
    bool loaded = load.hash && load.header && fseek(manifest, 0, SEEK_SET) == 0
                      ? st_manifest_read(manifest, load_tensor, &load, fault)
                      : st_folder_fail(folder, ST_MANIFEST, "be read", fault);
    XXH3_freeState(load.hash);
    free(load.header);
    st_serials_sort(&folder->current);
    return loaded;
}

/* A new folder gets an empty snapshot at once, so tensor files without a manifest mean damage. */
static bool start_afresh(st_folder *folder, size_t files, wire_fault *fault)
{
    st_snapshot_info ignored;
    if (files == 0)
        return st_folder_save(folder, &ignored, fault);
    wire_fault_set(fault, WIRE_INVALID, NULL, "missing, though " ST_TENSORS "/ holds tensor files");
    return st_folder_blame(folder, ST_MANIFEST, fault);
}

bool st_folder_load(st_folder *folder, double *finished_at, wire_fault *fault)
{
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
        *finished_at = (double)status.st_mtime;
    bool loaded = load_listed(folder, manifest, fault);
    fclose(manifest);

    /* The daemon that renamed this manifest may have been killed before it flushed that. */
    if (loaded && fsync(folder->root) == 0)
        st_folder_sweep(folder, 0);
    return loaded;
}
