/*
 * Writes a checkpoint: new files beside the old ones, then one rename of the manifest. An *exact*
 * one, a snapshot, has the bytes of one moment. A *fuzzy* one is whole only together with the log.
 *
 * The log first moves on to a new segment, and a scan (scan.h) begins after that. The manifest gets
 * exactly the transactions of the epochs before the scan's, which include all those of the older
 * segments, so these can go. Recovery skips the few such records that the new segment has.
 *
 * The manifest has the lineage, and a record for each tensor and each idempotency key. A small
 * tensor's record holds its bytes. Any other points to a file, which is written only if no earlier
 * one has that version.
 *
 * A fuzzy checkpoint takes only the list of tensors from the scan, and copies their bytes while
 * they are being written. It keeps no old contents in memory, but a copy may be torn. That is safe
 * because the switch waits until the log has, on disk, every write that had begun by the end of the
 * copying, and replaying those writes mends the copy. A tensor that is deleted meanwhile is listed
 * with a file that is missing, as files.h allows.
 */
#ifndef SERVER_PERSIST_SAVE_H
#define SERVER_PERSIST_SAVE_H

#include "server/persist/redo.h"

typedef struct st_snapshot_info {
    uint64_t tensors;
    uint64_t written; /* those of them whose bytes were written */
    uint64_t bytes_written;
    double seconds;
} st_snapshot_info;

/* Only a store with a log can be saved `fuzzy`. On failure the last checkpoint and the log stand.
 */
bool st_save(st_redo *redo, bool fuzzy, st_snapshot_info *info, wire_fault *fault);

/* At start-up: removes the segments before `first`, and what else older checkpoints left. */
void st_sweep_log(const st_folder *folder, uint64_t first);

#endif
