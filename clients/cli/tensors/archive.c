#include "archive.h"

#include "formats.h"
#include "model_index.h"
#include "output.h"

#include "base/checked.h"
#include "base/layout.h"
#include "proto/tensor/safetensors.h"
#include "proto/tensor/sniff.h"
#include "proto/text/unicode.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* One of the files that are open. */
typedef struct opened {
    const char *path;
    int descriptor;
    uint64_t size;
    char start[128];
    wire_sniffed kind;
} opened;

bool archive_fail_within(const archive_entry *entry, wire_fault *fault)
{
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, inner.cause, NULL, "%s: tensor \"%.160s\": %s", entry->path,
                     entry->name, inner.message);
}

/* The list of entries */

static bool make_entries(archive *file, size_t more, wire_fault *fault)
{
    archive_entry *grown = reallocarray(file->entries, file->count + more + 1, sizeof *grown);
    file->entries = grown ? grown : file->entries;
    return grown || WIRE_FAIL_MEMORY(fault, "the list of tensors");
}

static archive_entry *add_entry(archive *file, wire_span name, archive_entry entry,
                                wire_fault *fault)
{
    entry.name = strndup(name.at, name.size);
    if (!entry.name && !WIRE_FAIL_MEMORY(fault, "a name"))
        return NULL;
    file->entries[file->count] = entry;
    return &file->entries[file->count++];
}

static bool leave_out(archive *file, wire_span name, const char *reason, wire_fault *fault)
{
    char message[sizeof fault->message + 200];
    snprintf(message, sizeof message, "\"%.*s\": %s", (int)sc_min((int64_t)name.size, 160), name.at,
             reason);
    return json_array_append_new(file->left_out, json_string_nocheck(message)) == 0 ||
           WIRE_FAIL_MEMORY(fault, "a name");
}

/* Files */

/* A file is checked whole before it is used, so a pipe's bytes are kept in one without a name. */
static int spool(int pipe)
{
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX], piece[64 << 10];
    snprintf(path, sizeof path, "%s/scatterctl.XXXXXX", folder && *folder ? folder : "/var/tmp");
    int copy = mkostemp(path, O_CLOEXEC);
    bool ok = copy >= 0 && unlink(path) == 0;
    for (ssize_t got; ok && (got = read(pipe, piece, sizeof piece)) != 0;) {
        errno = got < 0 ? errno : ENOSPC; /* a short write sets none */
        ok = got > 0 && write(copy, piece, (size_t)got) == got;
    }
    if (!ok && copy >= 0)
        close(copy);
    close(pipe);
    return ok ? copy : -1;
}

/* The archive takes over `descriptor`, which is -1 if errno says why. */
static bool keep_open(archive *file, const char *path, int descriptor, opened *source,
                      wire_fault *fault)
{
    if (descriptor < 0)
        return file_fail(path, fault);
    if (json_object_set_new_nocheck(file->files, path, json_integer(descriptor)) != 0) {
        close(descriptor);
        return WIRE_FAIL_MEMORY(fault, "the list of files");
    }
    *source = (opened){json_object_iter_key(json_object_iter_at(file->files, path)),
                       .descriptor = descriptor};
    struct stat status;
    ssize_t got = fstat(descriptor, &status)
                      ? -1
                      : pread(descriptor, source->start, sizeof source->start - 1, 0);
    if (got < 0)
        return file_fail(path, fault);
    source->size = (uint64_t)status.st_size;
    source->kind = wire_sniff_start((wire_span){source->start, (size_t)got});
    return true;
}

/* Safetensors */

static bool read_metadata(const char *text, archive_entry *entry, wire_fault *fault)
{
    json_t *metadata = entry->metadata = json_loads(text, 0, NULL);
    bool ok = json_is_object(metadata);
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at))
        ok &= json_is_string(json_object_iter_value(at));
    return ok || WIRE_FAIL(fault, WIRE_INVALID, NULL,
                           "its metadata must be an object of strings, with no NUL in them");
}

static bool verify(archive *file, const archive_entry *entry, const wire_safetensor *tensor,
                   wire_fault *fault)
{
    char piece[128 << 10];
    XXH3_state_t *hash = XXH3_createState();
    bool ok = (hash && XXH3_64bits_reset(hash) == XXH_OK) || WIRE_FAIL_MEMORY(fault, "a checksum");
    int64_t size = sc_layout_bytes(&tensor->layout);
    for (int64_t done = 0; ok && done < size; done += sizeof piece) {
        size_t length = (size_t)sc_min(size - done, sizeof piece);
        ok = archive_read(file, entry, (uint64_t)done, piece, length, fault) &&
             XXH3_64bits_update(hash, piece, length) == XXH_OK;
    }
    ok = ok && (wire_safetensor_verify(tensor, XXH3_64bits_digest(hash), fault) ||
                archive_fail_within(entry, fault));
    XXH3_freeState(hash);
    return ok;
}

static bool add_safetensor(archive *file, const opened *source, const wire_safetensor *tensor,
                           wire_fault *fault)
{
    if (tensor->unfit)
        return leave_out(file, wire_span_of(tensor->name), tensor->unfit, fault);
    archive_entry said = {.array.layout = tensor->layout,
                          .part = tensor->part,
                          .has_checksum = tensor->has_checksum,
                          .checksum = tensor->checksum,
                          .path = source->path,
                          .descriptor = source->descriptor,
                          .place = tensor->offset};
    archive_entry *entry = add_entry(file, wire_span_of(tensor->name), said, fault);
    if (entry && tensor->metadata && !read_metadata(tensor->metadata, entry, fault))
        return archive_fail_within(entry, fault);
    return entry && (!tensor->has_checksum || verify(file, entry, tensor, fault));
}

/* Marks the tensor as found in `index`, which may be NULL. False if that wants another file's. */
static bool claim(json_t *index, const char *name, const char *path)
{
    const json_t *wanted = json_object_get(index, name);
    if (json_is_string(wanted) && strcmp(json_string_value(wanted), path) == 0)
        return json_object_set_nocheck(index, name, json_null()) == 0;
    return !wanted;
}

static bool check_kind(const opened *source, wire_fault *fault)
{
    wire_sniffed found = source->kind;
    if (found == WIRE_SNIFFED_NPY)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "it is a .npy file, with one tensor; use scatterctl put");
    if (found == WIRE_SNIFFED_LFS_POINTER || found == WIRE_SNIFFED_GZIP ||
        found == WIRE_SNIFFED_PICKLE || found == WIRE_SNIFFED_ZIP)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it is %s", wire_sniffed_phrase(found));
    return source->size >= WIRE_SAFETENSORS_PREFIX ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "it is too short to be a safetensors or .npz file");
}

static bool add_safetensors(archive *file, const opened *source, json_t *index, wire_fault *fault)
{
    size_t size;
    if (!check_kind(source, fault) ||
        !wire_safetensors_header_size(source->start, source->size, &size, fault)) {
        if (file_kind_is_text(file_kind_of(source->path)))
            wire_fault_set(fault, WIRE_INVALID, NULL,
                           "it has no named tensors; for lines of numbers, use scatterctl put");
        return wire_fail_within(fault, source->path);
    }
    char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, source->descriptor, 0);
    if (text == MAP_FAILED)
        return file_fail(source->path, fault);
    wire_safetensors header;
    bool ok = wire_safetensors_read((wire_span){text, size}, source->size, NULL, &header, fault)
                  ? make_entries(file, header.count, fault)
                  : wire_fail_within(fault, source->path);
    for (size_t i = 0; ok && i < header.count; i++)
        ok = !claim(index, header.tensors[i].name, source->path) ||
             add_safetensor(file, source, &header.tensors[i], fault);
    wire_safetensors_release(&header);
    munmap(text, size);
    return ok;
}

static bool add_shard(archive *file, const char *path, json_t *index, wire_fault *fault)
{
    opened shard = {0};
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK; /* so as not to wait at a named pipe */
    return keep_open(file, path, open(path, flags), &shard, fault) &&
           add_safetensors(file, &shard, index, fault);
}

static bool add_model(archive *file, const opened *source, wire_fault *fault)
{
    json_t *index = model_index_read(source->descriptor, source->size, source->path, fault);
    bool ok = index || wire_fail_within(fault, source->path);
    for (void *at = json_object_iter(index); ok && at; at = json_object_iter_next(index, at)) {
        const char *path = json_string_value(json_object_iter_value(at));
        if (path && !json_object_get(file->files, path))
            ok = add_shard(file, path, index, fault);
        path = json_string_value(json_object_iter_value(at)); /* NULL once it has been found */
        if (ok && path)
            ok = WIRE_FAIL(fault, WIRE_INVALID, NULL,
                           "%s: it lacks the tensor \"%.160s\", which the index promises", path,
                           json_object_iter_key(at));
    }
    json_decref(index);
    return ok;
}

/* .npz */

static bool add_member(archive *file, uint64_t member, const char *dtype, wire_fault *fault)
{
    zip_t *zip = file->npz.zip;
    const char *name = zip_get_name(zip, member, 0);
    if (!name)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: %s", file->path, zip_strerror(zip));
    /* Zipping by hand adds folders, and on macOS their attributes. */
    size_t length = strlen(name);
    if ((length > 0 && name[length - 1] == '/') || strncmp(name, "__MACOSX/", 9) == 0)
        return true;
    bool is_array = length >= 4 && strcmp(name + length - 4, ".npy") == 0;
    wire_span stem = {name, is_array ? length - 4 : length};
    archive_entry said = {.path = file->path, .descriptor = -1, .place = member};
    npz_member found = npz_describe(zip, member, dtype, &said.array, fault);
    if (found == NPZ_UNFIT || (found == NPZ_OTHER && !is_array))
        return leave_out(file, stem, fault->message, fault);
    const archive_entry *entry = add_entry(file, stem, said, fault);
    return entry && (found == NPZ_ARRAY || archive_fail_within(entry, fault));
}

static bool add_npz(archive *file, const opened *source, const char *dtype, wire_fault *fault)
{
    if (!npz_open(&file->npz, source->descriptor, fault))
        return wire_fail_within(fault, file->path);
    uint64_t count = (uint64_t)zip_get_num_entries(file->npz.zip, 0);
    bool ok = make_entries(file, count, fault);
    for (uint64_t member = 0; ok && member < count; member++)
        ok = add_member(file, member, dtype, fault);
    return ok;
}

/* Matrix Market */

static bool is_market(const char *path, const opened *source)
{
    const char *dot = strrchr(path, '.');
    wire_ascii text = wire_ascii_of((wire_span){source->start, sizeof source->start - 1});
    char line[sizeof source->start] = "";
    for (size_t i = 0; i < text.count; i++)
        line[i] = text.first[i * text.width];
    return market_is_banner(line) || (dot && strcasecmp(dot, ".mtx") == 0);
}

/* graph.mtx gives graph.row, and a pipe gives row. */
static bool add_market(archive *file, const opened *source, file_hints hints, wire_fault *fault)
{
    static const char *const names[MARKET_VECTORS] = {"row", "col", "data"};
    int copy = lseek(source->descriptor, 0, SEEK_SET) == 0 ? dup(source->descriptor) : -1;
    FILE *stream = copy < 0 ? NULL : fdopen(copy, "rb");
    if (!stream)
        return file_fail(file->path, fault);
    bool ok = market_read(stream, hints, file->vectors, fault)
                  ? make_entries(file, MARKET_VECTORS, fault)
                  : wire_fail_within(fault, file->path);
    fclose(stream);
    const char *base = strcmp(file->path, "-") == 0 ? "" : basename(file->path);
    const char *dot = strrchr(base, '.');
    int stem = (int)(dot ? (size_t)(dot - base) : strlen(base));
    for (uint64_t i = 0; ok && i < MARKET_VECTORS; i++) {
        char name[NAME_MAX + sizeof ".data"];
        snprintf(name, sizeof name, "%.*s%s%s", stem, base, stem ? "." : "", names[i]);
        archive_entry said = {.array.layout = file->vectors[i].layout,
                              .path = file->path,
                              .descriptor = -1,
                              .place = i};
        ok = add_entry(file, wire_span_of(name), said, fault) != NULL;
    }
    return ok;
}

/* Any of them */

bool archive_open(archive *file, const char *path, file_hints hints, wire_fault *fault)
{
    *file = (archive){path, .left_out = json_array(), .files = json_object()};
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    bool is_pipe = descriptor >= 0 && lseek(descriptor, 0, SEEK_CUR) < 0 && errno == ESPIPE;
    descriptor = is_pipe ? spool(descriptor) : descriptor;
    if (is_pipe && descriptor < 0)
        return file_fail("copying the pipe into $TMPDIR or /var/tmp", fault);
    opened source = {0};
    if (!keep_open(file, path, descriptor, &source, fault))
        return false;
    bool ok = source.kind == WIRE_SNIFFED_ZIP      ? add_npz(file, &source, hints.dtype, fault)
              : source.kind == WIRE_SNIFFED_OBJECT ? add_model(file, &source, fault)
              : is_market(path, &source)           ? add_market(file, &source, hints, fault)
                                                   : add_safetensors(file, &source, NULL, fault);
    const char *first = json_string_value(json_array_get(file->left_out, 0));
    return ok && (file->count > 0 || !first ||
                  WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: nothing in it can be stored; %s", path,
                            first));
}

static bool read_bytes(int descriptor, uint64_t offset, char *out, size_t size, wire_fault *fault)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(descriptor, out + done, size - done, (off_t)(offset + done));
        if (got <= 0)
            return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s",
                             got < 0 ? strerror(errno) : "the file was cut while it was read");
        done += (size_t)got;
    }
    return true;
}

bool archive_read(archive *file, const archive_entry *entry, uint64_t offset, void *out,
                  size_t size, wire_fault *fault)
{
    bool ok = true;
    if (entry->descriptor >= 0)
        ok = read_bytes(entry->descriptor, entry->place + offset, out, size, fault);
    else if (file->npz.zip)
        ok = npz_read(&file->npz, entry->place, &entry->array, offset, out, size, fault);
    else if (size > 0)
        memcpy(out, (const char *)file->vectors[entry->place].data + offset, size);
    return ok || archive_fail_within(entry, fault);
}

void archive_close(archive *file)
{
    for (size_t i = 0; i < file->count; i++) {
        free(file->entries[i].name);
        json_decref(file->entries[i].metadata);
    }
    free(file->entries);
    for (int i = 0; i < MARKET_VECTORS; i++)
        host_release(&file->vectors[i]);
    npz_close(&file->npz);
    json_t *files = file->files;
    for (void *at = json_object_iter(files); at; at = json_object_iter_next(files, at))
        close((int)json_integer_value(json_object_iter_value(at)));
    json_decref(files);
    json_decref(file->left_out);
}
