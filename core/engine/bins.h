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

/* What depends on the index's contents. */
typedef struct sc_bins_summary {
    sc_cut cut;
    int64_t share_count;
} sc_bins_summary;

/* The binned index. A run is the positions of one chunk that fall in one bin. */
typedef struct sc_bins {
    sc_call *call;
    int64_t count;  /* of bins */
    int64_t chunk;  /* positions in each chunk but the last */
    int64_t chunks; /* how many there are */
    int64_t tasks;  /* of the check pass */

    /* Kept, for each bin. */
    sc_bins_summary *summary;
    int64_t *weights; /* how many updates it has */
    sc_share *shares; /* the tasks that apply them */

    /* Kept, for each chunk. */
    uint32_t *starts; /* where each of its runs starts, and where the last ends */
    bool *in_order;   /* it came sorted by bin, so `order`, `places` and `values` leave it out */

    /*
     * For each position. Sorting a chunk moves its keys. Short rows of values move with them; for
     * longer ones, `order` says where they lie. Only `values` is not kept, since it may change.
     */
    uint32_t *keys;   /* sorted; those that are SC_SKIP come last in their chunk */
    uint16_t *order;  /* where in its chunk each sorted key came from; NULL if the values move */
    char *values;     /* in the order of `keys`; NULL unless they move */
    uint16_t *places; /* the inverse of `order`, by which a later run moves its values */

    /* Scratch for each core: the arrays in which it sorts a chunk, and a bin's stage. */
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
    uint64_t overhead = sc_stage_size(problem, 0) + 4 * SC_CACHE_LINE; /* room to round each up */
    return sc_stage_size(problem, key) + bin * overhead;
}

static inline sc_range sc_bin_run(const sc_bins *bins, int64_t bin, int64_t chunk)
{
    const uint32_t *start = bins->starts + chunk * (bins->count + 1) + bin;
    return (sc_range){chunk * bins->chunk + start[0], start[1] - start[0]};
}

#endif
