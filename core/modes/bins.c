#include "modes/bins.h"

#include "base/dtype.h"
#include "modes/resolve.h"
#include "modes/stage.h"

#include <string.h>

enum { SAMPLES = 256 };

sc_bins sc_bins_carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    sc_bins bins = {.count = INT64_C(1) << strategy->tuning.binned.bits,
                    .chunk = strategy->tuning.binned.chunk};
    bins.chunks = sc_ceil_div(problem->count, bins.chunk);

    sc_arena *kept = &space->kept;
    bins.summary = sc_arena_take(kept, 1, sizeof *bins.summary);
    bins.shares =
        sc_arena_take(kept, sc_most_shares(bins.count, strategy->cores), sizeof(sc_share));
    bins.starts = sc_arena_take(kept, bins.chunks, (bins.count + 1) * sizeof *bins.starts);
    bins.keys = sc_arena_take(kept, problem->count, sizeof *bins.keys);
    bins.in_order = sc_arena_take(kept, bins.chunks, sizeof *bins.in_order);
    bins.order = sc_arena_take(kept, problem->count, sizeof *bins.order);

    sc_arena *scratch = &space->scratch;
    unsigned slots = (unsigned)sc_min(space->cores, bins.chunks);
    bins.weights = sc_arena_take(scratch, bins.count, sizeof *bins.weights);
    bins.chunk_keys = sc_arena_slots(scratch, slots, bins.chunk, sizeof(uint32_t));
    bins.chunk_bins = sc_arena_slots(scratch, slots, bins.chunk, sizeof(uint16_t));
    bins.chunk_order = sc_arena_slots(scratch, slots, bins.chunk, sizeof(uint16_t));
    if (problem->length == 1) {
        bins.values = sc_arena_take(scratch, problem->count, problem->size);
        bins.chunk_values = sc_arena_slots(scratch, slots, bins.chunk, problem->size);
    }
    if (problem->stateful)
        bins.stages = sc_arena_slots(scratch, sc_min(space->cores, bins.count),
                                     sc_bin_capacity(strategy), sc_stage_cell_size(problem));
    return bins;
}

/* Whether, in a sample of the index, one bin has more than a small part of a core's due. */
static bool looks_skewed(const sc_bins *bins, sc_bin_map map)
{
    const sc_call *call = bins->call;
    int64_t samples = sc_min(SAMPLES, call->problem->count);
    memset(bins->weights, 0, bins->count * sizeof *bins->weights);
    for (int64_t i = 0; i < samples; i++) {
        sc_range one = {sc_part(call->problem->count, samples, i).first, 1};
        int64_t key;
        if (!sc_resolve(call, one, &key))
            return false;
        if (key >= 0 && ++bins->weights[sc_bin_of(map, key)] > samples / 4 / call->strategy->cores)
            return true;
    }
    return false;
}

/* One range of keys a bin is kindest to the caches; under skew, bins take turns line by line. */
static sc_bin_map choose_map(const sc_bins *bins)
{
    const sc_strategy *strategy = bins->call->strategy;
    const sc_problem *problem = &strategy->problem;
    sc_bin_map map = {sc_bits_for(sc_bin_capacity(strategy)), strategy->tuning.binned.bits};
    int line_bits = sc_bits_for(sc_ceil_div(SC_CACHE_LINE, problem->unit * problem->size));
    if (strategy->cores > 1 && looks_skewed(bins, map))
        map.granule_bits = (int)sc_min(map.granule_bits, line_bits);
    return map;
}

static sc_range positions_of(const sc_bins *bins, int64_t chunk)
{
    int64_t first = chunk * bins->chunk;
    return (sc_range){first, sc_min(bins->chunk, bins->call->problem->count - first)};
}

static int64_t kept_in(const sc_bins *bins, int64_t chunk)
{
    return bins->starts[chunk * (bins->count + 1) + bins->count];
}

static void store(const sc_bins *bins, void *to, const void *from, size_t size)
{
    const sc_call *call = bins->call;
    if (call->problem->count > call->machine->shared_cache / 16)
        call->kernels->stream(to, from, size, from);
    else
        memcpy(to, from, size);
}

/* to[i] = from[order[i]] */
static void store_reordered(const sc_bins *bins, sc_dtype dtype, char *to, const void *from,
                            const uint16_t *order, int64_t count)
{
    int64_t size = sc_dtypes[dtype].size;
    for (sc_range rest = {0, count}; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        sc_block buffer;
        bins->call->kernels->of[dtype].reorder(buffer.bytes, from, order + block.first,
                                               block.count);
        store(bins, to + block.first * size, buffer.bytes, block.count * size);
    }
}

static void store_values(const sc_bins *bins, int64_t chunk, const uint16_t *order, unsigned slot)
{
    const sc_problem *problem = bins->call->problem;
    sc_range positions = positions_of(bins, chunk);
    if (bins->in_order[chunk])
        return;
    /* The copy is read in order, at full speed, and leaves the values in cache. */
    void *values = sc_slot(bins->chunk_values, slot);
    sc_pack_values(bins->call, positions, values);
    store_reordered(bins, problem->dtype, bins->values + positions.first * problem->size, values,
                    order, kept_in(bins, chunk));
}

/*
 * A counting sort. Skipped positions have the bin past the last, and so end up out of the way.
 * Cloud hosts often forbid a load to overtake a store whose address is still unknown, so a group's
 * places are all worked out before any is written to. That halves the time.
 */
static void sort_by_bin(const uint16_t *bin_of, int64_t count, uint32_t *starts, int64_t bins,
                        uint16_t *order)
{
    enum { GROUP = 8 };
    uint32_t next[SC_MOST_BINS + 1];
    memset(next, 0, (bins + 1) * sizeof *next);
    for (int64_t i = 0; i < count; i++)
        next[bin_of[i]]++;
    for (uint32_t bin = 0, total = 0; bin <= bins; bin++) {
        starts[bin] = total;
        total += next[bin];
        next[bin] = starts[bin];
    }

    int64_t i = 0;
    for (; i + GROUP <= count; i += GROUP) {
        uint32_t places[GROUP];
        for (int j = 0; j < GROUP; j++)
            places[j] = next[bin_of[i + j]]++;
        for (int j = 0; j < GROUP; j++)
            order[places[j]] = (uint16_t)(i + j);
    }
    for (; i < count; i++)
        order[next[bin_of[i]]++] = (uint16_t)i;
}

/* The same for bins that never descend, as those of a sorted or clustered index. */
static void find_runs(const uint16_t *bin_of, int64_t count, uint32_t *starts, int64_t bins,
                      uint16_t *order)
{
    for (int64_t bin = 0, low = 0; bin <= bins; bin++) {
        for (int64_t high = count; low < high && bin_of[low] < bin;) {
            int64_t middle = low + (high - low) / 2;
            if (bin_of[middle] < bin)
                low = middle + 1;
            else
                high = middle;
        }
        starts[bin] = (uint32_t)low;
    }
    for (int64_t i = 0; i < count; i++)
        order[i] = (uint16_t)i;
}

static void fill_chunk(void *argument, size_t task, unsigned slot)
{
    const sc_bins *bins = argument;
    sc_call *call = bins->call;
    int64_t chunk = (int64_t)task;
    sc_range positions = positions_of(bins, chunk);
    uint32_t *keys = sc_slot(bins->chunk_keys, slot);
    uint16_t *bin_of = sc_slot(bins->chunk_bins, slot), *order = sc_slot(bins->chunk_order, slot);
    if (call->refused || !sc_resolve_narrow(call, positions, keys)) {
        call->refused = true;
        return;
    }

    sc_bin_map map = bins->summary->map;
    bool ascending = call->kernels->bins_of(bin_of, keys, map, positions.count);
    (ascending ? find_runs : sort_by_bin)(
        bin_of, positions.count, bins->starts + chunk * (bins->count + 1), bins->count, order);
    bins->in_order[chunk] = ascending && sc_values_are_adjacent(call->problem);
    if (call->problem->stateful)
        for (int64_t i = 0; i < positions.count; i++)
            keys[i] = sc_place_in_bin(map, keys[i]);

    if (ascending)
        store(bins, bins->keys + positions.first, keys, positions.count * sizeof *keys);
    else
        store_reordered(bins, SC_INT32, (char *)(bins->keys + positions.first), keys, order,
                        kept_in(bins, chunk));
    if (bins->values)
        store_values(bins, chunk, order, slot);
    if (!bins->values || call->compute->cache)
        store(bins, bins->order + positions.first, order, positions.count * sizeof *order);
    call->kernels->fence();
}

static void share_out(const sc_bins *bins)
{
    memset(bins->weights, 0, bins->count * sizeof *bins->weights);
    for (int64_t chunk = 0; chunk < bins->chunks; chunk++)
        for (int64_t bin = 0; bin < bins->count; bin++)
            bins->weights[bin] += sc_bin_run(bins, bin, chunk).count;
    bins->summary->share_count =
        sc_share_out(bins->call->strategy, bins->weights, bins->count, bins->shares);
}

void sc_bins_fill(sc_bins *bins)
{
    bins->summary->map = choose_map(bins);
    sc_run_tasks(bins->call, bins->chunks, fill_chunk, bins);
    if (!bins->call->refused)
        share_out(bins);
}

static void refill_chunk(void *argument, size_t task, unsigned slot)
{
    const sc_bins *bins = argument;
    store_values(bins, (int64_t)task, bins->order + task * bins->chunk, slot);
    bins->call->kernels->fence();
}

void sc_bins_refill(sc_bins *bins)
{
    sc_run_tasks(bins->call, bins->chunks, refill_chunk, bins);
}
