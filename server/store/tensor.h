/*
 * One tensor: its bytes, and the counts that decide when they are freed.
 *
 * Holders (the store, and commands that must keep using the tensor) keep the bytes for certain.
 * Readers keep them too, but can be evicted. So the bytes are freed when there is neither a holder
 * nor a reader, and the struct when there is no reference.
 *
 * A tensor holds its *parts*, which are tensors without a name of their own. A claim on its name
 * guards them too, and each commit gives them its id, ttl and version.
 */
#ifndef SERVER_STORE_TENSOR_H
#define SERVER_STORE_TENSOR_H

#include "proto/tensor/name.h"
#include "server/memory/memory.h"

#include <pthread.h>
#include <stdatomic.h>

/* A state of a tensor's contents, from which its ETag is made. */
typedef struct st_version {
    uint64_t history; /* drawn anew at each start, so a restored folder repeats no version */
    uint64_t number;  /* one for each transaction */
} st_version;

typedef struct st_parts {
    struct st_tensor *of[WIRE_PARTS];
    struct st_keyed *keyed; /* NULL, or what table.h has derived from them */
} st_parts;

/* A put makes a new struct, so its dtype, the shape of its rows and its metadata never change. */
typedef struct st_tensor {
    st_memory *memory;
    st_buffer buffer; /* it moves under `lock`; use it with that, or with a granted claim */
    char *metadata;
    uint64_t overhead; /* about what it takes in the data folder beyond its bytes and its name */

    /* A commit sets these. Read them with the store's lock or a granted claim. */
    sc_layout layout;
    st_parts *parts; /* or NULL */
    uint64_t id;     /* by which the log knows it, through renames; 0 with a ttl */
    double ttl;
    st_version version;
    uint64_t logged_at; /* the log has all that it depends on up to here */
    bool is_lost;       /* only during recovery: it stands for a tensor whose file has gone */
    atomic_uint moves;  /* each rename adds one */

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

/* NULL if the tensor has no memory. */
void *st_tensor_at(const st_tensor *tensor, int64_t offset);

/* The tensor itself for WIRE_WHOLE. NULL if there is no such part, or `tensor` is NULL. */
static inline st_tensor *st_tensor_part(st_tensor *tensor, wire_part part)
{
    return !tensor || !part ? tensor : tensor->parts ? tensor->parts->of[part] : NULL;
}

/* For a tensor that is not yet stored, and lacks this part. Takes over `tensor` even on failure. */
bool st_tensor_attach(st_tensor *table, wire_part part, st_tensor *tensor, wire_fault *fault);

/* Of a tensor with its parts. */
typedef struct st_size {
    uint64_t bytes;
    uint64_t footprint; /* about what they take in the data folder */
} st_size;

st_size st_tensor_size(st_tensor *tensor);

/*
 * With a write claim: makes room for `size` bytes, which may move them, and leaves some to spare
 * so that a table can grow by a few rows at a time.
 */
bool st_tensor_grow(st_tensor *tensor, uint64_t size, wire_fault *fault);

/* Gives back the room past `capacity` bytes, and any that st_tensor_grow would not have left. */
void st_tensor_trim(st_tensor *tensor, uint64_t capacity);

#endif
