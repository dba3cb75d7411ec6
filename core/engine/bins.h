/*
 * The check pass of the binned mode. The positions are cut into chunks that fit the cache, and
 * each chunk is put in order of bin, stably, on its own. A bin's updates are then its run of each
 * chunk in turn: still in the index's order, after one pass and with no counts shared.
 */
#ifndef ENGINE_BINS_H
#define ENGINE_BINS_H

#include "engine/cut.h"
#include "engine/shares.h"
#include "engine/stage.h"

/* The most positions in a chunk, where the bins are ranges of keys. */
enum { SC_RANGE_CHUNK = 4096 };

/* What depends on the index's contents. */
typedef struct sc_bins_summary {
    sc_cut cut;
    int64_t share_count;
} sc_bins_summary;

typedef struct sc_bins {
    sc_call *call;
    int64_t count, chunk, chunks, tasks;

    /* Kept. */
    sc_bins_summary *summary;
    sc_share *shares; /* a group is a bin */
    int64_t *weights; /* how many updates each bin has */
    uint32_t *starts; /* for each chunk, where each bin's run starts and the last one's ends */
    uint32_t *keys;   /* in each chunk, those that are SC_SKIP come last */
    bool *in_order;   /* for each chunk: it came so, and the next three have nothing for it */
    uint16_t *order;  /* unless the values are moved: where in its chunk each key came from */
    uint16_t *places; /* if they are, for later runs: where in its chunk each row of them goes */

    /* Scratch. */
    char *values; /* if they are moved: in the order of `keys` */
    sc_slots chunk_counts, chunk_keys, chunk_bins, chunk_places, chunk_dealt, stages;
} sc_bins;

sc_bins sc_bins_carve(const sc_strategy *strategy, sc_space *space);

/* Fills `values` and what is kept, or sets call->refused. */
void sc_bins_fill(sc_bins *bins);

/* Fills `values` alone, by the places that an earlier run kept. */
void sc_bins_refill(sc_bins *bins);

/* Ranges have their stages one after another: this is where that of `bin`, from `key`, starts. */
static inline uint64_t sc_range_stage_at(const sc_problem *problem, int64_t bin, int64_t key)
{
    return sc_stage_size(problem, key) + bin * 4 * SC_CACHE_LINE; /* room to round each up */
}

static inline sc_range sc_bin_run(const sc_bins *bins, int64_t bin, int64_t chunk)
{
    const uint32_t *start = bins->starts + chunk * (bins->count + 1) + bin;
    return (sc_range){chunk * bins->chunk + start[0], start[1] - start[0]};
}

#endif
