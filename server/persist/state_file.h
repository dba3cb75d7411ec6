/*
 * A checkpoint's state file: what a restart needs beyond the tensors. It is one record, with the
 * identity, the st_checkpoint and the receipts.
 *
 * It is named after its manifest's checksum. So it is written first and takes effect with the
 * manifest's rename, and is ignored once a release that knows nothing of it has written another.
 */
#ifndef SERVER_PERSIST_STATE_FILE_H
#define SERVER_PERSIST_STATE_FILE_H

#include "server/persist/folder.h"
#include "server/persist/receipts.h"

typedef struct st_state_file {
    st_identity identity;
    st_checkpoint checkpoint;
} st_state_file;

/* Writes and flushes it, with the receipts of the records before the checkpoint. */
bool st_state_file_write(const st_folder *folder, uint64_t manifest, const st_state_file *state,
                         st_receipts *receipts, wire_fault *fault);

/* `state` and `receipts`, the remaining items, point into `bytes`. False if it is damaged. */
bool st_state_file_parse(wire_span bytes, uint64_t manifest, st_state_file *state,
                         wire_span *receipts);

#endif
