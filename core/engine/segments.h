/*
 * A segment is the messages that go to one row, in the order of the index. The modes "sorted" and
 * "segments" differ only in how their check pass finds them. Neither lists a skipped message.
 */
#ifndef ENGINE_SEGMENTS_H
#define ENGINE_SEGMENTS_H

#include "engine/messages.h"
#include "engine/shares.h"

typedef struct sc_segments {
    int64_t *count;
    int64_t *keys;   /* ascending. NULL if segment s has key s, and only then may it be empty */
    int64_t *starts; /* in call->messages: each one's first, and the end of the last */
    uint32_t *high_sources; /* NULL, or the upper 32 bits of each source */

    /* Scratch: the segments are cut into groups of about equal work. */
    int64_t groups;
    int64_t *work;
    sc_share *shares;
} sc_segments;

/* Unless a cache is to keep them, `starts` and `keys` take no room but call->sort_spare. */
sc_segments sc_segments_carve(const sc_strategy *strategy, sc_space *space);

/* What the call's check pass has left. */
sc_segments sc_segments_of(const sc_call *call);

/* The segments of one group. */
sc_range sc_segments_in(const sc_segments *segments, int64_t group);

/* Fills `shares`, and counts them. */
int64_t sc_segments_share_out(const sc_call *call, const sc_segments *segments);

#endif
