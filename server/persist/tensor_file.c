#include "server/persist/tensor_file.h"

#include "base/checked.h"
#include "base/layout.h"
#include "proto/tensor/safetensors.h"
#include "server/persist/item.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_STATIC_LINKING_ONLY /* for a state on the stack */
#include <xxhash.h>

enum { LONGEST_HEADER = 8 << 20 };

/* Writing */

typedef struct writing {
    const st_disk *disk;
    int descriptor;
    st_tensor_source *source;
    bool gave_up;
} writing;

static bool write_data(writing *self, uint64_t start, uint64_t *checksum)
{
    st_tensor_source *source = self->source;
    int64_t size = sc_layout_bytes(source->layout);
    XXH3_state_t hash;
    XXH3_64bits_reset(&hash);
    for (int64_t offset = 0; offset < size; offset += ST_PIECE) {
        size_t piece = sc_min(ST_PIECE, size - offset);
        const void *bytes = source->read(source, offset, piece);
        self->gave_up = !bytes;
        if (!bytes || self->disk->write(self->descriptor, bytes, piece, start + offset) != 0 ||
            (source->step && (offset + piece) % source->step == 0 &&
             self->disk->write_back(self->descriptor) != 0))
            return false;
        XXH3_64bits_update(&hash, bytes, piece);
    }
    *checksum = XXH3_64bits_digest(&hash);
    source->size = start + size;
    return true;
}

/* The header goes last, since it holds the data's checksum. */
static bool fill(writing *self, st_file *file)
{
    const st_tensor *tensor = self->source->tensor;
    wire_safetensor entry = {file->name, *self->source->layout, tensor->metadata,
                             .has_checksum = true};
    wire_text header = {0};
    wire_safetensors_write(&entry, 1, &header);
    errno = ENOMEM;
    bool filled = !header.failed && write_data(self, header.size, &entry.checksum);
    if (filled) {
        header.size = 0;
        wire_safetensors_write(&entry, 1, &header);
        file->checksum = XXH3_64bits(header.at, header.size);
        filled = !header.failed &&
                 self->disk->write(self->descriptor, header.at, header.size, 0) == 0 &&
                 (!self->source->flushes || self->disk->flush(self->descriptor) == 0);
    }
    wire_text_release(&header);
    return filled;
}

bool st_tensor_file_write(const st_folder *folder, st_file *file, st_tensor_source *source,
                          wire_fault *fault)
{
    st_file_path path = st_file_path_in(file);
    writing self = {folder->disk, folder->disk->create(folder->root, path.text), .source = source};
    if (self.descriptor < 0)
        return st_folder_fail(folder, path.text, "be created", fault);
    bool written = fill(&self, file) ||
                   (!self.gave_up && st_folder_fail(folder, path.text, "be written", fault));
    if (close(self.descriptor) != 0 && written)
        return st_folder_fail(folder, path.text, "be written", fault);
    return written;
}

/* Reading */

static bool read_all(int descriptor, void *out, size_t size, wire_fault *fault)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(descriptor, (char *)out + done, size - done);
        char text[128];
        if (count <= 0)
            return st_fail_damaged(fault, count == 0 ? "it is cut short"
                                                     : strerror_r(errno, text, sizeof text));
        done += (size_t)count;
    }
    return true;
}

static bool parse_header(wire_span bytes, uint64_t file_size, wire_safetensors *header,
                         wire_fault *fault)
{
    if (!wire_safetensors_read(bytes, file_size, NULL, header, fault)) {
        wire_fault cause = *fault;
        return st_fail_damaged(fault, cause.message);
    }
    const wire_safetensor *entry = header->tensors;
    return (header->count == 1 && entry->has_checksum &&
            (!entry->metadata || st_is_metadata(entry->metadata))) ||
           st_fail_damaged(fault, "its header does not describe one tensor");
}

static bool read_header(int descriptor, uint64_t checksum, wire_safetensors *header,
                        wire_fault *fault)
{
    static const char mismatch[] = "its header does not match the checksum in the manifest";
    uint64_t length;
    struct stat status;
    if (!read_all(descriptor, &length, sizeof length, fault))
        return false;
    if (length > LONGEST_HEADER || fstat(descriptor, &status) != 0)
        return st_fail_damaged(fault, mismatch);
    size_t size = sizeof length + length;
    char *bytes = malloc(size);
    if (!bytes)
        return WIRE_FAIL_MEMORY(fault, "its header");
    bool parsed = read_all(descriptor, mempcpy(bytes, &length, sizeof length), length, fault) &&
                  (XXH3_64bits(bytes, size) == checksum || st_fail_damaged(fault, mismatch)) &&
                  parse_header((wire_span){bytes, size}, (uint64_t)status.st_size, header, fault);
    free(bytes);
    return parsed;
}

static bool read_data(int descriptor, uint64_t checksum, st_buffer *buffer, wire_fault *fault)
{
    XXH3_state_t hash;
    XXH3_64bits_reset(&hash);
    for (int64_t offset = 0, size = (int64_t)buffer->size; offset < size; offset += ST_PIECE) {
        char *at = (char *)buffer->data + offset;
        size_t piece = sc_min(ST_PIECE, size - offset);
        if (!read_all(descriptor, at, piece, fault))
            return false;
        XXH3_64bits_update(&hash, at, piece);
    }
    return XXH3_64bits_digest(&hash) == checksum ||
           st_fail_damaged(fault, "its data does not match its checksum");
}

st_tensor *st_tensor_file_read(const st_folder *folder, const st_file *file, st_memory *memory,
                               wire_fault *fault)
{
    st_file_path path = st_file_path_in(file);
    int descriptor = openat(folder->root, path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        st_folder_fail(folder, path.text, "be opened", fault);
        return NULL;
    }
    wire_safetensors header = {0};
    st_buffer buffer = {0};
    st_tensor *tensor = NULL;
    if (read_header(descriptor, file->checksum, &header, fault) && header.tensors) {
        const wire_safetensor *entry = header.tensors;
        if (st_buffer_resize(memory, &buffer, sc_layout_bytes(&entry->layout), fault) &&
            read_data(descriptor, entry->checksum, &buffer, fault))
            tensor = st_tensor_create(memory, &entry->layout, &buffer, entry->metadata, 0, fault);
    }
    if (!tensor)
        st_folder_blame(folder, path.text, fault);
    st_buffer_release(memory, &buffer);
    wire_safetensors_release(&header);
    close(descriptor);
    return tensor;
}
