/* Turns groups of updates, however skewed their sizes, into tasks that keep every core busy. */
#ifndef ENGINE_SHARES_H
#define ENGINE_SHARES_H

#include "engine/mode.h"

/* One task: a group's updates, on a range of each slice's elements. */
typedef struct sc_share {
    int64_t group;
    sc_range elements;
} sc_share;

int64_t sc_most_shares(int64_t groups, unsigned cores);

/*
 * Lists the heavy groups first, and cuts one that outweighs half a core's due across its slices.
 * The weights add up to no more than the problem's count. Returns the number of shares.
 */
int64_t sc_share_out(const sc_strategy *strategy, const int64_t *weights, int64_t groups,
                     sc_share *shares);

#endif
