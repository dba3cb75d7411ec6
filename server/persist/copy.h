/*
 * What only a follower's folder has: its id, and the subfolder in which a copy is gathered.
 *
 * A copy is a data folder of its own, with a leader's manifest, the files that this points to, and
 * the log from there on in one segment. It replaces what the folder has only once it has been
 * loaded. One rename decides that, and the next start finishes the moves if a crash comes between.
 */
#ifndef SERVER_PERSIST_COPY_H
#define SERVER_PERSIST_COPY_H

#include "server/persist/folder.h"

#include <limits.h>

/* Gives 0 for a folder that has no id. */
bool st_follower_id_read(const st_folder *folder, uint64_t *id, wire_fault *fault);
bool st_follower_id_create(const st_folder *folder, uint64_t *id, wire_fault *fault);

/* For a leader that was promoted under this folder's id, which would then lead too. */
bool st_fail_twin(wire_fault *fault);

/* It is not to be moved. */
typedef struct st_copy {
    st_folder folder;
    char path[PATH_MAX];
} st_copy;

/* Starts an empty one. End it with st_copy_remove also on failure. */
bool st_copy_begin(st_copy *copy, const st_folder *folder, wire_fault *fault);

/* Flushes a copy that has been loaded, and puts its files in the place of the folder's. */
bool st_copy_adopt(const st_copy *copy, const st_folder *folder, wire_fault *fault);

/* Closes it, and removes what is left of it. */
void st_copy_remove(st_copy *copy, const st_folder *folder);

/* Before a folder is read: finishes the adoption of a copy, if one was under way. */
bool st_copy_recover(const st_folder *folder, wire_fault *fault);

#endif
