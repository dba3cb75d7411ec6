/*
 * The check pass of the binned mode. The positions are cut into chunks that fit the cache, and
 * each chunk is put in order of bin, stably, on its own. A bin's updates are then its run of each
 * chunk in turn: still in the index's order, after one pass and with no counts shared.
 */
#ifndef ENGINE_BINS_H
#define ENGINE_BINS_H

#include "engine/shares.h"

/* What depends on the index's contents. */
typedef struct sc_bins_summary {
    sc_bin_map map;
    int64_t share_count;
} sc_bins_summary;

typedef struct sc_bins {
    sc_call *call;
    int64_t count, chunk, chunks;

    /* Kept. */
    sc_bins_summary *summary;
    sc_share *shares; /* a group is a bin */
    int64_t *weights; /* how many updates each bin has */
    uint32_t *starts; /* for each chunk, where each bin's run starts and the last one's ends */
    uint32_t *keys;   /* beside binned values, in elements; if stateful, in the bin's stage */
    bool *in_order;   /* for each chunk: it came so, and its values are read where they are */
    uint16_t *order;  /* by slice: where in its chunk each key came from */
    uint16_t *places; /* by cell, the reverse: where in its chunk each value goes */

    /* Scratch. */
    sc_slots values; /* by cell: for each element of a slice, a column in the order of `keys` */
    sc_slots chunk_counts, chunk_keys, chunk_bins, chunk_places, chunk_dealt, stages;
} sc_bins;

sc_bins sc_bins_carve(const sc_strategy *strategy, sc_space *space);

/* Fills `values` and what is kept (`places` only in a cache), or sets call->refused. */
void sc_bins_fill(sc_bins *bins);

/* Fills `values` alone, by the places that an earlier run kept. */
void sc_bins_refill(sc_bins *bins);

/* The most keys that a bin can own. */
static inline int64_t sc_bin_capacity(const sc_strategy *strategy)
{
    int spare = sc_bits_for(strategy->problem.span) - strategy->tuning.binned.bits;
    return INT64_C(1) << sc_max(spare, 0);
}

static inline sc_range sc_bin_run(const sc_bins *bins, int64_t bin, int64_t chunk)
{
    const uint32_t *start = bins->starts + chunk * (bins->count + 1) + bin;
    return (sc_range){chunk * bins->chunk + start[0], start[1] - start[0]};
}

#endif
