/* Turns groups of updates, however skewed their sizes, into tasks that keep every core busy. */
#ifndef ENGINE_SHARES_H
#define ENGINE_SHARES_H

#include "engine/mode.h"

/* One task: a group's updates, on a range of each row's cells. */
typedef struct sc_share {
    int64_t group;
    sc_range cells;
} sc_share;

int64_t sc_most_shares(int64_t groups, unsigned cores);

/*
 * Lists the heavy groups first, and returns the number of shares. A group that would hold the call
 * up is cut across its rows, into at most `most_pieces`.
 */
int64_t sc_share_out(const sc_strategy *strategy, const int64_t *weights, int64_t groups,
                     int64_t most_pieces, sc_share *shares);

#endif
