/* A follower's one kind of write: a record of its leader's, as a command among the look-ups. */
#ifndef SERVER_COMMANDS_APPLY_H
#define SERVER_COMMANDS_APPLY_H

#include "server/commands/state.h"

/*
 * Blocks until the record has been applied and logged, or refused whole. The files that it points
 * to are in the folder, and have `file_bytes`. One thread at a time, and none of a pool's.
 */
bool st_record_apply(st_state *state, st_redo *redo, wire_span items, uint64_t file_bytes,
                     wire_fault *fault);

#endif
