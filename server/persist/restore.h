/* For replay.c: turns the items about tensors into changes, and does all that can fail. */
#ifndef SERVER_PERSIST_RESTORE_H
#define SERVER_PERSIST_RESTORE_H

#include "server/persist/step.h"

typedef bool st_step_fn(st_step *self);

st_step_fn st_restore_put, st_restore_put_file, st_restore_removal, st_restore_rename;
st_step_fn st_restore_resize, st_restore_write, st_restore_write_file;

/* Does the writes, which cannot fail. */
void st_restore_bytes(const st_step *self);

/* Hands the files over if the transaction `is_committed`, and frees the rest. */
void st_restore_end(st_step *self, bool is_committed);

/* The name whose tensor has this id, or NULL. */
st_entry *st_replay_find(const st_replay *replay, uint64_t id);

/* Refuses a missing file whose tensor is still there. */
bool st_restore_check_lost(st_replay *replay);

#endif
