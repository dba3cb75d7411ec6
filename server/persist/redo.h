/*
 * Turns each commit into one record of the log: the store's st_journal.
 *
 * A record has the transaction's epoch, an item for each change (item.h), and its receipt. Records
 * are flushed in order, so a large one would hold up every later reply. The bytes of a large change
 * therefore go to a file of their own (files.h), which is on disk before its small record is
 * placed.
 *
 * A follower logs its leader's records as they are, so the two logs have the same positions. It
 * changes only the epoch, which has to be one of its own scans'.
 *
 * Invariants: a record is placed under the store's lock, so records have the order of commits. It
 * is written while the commit's claims are still held, so the tensors are as the commit left them.
 */
#ifndef SERVER_PERSIST_REDO_H
#define SERVER_PERSIST_REDO_H

#include "server/persist/files.h"
#include "server/persist/lineage.h"
#include "server/persist/throttle.h"
#include "server/store/journal.h"

/* In bytes, but for the last. They decide where a tensor's bytes go, and no reader needs them. */
typedef struct st_sizes {
    uint64_t largest_put, largest_write; /* that stay in the log */
    uint64_t small;                      /* a smaller tensor stays in the manifest, */
    uint64_t small_files;                /* but for the first so many */
} st_sizes;

/* A store and the open folder that keeps it. */
typedef struct st_redo {
    st_journal journal;
    st_store *store;
    st_sizes sizes;
    st_folder folder;
    st_files files;
    st_wal *wal;
    st_throttle throttle;
    st_lineage lineage;
    atomic_bool owes_history; /* the next record is to begin the store's own */
    atomic_bool follows;
    uint64_t follower_id; /* 0 unless the folder is a follower's, or once was */
    st_followers followers;
    _Atomic uint64_t standby_until; /* the time from which it counts as away, or UINT64_MAX */
    _Atomic uint64_t role_at;       /* where the last record of the role ends */
    uint64_t first_segment;         /* that a restart would read; for the checkpoints' thread */
    _Atomic uint64_t log_start;     /* the position from which a restart would read the log */
    _Atomic uint64_t refusals;      /* of changes, for lack of disk space */
} st_redo;

/* The folder and the log are still to be opened. It is not to be moved. */
void st_redo_init(st_redo *redo, st_store *store);

/* Has the store's changes refused if the folder is gone and, if it `logs`, logged from now on. */
void st_redo_attach(st_redo *redo, bool logs);

/* For a follower's transaction, before its first change: has these items logged by its commit. */
bool st_redo_copy(st_redo *redo, st_transaction *transaction, wire_span items, wire_fault *fault);

/* With the lineage's `changing`. Logs and takes on an identity and a role, and waits for the flush.
 */
bool st_redo_record_lineage(st_redo *redo, st_identity identity, st_role role, wire_fault *fault);

#endif
