/* One tensor's bytes, and how its writers and its readers keep out of each other's way. */
#ifndef STATE_TENSOR_H
#define STATE_TENSOR_H

#include "server/commands/internal.h"

/* The snapshot file that a tensor was last written to. */
typedef struct st_saved {
    uint64_t version; /* the tensor's, at the time */
    uint64_t serial;
    uint64_t checksum;
} st_saved;

/* A PUT makes a new tensor, so only the contents and the version ever change. */
typedef struct st_tensor {
    st_state *state;
    sc_layout layout;
    st_buffer buffer;
    char *metadata;
    double ttl;
    _Atomic uint64_t version; /* never repeats, among all tensors */
    st_saved saved;

    atomic_uint holders;    /* the store and queued calls, which keep the bytes for certain */
    atomic_uint references; /* one for all holders, and one for each reader */

    pthread_rwlock_t lock; /* shared while a reader copies; exclusive to change what they see */
    LIST_HEAD(, st_reader) readers;
    atomic_uint reader_count;
    bool abandoned; /* the bytes are kept for readers alone */
} st_tensor;

/* Takes over `buffer` if it succeeds. The caller is the one holder. NULL on failure. */
st_tensor *st_tensor_create(st_state *state, const sc_layout *layout, st_buffer *buffer,
                            const char *metadata, double ttl, wire_fault *fault);

/* Both accept NULL. Dropping may unmap memory, so it is not done under the state's lock. */
st_tensor *st_tensor_hold(st_tensor *tensor);
void st_tensor_drop(st_tensor *tensor);

/* Whether snapshots keep it. Accepts NULL. */
static inline bool st_tensor_is_durable(const st_tensor *tensor)
{
    return tensor && tensor->ttl <= 0;
}

/* NULL if the tensor is empty. */
void *st_tensor_at(const st_tensor *tensor, int64_t offset);

/* Gives it a new version, after a write. */
void st_tensor_changed(st_tensor *tensor);

/* All but the metadata, which has to be allocated. */
void st_tensor_describe(const st_tensor *tensor, const char *name, st_tensor_info *info);

/* For readers: what keeps the struct, and what frees the bytes if the last one has just left. */
void st_tensor_unreference(st_tensor *tensor);
void st_tensor_unlock(st_tensor *tensor);

#endif
