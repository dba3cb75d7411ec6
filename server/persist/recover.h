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

#include "server/persist/replay.h"

typedef bool st_record_fn(st_replay *replay, wire_span items);

/* `newest` is the last segment that is there. Gives the log's end, whose file the caller closes. */
bool st_recover(st_replay *replay, st_record_fn *apply, uint64_t newest, st_log_end *end);

#endif
