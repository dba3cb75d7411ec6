/*
 * For replay.c on a follower: keeps tables fit for use while records change them. Recovery checks
 * each table once, at its end. Here a look-up may come after any record, so each must leave a
 * table's parts in agreement, and the map of a keyed one in step with its part `ids`.
 */
#ifndef SERVER_PERSIST_REMAP_H
#define SERVER_PERSIST_REMAP_H

#include "server/persist/step.h"

/* All zero is empty. */
typedef struct st_remap {
    wire_text tables; /* an array */
} st_remap;

/* Once the record's changes have been added: does all that can fail. Release it also on failure. */
bool st_remap_prepare(st_remap *self, const st_step *step);

/* Right before and right after the record's bytes are written. */
void st_remap_drop(const st_remap *self);
void st_remap_add(const st_remap *self);

void st_remap_release(st_remap *self);

#endif
