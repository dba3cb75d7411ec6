/*
 * Turns each commit into one record of the log: the store's st_journal.
 *
 * A record holds results, not requests: the new bytes of the ranges that changed, a whole tensor,
 * or a removal. So replaying it needs no operator, plug-in or tensor with a ttl, and replaying it
 * over bytes that are already newer does no harm as long as the later records follow. That lets a
 * checkpoint copy a tensor while it is being written (save.h).
 *
 * The exception is a MAKE, which spares the log the bytes that a rename or a resize keeps and those
 * that are drawn at random. If recovery lacks the tensor that it uses up, the checkpoint is later
 * than the record, or a later record drops the result. Either way the result is not needed.
 *
 * Invariants: a record is placed under the store's lock, so records have the order of commits. It
 * is written while the commit's claims are still held, so the tensors are as the commit left them.
 * A request's receipt is in the same record as its changes, and is added to `receipts` before that
 * record counts as written.
 */
#ifndef SERVER_PERSIST_REDO_H
#define SERVER_PERSIST_REDO_H

#include "server/persist/receipts.h"
#include "server/persist/wal.h"
#include "server/store/journal.h"

typedef struct st_redo {
    st_journal journal;
    st_store *store;
    st_wal *wal; /* NULL if there is no log */
    st_identity identity;
    st_receipts receipts;
    uint64_t key_ttl_ms;
    _Atomic uint64_t
        inherited_at; /* just past where the log ended before the last rename or resize */
} st_redo;

/* Has the store's commits logged from now on. All members but `journal` are set. */
void st_redo_attach(st_redo *redo);

/* Logs the identity, and waits for the flush. */
bool st_redo_record_identity(st_redo *redo, wire_fault *fault);

#endif
