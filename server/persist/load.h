/*
 * Reads a folder back, trusting nothing that its checksums do not cover: first the records of the
 * manifest, then those of the log (recover.h). Both become transactions again (replay.h).
 */
#ifndef SERVER_PERSIST_LOAD_H
#define SERVER_PERSIST_LOAD_H

#include "server/persist/redo.h"

typedef struct st_loaded {
    bool is_current;        /* else it is new or has an older format, and needs a checkpoint */
    double saved_at;        /* when the manifest was written, in seconds of the Unix epoch */
    uint64_t saved_changes; /* the store's count of changes, before the log was replayed */
    uint64_t first_segment;
    st_log_end end; /* its file is for the caller to close, unless it is -1 */
} st_loaded;

/*
 * Fills the store and `redo`, whose folder is open. If a file is damaged or the tensors do not fit,
 * the fault names the file and nothing is modified.
 */
bool st_load(st_redo *redo, bool keeps_keys, st_loaded *loaded, wire_fault *fault);

#endif
