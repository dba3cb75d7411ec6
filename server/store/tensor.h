/*
 * One tensor: its bytes, and the counts that decide when they are freed.
 *
 * Holders (the store, and commands that must keep using the tensor) keep the bytes for certain.
 * Readers keep them too, but can be evicted. So the bytes are freed when there is neither a holder
 * nor a reader, and the struct when there is no reference.
 */
#ifndef SERVER_STORE_TENSOR_H
#define SERVER_STORE_TENSOR_H

#include "server/memory/memory.h"

#include <pthread.h>
#include <stdatomic.h>

/* The snapshot file that a tensor was last written to. Only server/persist uses it. */
typedef struct st_saved {
    uint64_t version; /* the tensor's, at the time */
    uint64_t serial;
    uint64_t checksum;
} st_saved;

/* A PUT makes a new tensor, so only the contents and the version ever change. */
typedef struct st_tensor {
    st_memory *memory;
    sc_layout layout;
    st_buffer buffer;
    char *metadata;
    double ttl;
    _Atomic uint64_t version; /* set by st_commit; never repeats, among all tensors */
    uint64_t logged_at;       /* set with it: the log has all that it depends on up to here */
    st_saved saved;
    atomic_uint moves; /* each rename or resize adds one, after its commit and under its claims */

    atomic_uint holders;
    atomic_uint references; /* one for all holders together, and one for each reader or scan */

    /* Copy-on-write: see reader.h. */
    pthread_rwlock_t lock; /* shared while a reader copies; exclusive to change what readers see */
    LIST_HEAD(, st_reader) readers;
    atomic_uint reader_count;
    _Atomic(struct st_block *) preserved; /* NULL, or a bit for each block that no reader needs */
    bool abandoned;                       /* it has no holders left */
} st_tensor;

/* Takes over `buffer` if it succeeds. The caller is the one holder. NULL on failure. */
st_tensor *st_tensor_create(st_memory *memory, const sc_layout *layout, st_buffer *buffer,
                            const char *metadata, double ttl, wire_fault *fault);

/* Both accept NULL. Dropping may unmap memory, so it is not done under the store's lock. */
st_tensor *st_tensor_hold(st_tensor *tensor);
void st_tensor_drop(st_tensor *tensor);

/* For the owner of a reference: holds the tensor, unless its last holder has dropped it. */
bool st_tensor_try_hold(st_tensor *tensor);

/* Gives up a reference. The last one frees the struct. */
void st_tensor_unreference(st_tensor *tensor);

/* Releases the exclusive lock, and frees the bytes if no holder or reader is left. */
void st_tensor_unlock(st_tensor *tensor);

/* Whether snapshots and exports include it. Accepts NULL. */
static inline bool st_tensor_is_durable(const st_tensor *tensor)
{
    return tensor && tensor->ttl <= 0;
}

/* NULL if the tensor is empty. */
void *st_tensor_at(const st_tensor *tensor, int64_t offset);

#endif
