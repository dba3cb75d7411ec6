/*
 * Keeps the tensors that have no ttl in a folder: as a checkpoint and, unless the durability is
 * ST_DURABILITY_SNAPSHOT, a log of the changes since. A snapshot is a checkpoint whose files are of
 * one moment. docs/data-folder.md describes the files.
 *
 *   commit -> redo.h -> item.h -> wal.h -> segment.h             while serving
 *   this thread -> save.h -> item.h, tensor_file.h               now and then
 *   load.h -> recover.h -> replay.h -> commit                    at start-up
 *
 * One thread decides when a checkpoint is due, and takes it.
 *
 * Invariant: a file, or a segment of the log, is removed only once the disk has a manifest or a
 * record that does without it. So a crash at any point leaves one complete checkpoint, and all the
 * log that follows it.
 */
#ifndef SERVER_PERSIST_SNAPSHOTS_H
#define SERVER_PERSIST_SNAPSHOTS_H

#include "server/persist/copy.h"
#include "server/persist/save.h"

typedef struct st_snapshots st_snapshots;

/* Told of each snapshot, on the snapshots' thread. `fault` is NULL if it succeeded. */
typedef void st_snapshot_fn(void *context, const st_snapshot_info *info, const wire_fault *fault);

typedef enum st_durability {
    ST_DURABILITY_SNAPSHOT,
    ST_DURABILITY_LAZY,
    ST_DURABILITY_SYNC,
} st_durability;

typedef struct st_snapshot_options {
    const char *folder; /* created if missing; borrowed */
    double interval;    /* seconds; 0 for snapshots only on demand and at the stop */
    st_snapshot_fn *report;
    const st_disk *disk;   /* NULL for the real one */
    const st_sizes *sizes; /* NULL for the usual ones */

    st_durability durability;
    uint64_t new_id; /* for the store, if it has none or may have lost an answered write */
    st_wal_failure_fn *failed;
    void *context;

    bool follows;        /* unless it has been promoted; a follower's folder follows without this */
    bool is_named;       /* so as a follower it may be the standby */
    const char *standby; /* NULL, or its name for a folder that is new */
} st_snapshot_options;

typedef struct st_snapshot_stats {
    uint64_t succeeded;
    uint64_t failed;
    double age;     /* seconds since the last snapshot was finished, also by an earlier daemon */
    bool changed;   /* since then */
    double seconds; /* that it took */
    uint64_t log_bytes; /* that a restart would replay */
    uint64_t refusals;  /* of writes, for lack of disk space */
    uint64_t held_back; /* writes that found the log too long */
} st_snapshot_stats;

/*
 * Locks the folder, loads its tensors into `store`, which is empty, and starts a thread. NULL on
 * failure, with a message that names the file; a damaged folder is left untouched. A follower may
 * have nothing to load yet.
 */
st_snapshots *st_snapshots_open(st_store *store, const st_snapshot_options *options,
                                wire_fault *fault);

/* NULL if changes are not logged, or nothing is loaded. Valid until a copy is loaded. */
st_redo *st_snapshots_redo(st_snapshots *snapshots);

/* The rest of this group is for a follower's thread. */
const st_folder *st_snapshots_folder(const st_snapshots *snapshots);
uint64_t st_snapshots_follower_id(const st_snapshots *snapshots);

/*
 * While nothing else uses the store or the folder: replaces the tensors with those of a copy. On
 * failure the old ones are loaded again, and if that fails too, so has the log.
 */
bool st_snapshots_load_copy(st_snapshots *snapshots, const st_copy *copy, wire_fault *fault);

/* Makes a follower that has loaded a copy a leader. It applies no more records. */
bool st_snapshots_promote(st_snapshots *snapshots, wire_fault *fault);

typedef struct st_snapshot_request {
    st_snapshot_fn *done;
    void *context;
    bool fuzzy;                            /* a checkpoint will do, if there is a log */
    SLIST_ENTRY(st_snapshot_request) link; /* private */
} st_snapshot_request;

/* Has `done` called after a snapshot that begins later than this. False if it is stopping. */
bool st_snapshots_request(st_snapshots *snapshots, st_snapshot_request *request);

st_snapshot_stats st_snapshots_stats(st_snapshots *snapshots);

/* Takes a last snapshot if anything changed, and refuses any more. False if that failed. */
bool st_snapshots_stop(st_snapshots *snapshots);

/* Unlocks the folder, once it is stopped. Both accept NULL. */
void st_snapshots_close(st_snapshots *snapshots);

#endif
