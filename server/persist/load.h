/* Reads a folder back, trusting nothing that its checksums do not cover. */
#ifndef SERVER_PERSIST_LOAD_H
#define SERVER_PERSIST_LOAD_H

#include "server/persist/redo.h"

typedef struct st_loaded {
    double saved_at;        /* when the snapshot was written, in seconds of the Unix epoch */
    uint64_t saved_changes; /* the store's count of changes, before the log was replayed */
    uint64_t end;           /* the position at which the log goes on */
    st_segment last;        /* for the caller to close; its file is -1 if there was no log */
} st_loaded;

/*
 * Fills the store, and the receipts of `redo`. Sets its identity too, if the folder has one. If a
 * file is damaged or the tensors do not fit, the fault names the file and nothing is modified.
 */
bool st_folder_load(st_folder *folder, st_redo *redo, st_loaded *loaded, wire_fault *fault);

#endif
