/*
 * The leader, as a follower's thread sees it. A second thread, the reporter, repeats the last
 * report while the first is busy, so that the leader goes on keeping the log for it. With
 * --follow-as it also flushes and confirms each batch of records, while the first applies the next.
 */
#ifndef SERVER_FOLLOW_LEADER_H
#define SERVER_FOLLOW_LEADER_H

#include "server/follow/fetch.h"
#include "server/persist/followers.h"
#include "server/persist/wal.h"

typedef struct leader leader;

/* All are borrowed. It fails as fetch.h does. NULL on failure. */
leader *leader_open(const server_options *options, uint64_t follower_id, st_memory *memory,
                    const atomic_bool *interrupted, wire_fault *fault);

/* Accepts NULL. */
void leader_close(leader *self);

/* Gives it the log that a report is about, or with NULL waits until it has let go of that. */
void leader_set_log(leader *self, st_wal *wal);

/* Where a follower, or its unfinished copy, stands. */
typedef struct leader_cursor {
    st_follower_phase phase;
    uint64_t history, position;
    uint64_t end; /* set as soon as the leader has said how far it can give the log */

    /* Takes the record at `position`, which then moves on. With NULL none are asked for. */
    bool (*take)(struct leader_cursor *cursor, wire_span record, wire_span items,
                 wire_fault *fault);
} leader_cursor;

/* Reports the cursor, and takes the records of one reply, which may be none. */
bool leader_read(leader *self, leader_cursor *cursor, wire_fault *fault);

/* Stops repeating the last report. */
void leader_fall_silent(leader *self);

/* Writes one of the leader's files to the same path in `folder`. A failure leaves none there. */
bool leader_download(leader *self, const char *path, const st_folder *folder, bool flushes,
                     fetch_head *head, wire_fault *fault);

#endif
