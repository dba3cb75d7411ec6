/*
 * Keeps the tensors that have no ttl in a folder. docs/snapshots.md describes the files.
 *
 * One thread takes the snapshots. It scans the store (scan.h), writes a new file for each tensor
 * that has changed, flushes them, and then renames a new manifest over the old one.
 *
 * Invariants: a file is never changed once written, and is removed only after a manifest that does
 * not list it is on disk. So a crash at any point leaves one complete snapshot.
 */
#ifndef SERVER_PERSIST_SNAPSHOTS_H
#define SERVER_PERSIST_SNAPSHOTS_H

#include "server/persist/folder.h"

typedef struct st_snapshots st_snapshots;

/* Told of each snapshot, on the snapshots' thread. `fault` is NULL if it succeeded. */
typedef void st_snapshot_fn(void *context, const st_snapshot_info *info, const wire_fault *fault);

typedef struct st_snapshot_options {
    const char *folder; /* created if missing; borrowed */
    double interval;    /* seconds; 0 for snapshots only on demand and at the stop */
    st_snapshot_fn *report;
    void *context;
} st_snapshot_options;

typedef struct st_snapshot_stats {
    uint64_t succeeded;
    uint64_t failed;
    double age;   /* seconds since the last snapshot was finished, also by an earlier daemon */
    bool changed; /* since then */
} st_snapshot_stats;

/*
 * Locks the folder, loads its tensors into `store`, which is empty, and starts a thread. NULL on
 * failure, with a message that names the file; the snapshot in the folder is then untouched.
 */
st_snapshots *st_snapshots_open(st_store *store, const st_snapshot_options *options,
                                wire_fault *fault);

typedef struct st_snapshot_request {
    st_snapshot_fn *done;
    void *context;
    SLIST_ENTRY(st_snapshot_request) link; /* private */
} st_snapshot_request;

/* Has `done` called after a snapshot that begins later than this. False if it is stopping. */
bool st_snapshots_request(st_snapshots *snapshots, st_snapshot_request *request);

st_snapshot_stats st_snapshots_stats(st_snapshots *snapshots);

/* Takes a last snapshot if anything changed, and refuses any more. False if that one failed. */
bool st_snapshots_stop(st_snapshots *snapshots);

/* Unlocks the folder, once it is stopped. Both accept NULL. */
void st_snapshots_close(st_snapshots *snapshots);

#endif
