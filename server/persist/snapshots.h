/* Keeps the tensors that have no ttl in a folder. docs/snapshots.md describes the files. */
#ifndef STATE_SNAPSHOTS_H
#define STATE_SNAPSHOTS_H

#include "server/commands/result.h"
#include "server/commands/state.h"

typedef struct st_snapshots st_snapshots;

typedef struct st_snapshot_info {
    uint64_t tensors;
    uint64_t written; /* those of them that had changed */
    uint64_t bytes_written;
    double seconds;
} st_snapshot_info;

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
 * Locks the folder, loads its tensors into `state`, which is empty, and starts a thread. NULL on
 * failure, with a message that names the file; the snapshot in the folder is then untouched.
 */
st_snapshots *st_snapshots_open(st_state *state, const st_snapshot_options *options,
                                wire_fault *fault);

/* Ready once a snapshot that began after this call is on disk. Fills `info`. */
void st_snapshots_save(st_snapshots *snapshots, st_snapshot_info *info, st_result *result);

st_snapshot_stats st_snapshots_stats(st_snapshots *snapshots);

/* Takes a last snapshot if anything changed, and refuses any more. False if that one failed. */
bool st_snapshots_stop(st_snapshots *snapshots);

/* Unlocks the folder, once it is stopped. Both accept NULL. */
void st_snapshots_close(st_snapshots *snapshots);

#endif
