/*
 * The files that hold tensors' bytes for the manifest or the log, and when they may go.
 *
 * A file is never changed once it is written. It goes when a checkpoint no longer needs it, or as
 * soon as the removal of its tensor is on disk. That is how deleting makes room on a full disk
 * without a checkpoint. Recovery therefore excuses a missing file if the log removes its tensor.
 *
 * A file that is dropped stays while a follower may still ask for it, up to a limit for all such
 * files, and unless the disk is full. Old segments of the log go the same way.
 *
 * Any thread may call these.
 */
#ifndef SERVER_PERSIST_FILES_H
#define SERVER_PERSIST_FILES_H

#include "server/persist/followers.h"
#include "server/persist/wal.h"

typedef struct st_file {
    st_file_kind kind;
    uint64_t id; /* of its tensor */
    wire_part part;
    uint64_t serial;   /* no two files share one, so letter case does not matter to a file system */
    uint64_t version;  /* the number of the tensor's version that it has */
    uint64_t checksum; /* of a tensor file's header, which holds that of its data */
    uint64_t epoch;    /* a checkpoint of a later one does not need it */
    bool is_unlogged;  /* a checkpoint wrote it, so only a follower that copies that wants it */
    int descriptor;    /* of a body, until that has been written */
    struct st_file *next; /* for its owner */
    st_node node;         /* private, as are the next two */
    uint64_t size;
    uint64_t wanted_below; /* by followers that have a lower position */
    char name[];           /* the tensor's, at the time */
} st_file;

typedef struct st_files {
    const st_folder *folder;
    st_followers *followers;
    _Atomic uint64_t standby_position; /* it is waited for even when away; or UINT64_MAX */
    _Atomic uint64_t most_held;        /* bytes, for them all */
    _Atomic uint64_t last_serial;      /* it starts at random, so no two daemons give the same */
    _Atomic uint64_t settled;          /* how often st_files_settle has had work */

    /* Private. */
    pthread_mutex_t removing; /* held while files are removed, which is slow; before `lock` */
    bool has_removed;         /* since the last st_files_settle; under `removing` */
    st_file *held;            /* for followers, the newest first; likewise */
    pthread_mutex_t lock;
    st_tree needed; /* by id and serial */
    st_file *dropped;
} st_files;

void st_files_init(st_files *files, const st_folder *folder, st_followers *followers);

/* Removes nothing from the disk. */
void st_files_release(st_files *files);

/* Describes a file, which belongs to the caller. A `serial` of 0 means a new one. NULL on failure.
 */
st_file *st_file_create(st_files *files, st_file_kind kind, const char *name, uint64_t serial,
                        wire_fault *fault);

st_file_path st_file_path_in(const st_file *file);

/* Removes a file that was never added from the disk, and frees it. Accepts NULL. */
void st_file_discard(st_files *files, st_file *file);

/* Takes over a file that recovery needs from now on. */
void st_files_add(st_files *files, st_file *file);

/* Says that the log has a record that ends this part, or this tensor with all its parts. */
void st_files_drop(st_files *files, uint64_t id, wire_part part);

/* Does both for a change that has been committed. */
void st_files_commit(st_files *files, st_change *change);

/*
 * Finds the file with the id, part and version of `wanted`, if it is still there, and keeps it for
 * the checkpoint of its epoch. Fills in its serial and checksum.
 */
bool st_files_reuse(st_files *files, st_file *wanted);

/* Drops what the checkpoint of `epoch`, which is now on disk, does not need. */
void st_files_drop_before(st_files *files, uint64_t epoch);

/* Drops the segments from `first` to before `end`. */
void st_files_drop_segments(st_files *files, uint64_t first, uint64_t end);

/* Removes the dropped files, once it has waited for the log's flush. */
void st_files_reclaim(st_files *files, st_wal *wal);

/*
 * For a full disk: removes the files that are held for followers, has the file system hand out the
 * room of all that were removed, and returns `settled`. btrfs counts that room as free at once, but
 * may refuse it until its next commit.
 */
uint64_t st_files_settle(st_files *files);

/* Leaves the dropped files to st_files_sweep. */
void st_files_forget_dropped(st_files *files);

/* At start-up: removes the files that are not needed, and closes the others to other users. */
bool st_files_sweep(st_files *files, wire_fault *fault);

#endif
