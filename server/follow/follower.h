/*
 * A follower's thread. It asks the leader for the records from its position on, applies each as a
 * command, and asks again. If it has no copy, or the log that it needs has gone, it copies first.
 * After a fault it serves what it has, says why, and keeps trying.
 *
 * It gives its tensors up only for a copy that has passed through their state (persist/lineage.h).
 */
#ifndef SERVER_FOLLOW_FOLLOWER_H
#define SERVER_FOLLOW_FOLLOWER_H

#include "server/commands/state.h"
#include "server/common/options.h"

typedef struct follower follower;

/* All is borrowed. Without `options->follow` there is no leader, and it only awaits promotion. */
typedef struct follower_setup {
    const server_options *options;
    const logger *log;
    st_state *state;
    st_snapshots *snapshots;

    /* Keeps requests off the store while it calls st_snapshots_load_copy. */
    bool (*load)(void *context, const st_copy *copy, wire_fault *fault);
    void *context;
} follower_setup;

/* Checks the flags about followers and standbys. Call it before any other thread starts. */
bool follower_check_options(const server_options *options, wire_fault *fault);

/* NULL on failure. */
follower *follower_create(const follower_setup *setup, wire_fault *fault);
bool follower_start(follower *self, wire_fault *fault);

/* Both accept NULL. It may be asked for its status and for promotion until it is destroyed. */
void follower_stop(follower *self);
void follower_destroy(follower *self);

typedef struct follower_status {
    uint64_t lag_bytes; /* behind the leader, when that was last heard */
    double lag_seconds; /* since it was last known to have caught up */
    wire_fault fault;   /* that keeps it from following, if any */
} follower_status;

/* Any thread may call these two. */
follower_status follower_status_of(follower *self);

/* Completes a result that has begun, once the daemon is a leader. */
void follower_promote(follower *self, st_result *result);

#endif
