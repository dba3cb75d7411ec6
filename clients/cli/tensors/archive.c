#include "archive.h"

#include "npz.h"
#include "output.h"

#include "base/layout.h"
#include "proto/tensor/safetensors.h"
#include "proto/tensor/sniff.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

bool archive_fail_within(const archive *file, const archive_entry *entry, wire_fault *fault)
{
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, inner.cause, NULL, "%s: tensor \"%.160s\": %s", file->path, entry->name,
                     inner.message);
}

static bool fail_with(const archive *file, const char *message, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: %s", file->path, message);
}

/* Opening */

static bool make_entries(archive *file, size_t most, wire_fault *fault)
{
    file->entries = calloc(most + 1, sizeof *file->entries);
    return file->entries || WIRE_FAIL_MEMORY(fault, "the list of tensors");
}

static archive_entry *add_entry(archive *file, const char *name, size_t length, uint64_t place,
                                wire_fault *fault)
{
    archive_entry *entry = &file->entries[file->count];
    *entry = (archive_entry){.name = strndup(name, length), .place = place};
    if (!entry->name && !WIRE_FAIL_MEMORY(fault, "a name"))
        return NULL;
    file->count++;
    return entry;
}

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
    const void *bytes = archive_read(file, entry, fault);
    size_t size = (size_t)sc_layout_bytes(&tensor->layout);
    return bytes && (wire_safetensor_verify(tensor, XXH3_64bits(bytes, size), fault) ||
                     archive_fail_within(file, entry, fault));
}

static bool add_safetensors(archive *file, const wire_safetensors *header, wire_fault *fault)
{
    if (!make_entries(file, header->count, fault))
        return false;
    for (const wire_safetensor *at = header->tensors; at < header->tensors + header->count; at++) {
        archive_entry *entry = add_entry(file, at->name, strlen(at->name), at->offset, fault);
        if (!entry)
            return false;
        entry->array.layout = at->layout;
        entry->part = at->part;
        if (at->metadata && !read_metadata(at->metadata, entry, fault))
            return archive_fail_within(file, entry, fault);
        if (at->has_checksum && !verify(file, entry, at, fault))
            return false;
    }
    return true;
}

static bool open_safetensors(archive *file, const char *prefix, uint64_t file_size,
                             wire_fault *fault)
{
    size_t size;
    if (!wire_safetensors_header_size(prefix, file_size, &size, fault))
        return wire_fail_within(fault, file->path);
    char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (text == MAP_FAILED)
        return file_fail(file->path, fault);
    wire_safetensors header;
    bool ok = wire_safetensors_read((wire_span){text, size}, file_size, NULL, &header, fault)
                  ? add_safetensors(file, &header, fault)
                  : wire_fail_within(fault, file->path);
    wire_safetensors_release(&header);
    munmap(text, size);
    return ok;
}

static bool add_member(archive *file, uint64_t member, const char *dtype, wire_fault *fault)
{
    const char *name = zip_get_name(file->zip, member, 0);
    if (!name)
        return fail_with(file, zip_strerror(file->zip), fault);
    /* Zipping by hand adds folders, and on macOS their attributes. */
    size_t length = strlen(name);
    if ((length > 0 && name[length - 1] == '/') || strncmp(name, "__MACOSX/", 9) == 0)
        return true;
    if (length >= 4 && strcmp(name + length - 4, ".npy") == 0)
        length -= 4;
    archive_entry *entry = add_entry(file, name, length, member, fault);
    return entry && (npz_describe(file->zip, member, dtype, &entry->array, fault) ||
                     archive_fail_within(file, entry, fault));
}

static bool open_npz(archive *file, const char *dtype, wire_fault *fault)
{
    file->zip = npz_open(file->descriptor, fault);
    if (!file->zip)
        return wire_fail_within(fault, file->path);
    file->descriptor = -1;
    uint64_t count = (uint64_t)zip_get_num_entries(file->zip, 0);
    bool ok = make_entries(file, count, fault);
    for (uint64_t member = 0; ok && member < count; member++)
        ok = add_member(file, member, dtype, fault);
    return ok;
}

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

bool archive_open(archive *file, const char *path, const char *dtype, wire_fault *fault)
{
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    bool is_pipe = descriptor >= 0 && lseek(descriptor, 0, SEEK_CUR) < 0 && errno == ESPIPE;
    descriptor = is_pipe ? spool(descriptor) : descriptor;
    *file = (archive){.path = path, .descriptor = descriptor};
    if (is_pipe && descriptor < 0)
        return file_fail("copying the pipe into $TMPDIR or /var/tmp", fault);
    struct stat status;
    char prefix[16];
    ssize_t got = descriptor < 0 || fstat(descriptor, &status)
                      ? -1
                      : pread(descriptor, prefix, sizeof prefix, 0);
    if (got < 0)
        return file_fail(path, fault);

    wire_sniffed found = wire_sniff_start((wire_span){prefix, (size_t)got});
    if (found == WIRE_SNIFFED_ZIP)
        return open_npz(file, dtype, fault);
    if (found == WIRE_SNIFFED_NPY)
        return fail_with(file, "it is a .npy file, with one tensor; use scatterctl put", fault);
    if (found == WIRE_SNIFFED_LFS_POINTER || found == WIRE_SNIFFED_GZIP ||
        found == WIRE_SNIFFED_PICKLE)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%s: it is %s", path,
                         wire_sniffed_phrase(found));
    if (got < WIRE_SAFETENSORS_PREFIX)
        return fail_with(file, "it is too short to be a safetensors or .npz file", fault);
    return open_safetensors(file, prefix, (uint64_t)status.st_size, fault);
}

/* Reading */

static void unmap(archive *file)
{
    if (file->memory)
        munmap(file->memory, file->memory_size);
    file->memory = NULL;
    file->memory_size = 0;
}

static bool map(archive *file, size_t size, int flags, uint64_t offset, wire_fault *fault)
{
    unmap(file);
    int access = file->zip ? PROT_READ | PROT_WRITE : PROT_READ;
    void *memory = mmap(NULL, size, access, MAP_PRIVATE | flags, file->descriptor, (off_t)offset);
    if (memory == MAP_FAILED)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot map %zu bytes: %s", size,
                         strerror(errno));
    madvise(memory, size, file->zip ? MADV_HUGEPAGE : MADV_SEQUENTIAL);
    file->memory = memory;
    file->memory_size = size;
    return true;
}

/* The bytes of a safetensors file are sent from the page cache. Arrays share one buffer. */
const void *archive_read(archive *file, const archive_entry *entry, wire_fault *fault)
{
    size_t size = (size_t)sc_layout_bytes(&entry->array.layout) + 1; /* no mapping is empty */
    size_t skipped = file->zip ? 0 : entry->place % (size_t)sysconf(_SC_PAGESIZE);
    bool ok = file->zip ? (size <= file->memory_size || map(file, size, MAP_ANONYMOUS, 0, fault)) &&
                              npz_read(file->zip, entry->place, &entry->array, file->memory, fault)
                        : map(file, skipped + size, 0, entry->place - skipped, fault);
    return ok || archive_fail_within(file, entry, fault) ? (char *)file->memory + skipped : NULL;
}

const char *archive_read_whole(archive *file, size_t *size, wire_fault *fault)
{
    *size = (size_t)lseek(file->descriptor, 0, SEEK_END);
    return map(file, *size, 0, 0, fault) || wire_fail_within(fault, file->path) ? file->memory
                                                                                : NULL;
}

void archive_close(archive *file)
{
    unmap(file);
    for (size_t i = 0; i < file->count; i++) {
        free(file->entries[i].name);
        json_decref(file->entries[i].metadata);
    }
    free(file->entries);
    if (file->zip)
        zip_discard(file->zip);
    if (file->descriptor >= 0)
        close(file->descriptor);
}
