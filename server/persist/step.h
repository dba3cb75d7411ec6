/* The state of a replay (replay.h), and of the one record that it is applying. */
#ifndef SERVER_PERSIST_STEP_H
#define SERVER_PERSIST_STEP_H

#include "server/persist/redo.h"

/* Set the first three, and zero the rest. */
typedef struct st_replay {
    st_redo *redo;
    bool keeps_keys;
    wire_fault *fault;

    st_checkpoint checkpoint; /* all zero until the manifest has ended */
    uint64_t logged;          /* the bytes of the bodies that it has read */
    bool is_blamed;           /* the fault names its file; any other is the record's */

    /* Private. */
    wire_text lost;   /* the tensors whose files are missing */
    wire_text tables; /* the ids of those that were given a part */
} st_replay;

/* Names `file` in the fault, unless that names another. Always returns false. */
static inline bool st_replay_blame(st_replay *self, const char *file)
{
    if (!self->is_blamed)
        st_folder_blame(&self->redo->folder, file, self->fault);
    self->is_blamed = true;
    return false;
}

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

#endif
