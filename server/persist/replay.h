/* Puts what was on disk back into the store, before any command runs and with no log attached. */
#ifndef SERVER_PERSIST_REPLAY_H
#define SERVER_PERSIST_REPLAY_H

#include "server/persist/redo.h"

/* Takes over `tensor`, or removes the name if that is NULL. A `version` of 0 means a new one. */
bool st_restore(st_store *store, const char *name, st_tensor *tensor, uint64_t version,
                wire_fault *fault);

/*
 * Applies a record's items to the store, the identity and the receipts of `redo`. It skips a change
 * that the snapshot already had, and a write to a tensor that it left out because a later record
 * removes or replaces it. The faults do not name the file.
 */
bool st_replay(st_redo *redo, wire_span items, uint64_t position, wire_fault *fault);

#endif
