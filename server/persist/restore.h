/* For replay.c: turns the items about tensors into changes, and does all that can fail. */
#ifndef SERVER_PERSIST_RESTORE_H
#define SERVER_PERSIST_RESTORE_H

#include "server/persist/replay.h"

/* Bytes that are written once the whole record has been accepted. */
typedef struct st_write {
    st_change *change;
    wire_span ranges;
    const char *data;
    st_mapping body; /* which has them, unless the record does */
} st_write;

/* A record on its way into a transaction, one item at a time. */
typedef struct st_step {
    st_replay *replay;
    st_transaction *transaction;
    const st_item *item;
    st_claim *subject; /* on the name of the tensor that has the item's id */
    st_claim *target;  /* on the name that the item gives */
    uint64_t last_put; /* the id of the record's last new tensor */
    st_file *files;    /* that the record points to */
    wire_text writes;  /* an array */
} st_step;

typedef bool st_step_fn(st_step *self);

st_step_fn st_restore_put, st_restore_put_file, st_restore_removal, st_restore_rename;
st_step_fn st_restore_resize, st_restore_write, st_restore_write_file;

/* Does the writes, which cannot fail. */
void st_restore_bytes(const st_step *self);

/* Hands the files over if the transaction `is_committed`, and frees the rest. */
void st_restore_end(st_step *self, bool is_committed);

/* Refuses a missing file whose tensor is still there. */
bool st_restore_check_lost(st_replay *replay);

static inline st_tensor *st_step_subject(const st_step *self)
{
    return st_transaction_tensor(self->subject, self->item->part);
}

static inline size_t st_step_writes(const st_step *self, st_write **writes)
{
    *writes = (st_write *)(void *)self->writes.at;
    return self->writes.size / sizeof **writes;
}

/* A follower's store is in use, and has a log. At start-up it has neither. */
static inline bool st_replay_is_live(const st_replay *replay)
{
    return st_store_has_log(replay->redo->store);
}

static inline st_entry *st_replay_find(const st_replay *replay, uint64_t id)
{
    st_store_lock(replay->redo->store);
    st_entry *entry = st_store_find_id(replay->redo->store, id);
    st_store_unlock(replay->redo->store);
    return entry;
}

#endif
