/* One tensor as a safetensors file of its own, which other programs can read too. */
#ifndef SERVER_PERSIST_TENSOR_FILE_H
#define SERVER_PERSIST_TENSOR_FILE_H

#include "server/persist/files.h"

enum { ST_PIECE = 256 << 10 }; /* small enough to be in the cache still when it is hashed */

typedef struct st_tensor_source {
    const st_tensor *tensor; /* for its metadata */
    const sc_layout *layout;

    /* Gives the next piece of at most ST_PIECE bytes, or NULL to give up. */
    const void *(*read)(struct st_tensor_source *source, uint64_t offset, size_t size);

    /*
     * Unless 0, the file goes to the device in steps of this many bytes, so that no flush of the
     * log queues behind much of it. `read` may change it.
     */
    uint64_t step;
    bool flushes;  /* whether it is flushed at the end; its name is not */
    uint64_t size; /* set to the file's */
} st_tensor_source;

/* Sets the file's checksum. It sets no fault if `read` gave up. The caller removes what is left. */
bool st_tensor_file_write(const st_folder *folder, st_file *file, st_tensor_source *source,
                          wire_fault *fault);

/* Trusts nothing that the checksums do not cover. NULL on failure, with a fault that names it. */
st_tensor *st_tensor_file_read(const st_folder *folder, const st_file *file, st_memory *memory,
                               wire_fault *fault);

#endif
