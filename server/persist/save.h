/*
 * Writes a snapshot: new files beside the old ones, then one rename that switches over.
 *
 * With a log, every snapshot is also a checkpoint. The log first moves on to a new segment, and the
 * scan begins after that, so each record of the older segments is in the snapshot and they can go.
 * Later records may be in it or not. Recovery tells which by the versions in the state file.
 *
 * A fuzzy snapshot takes only its set of tensors from the scan, and copies their bytes while they
 * are being written. It needs no memory and holds up no writer, but a file may be torn. That is
 * safe because the switch waits until the log has, on disk, every write that had begun by the end
 * of the copying, and replaying those writes mends the file.
 */
#ifndef SERVER_PERSIST_SAVE_H
#define SERVER_PERSIST_SAVE_H

#include "server/persist/redo.h"

typedef enum st_save_kind {
    ST_SAVE_EXACT,
    ST_SAVE_FUZZY, /* only with a log */
    ST_SAVE_LAST,  /* no write follows, so the log is removed and the folder has format 1 again */
    /* Only with a log: the last checkpoint less the tensors deleted since. It needs next to no
     * room, so it frees their files on a full disk. It may fail without setting the fault. */
    ST_SAVE_PRUNED,
} st_save_kind;

typedef struct st_snapshot_info {
    uint64_t tensors;
    uint64_t written; /* those of them that had changed */
    uint64_t bytes_written;
    double seconds;
} st_snapshot_info;

/* `redo` is NULL without a log. On failure the last snapshot and the log stand. */
bool st_folder_save(st_folder *folder, st_redo *redo, st_save_kind kind, st_snapshot_info *info,
                    wire_fault *fault);

#endif
