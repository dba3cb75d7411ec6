/* The check pass of the row operators: from their indices, offsets and weights to segments. */
#ifndef ROWS_GROUPING_H
#define ROWS_GROUPING_H

#include "plan/writes.h"
#include "rows/messages.h"

/* Messages in the order of their segments, as an sc_fold lists them. None is skipped. */
typedef struct sc_grouping {
    int64_t count; /* of segments */
    const uint32_t
        *rows; /* ascending; NULL if segment s has row s, and only then may it be empty */
    const uint32_t *starts, *sources;
    const char *weights; /* NULL, or side by side in the accumulator's dtype */
} sc_grouping;

void sc_grouping_measure(const sc_messages *messages, sc_arena *kept, sc_arena *scratch);

/* Checks every index and offset, unless the cache is valid. It writes to no tensor. */
sc_status sc_group(const sc_compute *compute, const sc_messages *messages, sc_grouping *grouping,
                   sc_error *error);

/*
 * The same checks, for messages with an index and a run without a cache. It leaves them unsorted:
 * `count` is theirs, each has an entry in `rows`, either index may be SC_SKIP, and `starts` is
 * NULL.
 */
sc_status sc_list_messages(const sc_compute *compute, const sc_messages *messages,
                           sc_grouping *list, sc_error *error);

/* One of `parts` ranges of segments, with about equal work. */
sc_range sc_grouping_part(const sc_grouping *grouping, int64_t parts, int64_t part);

/* Tells a watcher of `layout`, if there is one, of every row along `axis` that has a segment. */
void sc_grouping_announce(const sc_grouping *grouping, const sc_compute *compute,
                          const sc_layout *layout, int axis);

#endif
