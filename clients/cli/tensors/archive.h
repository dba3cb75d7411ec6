/*
 * A file of many tensors, read a piece at a time: safetensors, the index of a model in several such
 * files, .npz or Matrix Market. A fault starts with the path.
 */
#ifndef CLI_ARCHIVE_H
#define CLI_ARCHIVE_H

#include "npz.h"

#include "cli/text/market.h"
#include "proto/tensor/name.h"

typedef struct archive_entry {
    char *name; /* as the file has it, which may be no valid name for the daemon */
    wire_npy array;
    json_t *metadata; /* NULL, or an object of strings */
    wire_part part;   /* of the table that the first part of its name gives, in an export */
    bool has_checksum;
    uint64_t checksum;

    const char *path; /* of the file that holds it */
    int descriptor;   /* of that, if it is safetensors, else -1 */
    uint64_t place;   /* the offset of its bytes there, or else its number in the file */
} archive_entry;

typedef struct archive {
    const char *path; /* borrowed */
    archive_entry *entries;
    size_t count;
    json_t *left_out; /* an array of messages, one for each member that cannot be a tensor */

    json_t *files;  /* an object with the descriptor of each open file, by its path */
    npz_reader npz; /* its `zip` is NULL for any other kind */
    host_tensor vectors[MARKET_VECTORS];
} archive;

/*
 * Checks every header, and the checksums of safetensors files. hints.dtype is NULL, or that of void
 * arrays or of a matrix's data. Close it also on failure.
 */
bool archive_open(archive *file, const char *path, file_hints hints, wire_fault *fault);
void archive_close(archive *file);

/*
 * Copies out `size` bytes of the entry's elements, row-major. `offset` is 0, or where the last call
 * ended in the same entry. The call that takes a damaged entry's last bytes fails.
 */
bool archive_read(archive *file, const archive_entry *entry, uint64_t offset, void *out,
                  size_t size, wire_fault *fault);

/* Puts the path and the entry's name before the message. Always returns false. */
bool archive_fail_within(const archive_entry *entry, wire_fault *fault);

#endif
