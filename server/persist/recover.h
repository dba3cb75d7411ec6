/*
 * Recovery from the log, in two passes.
 *
 * The first replays the records from the checkpoint on, and changes no file. It stops at the first
 * bad record. If a mark or the checkpoint says that the log was flushed further, that is damage.
 * Otherwise it is the tail that a crash has torn, and no reply has shown what follows.
 *
 * The second cuts each segment after its last good record, so that a later record cannot come back
 * to life, and flushes what is left, since replies will now show it. A crash may interrupt that.
 */
#ifndef SERVER_PERSIST_RECOVER_H
#define SERVER_PERSIST_RECOVER_H

#include "server/persist/redo.h"

/* Gives the last segment, open, and the position at which it ends. */
bool st_recover(const st_folder *folder, st_redo *redo, const st_checkpoint *checkpoint,
                st_segment *last, uint64_t *end, wire_fault *fault);

#endif
