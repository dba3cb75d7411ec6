/* Which keys each bin owns, chosen from a sample of the index so that the bins have equal work. */
#ifndef ENGINE_CUT_H
#define ENGINE_CUT_H

#include "engine/mode.h"

typedef struct sc_cut {
    sc_bin_map map; /* if the bins are hashed */
    bool skewed;    /* a few keys get most updates, so the hashed bins take turns line by line */
    uint32_t pivots[SC_MOST_RANGES + 1]; /* if not: where each range starts, and then the span */
} sc_cut;

/* A bad index in the sample is left for the check pass to find. */
sc_cut sc_choose_cut(const sc_call *call);

/* The most keys that a hashed bin can own. */
static inline int64_t sc_bin_capacity(const sc_strategy *strategy)
{
    int spare = sc_bits_for(strategy->problem.span) - strategy->tuning.binned.bits;
    return INT64_C(1) << sc_max(spare, 0);
}

#endif
