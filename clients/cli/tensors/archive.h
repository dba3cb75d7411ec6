/* A file of many tensors, safetensors or .npz, read one at a time. A fault starts with the path. */
#ifndef CLI_ARCHIVE_H
#define CLI_ARCHIVE_H

#include "files.h"

#include "proto/tensor/name.h"
#include "proto/tensor/npy.h"

typedef struct archive_entry {
    char *name; /* as the file has it, which may be no valid name for the daemon */
    wire_npy array;
    json_t *metadata; /* NULL, or an object of strings */
    uint64_t place;   /* the offset of its bytes, or its number in the zip file */
    wire_part part;   /* of the table that the first part of its name gives, in an export */
} archive_entry;

typedef struct archive {
    const char *path; /* borrowed */
    archive_entry *entries;
    size_t count;

    int descriptor;  /* of a safetensors file, else -1 */
    struct zip *zip; /* of a .npz file, else NULL */
    void *memory;    /* holds the tensor that was last read */
    size_t memory_size;
} archive;

/*
 * Checks every header, and the checksums of a safetensors file. `dtype` is NULL, or that of void
 * arrays. Close it also on failure.
 */
bool archive_open(archive *file, const char *path, const char *dtype, wire_fault *fault);
void archive_close(archive *file);

/* The entry's elements, row-major, which last until the next call. NULL on failure. */
const void *archive_read(archive *file, const archive_entry *entry, wire_fault *fault);

/* All of a safetensors file, likewise. */
const char *archive_read_whole(archive *file, size_t *size, wire_fault *fault);

/* Puts the path and the entry's name before the message. Always returns false. */
bool archive_fail_within(const archive *file, const archive_entry *entry, wire_fault *fault);

#endif
