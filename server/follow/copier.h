/*
 * Gathers a copy of the leader's data folder (persist/copy.h). It is made from the leader's last
 * checkpoint and the log since, so the leader only has to read files, and no writer notices.
 */
#ifndef SERVER_FOLLOW_COPIER_H
#define SERVER_FOLLOW_COPIER_H

#include "server/follow/leader.h"

/* What a follower has now. All zero if that is nothing that could be lost. */
typedef struct copier_base {
    uint64_t history, position;
} copier_base;

/* Fills an empty folder. It refuses tensors past `memory`, and a copy that lacks the base. */
bool copier_run(leader *from, const st_folder *to, copier_base base, uint64_t memory,
                wire_fault *fault);

#endif
