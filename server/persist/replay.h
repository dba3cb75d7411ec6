/*
 * Turns records back into transactions. The manifest and the log both come back this way, before
 * any command runs and with no journal attached. Each item becomes a change, which keeps the id and
 * the version that it was logged with. A record of an epoch (scan.h) before the checkpoint's is
 * skipped, since the manifest already has its changes. A follower applies its leader's records the
 * same way, among running commands and with its journal attached.
 *
 * A record takes effect whole or not at all: no byte is written until all its changes are accepted.
 *
 * A tensor's file may have been removed because the tensor was (files.h). An empty tensor then
 * stands in for it, until the record that removes it comes.
 */
#ifndef SERVER_PERSIST_REPLAY_H
#define SERVER_PERSIST_REPLAY_H

#include "server/persist/step.h"

/* Applies a record's items as one transaction, unless the manifest already had that. */
bool st_replay_record(st_replay *self, wire_span items);

/* Applies one item as a transaction. */
bool st_replay_item(st_replay *self, const st_item *item);

/*
 * The two halves of st_replay_record, for a follower, whose transaction has to wait for its claims
 * in between. The second logs the record too. After a failure, abort the transaction.
 */
bool st_replay_claim(st_replay *self, st_transaction *transaction, wire_span items);
bool st_replay_commit(st_replay *self, st_transaction *transaction, wire_span items);

/*
 * At the end: refuses too many tensors, and a missing file whose tensor is still there. Then it
 * opens the tables that have parts (table.h).
 */
bool st_replay_finish(st_replay *self);

void st_replay_release(st_replay *self);

#endif
