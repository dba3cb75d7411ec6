/*
 * Reads a folder back, trusting nothing that its checksums do not cover: first the records of the
 * manifest, then those of the log (recover.h). Both become transactions again (replay.h).
 */
#ifndef SERVER_PERSIST_LOAD_H
#define SERVER_PERSIST_LOAD_H

#include "server/persist/redo.h"

typedef struct st_loaded {
    bool is_new;
    bool is_current;        /* else it is new or has an older format, and needs a checkpoint */
    double saved_at;        /* when the manifest was written, in seconds of the Unix epoch */
    uint64_t saved_changes; /* the store's count of changes, before the log was replayed */
    st_log_end end;         /* its file is for the caller to close, unless it is -1 */
} st_loaded;

/*
 * Fills the store and `redo`, whose folder is open. If a file is damaged or the tensors do not fit,
 * the fault names the file and nothing is modified. Unless it `may_create` one, the fault for a
 * folder that holds nothing is WIRE_MISSING.
 */
bool st_load(st_redo *redo, bool keeps_keys, bool may_create, st_loaded *loaded, wire_fault *fault);

typedef bool st_listed_fn(void *context, wire_span items, wire_fault *fault);

/* Visits the records of a manifest of today's format. A fault of its own does not name the file. */
bool st_manifest_each(const st_folder *folder, st_listed_fn *visit, void *context,
                      wire_fault *fault);

#endif
