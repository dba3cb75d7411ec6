/* What import takes. A refusal names the file, and every byte of a listed tensor can be read. */
#include "fuzz.h"

#include "base/layout.h"
#include "cli/tensors/archive.h"
#include "proto/tensor/sniff.h"

#include <sys/mman.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 20 }; /* a compressed array may claim any size */

static void read_entry(archive *file, const archive_entry *entry, size_t file_size)
{
    static char copy[MOST_BYTES];
    size_t bytes = (size_t)sc_layout_bytes(&entry->array.layout);
    REQUIRE(entry->descriptor < 0 ||
            (entry->place <= file_size && bytes <= file_size - entry->place));
    if (bytes > MOST_BYTES)
        return;
    wire_fault fault;
    size_t half = bytes / 2;
    bool is_read = archive_read(file, entry, 0, copy, half, &fault) &&
                   archive_read(file, entry, half, copy + half, bytes - half, &fault);
    REQUIRE(is_read || (file->npz.zip && strstr(fault.message, file->path)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (wire_sniff_start((wire_span){(const char *)data, size}) == WIRE_SNIFFED_OBJECT)
        return 0; /* an index opens other files, so it is left to fuzz_index */
    int descriptor = memfd_create("archive", 0);
    REQUIRE(descriptor >= 0 && write(descriptor, data, size) == (ssize_t)size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);

    archive file;
    wire_fault fault;
    bool is_open =
        archive_open(&file, path, (file_hints){.dtype = size % 2 ? "bfloat16" : NULL}, &fault);
    REQUIRE(is_open || strstr(fault.message, path));
    for (size_t i = 0; is_open && i < file.count; i++)
        read_entry(&file, &file.entries[i], size);
    archive_close(&file);
    close(descriptor);
    return 0;
}
