#include "engine/bins.h"

#include "engine/resolve.h"
#include "engine/stage.h"

#include <string.h>

enum { SAMPLES = 256 };

sc_bins sc_bins_carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    bool by_cell = strategy->tuning.binned.by_cell;
    sc_bins bins = {.count = INT64_C(1) << strategy->tuning.binned.bits,
                    .chunk = strategy->tuning.binned.chunk};
    bins.chunks = sc_ceil_div(problem->count, bins.chunk);

    sc_arena *kept = &space->kept;
    bins.summary = sc_arena_take(kept, 1, sizeof *bins.summary);
    bins.shares =
        sc_arena_take(kept, sc_most_shares(bins.count, strategy->cores), sizeof(sc_share));
    bins.weights = sc_arena_take(kept, bins.count, sizeof *bins.weights);
    bins.starts = sc_arena_take(kept, bins.chunks, (bins.count + 1) * sizeof *bins.starts);
    bins.keys = sc_arena_take(kept, problem->count, sizeof *bins.keys);
    bins.in_order = sc_arena_take(kept, bins.chunks, sizeof *bins.in_order);
    *(by_cell ? &bins.places : &bins.order) = sc_arena_take(kept, problem->count, sizeof(uint16_t));

    sc_arena *scratch = &space->scratch;
    unsigned slots = (unsigned)sc_min(space->cores, bins.chunks);
    bins.chunk_counts = sc_arena_slots(scratch, slots, bins.count + 1, sizeof(uint32_t));
    bins.chunk_keys = sc_arena_slots(scratch, slots, bins.chunk, sizeof(uint32_t));
    bins.chunk_bins = sc_arena_slots(scratch, slots, bins.chunk, sizeof(uint16_t));
    bins.chunk_places = sc_arena_slots(scratch, slots, bins.chunk, sizeof(uint16_t));
    bins.chunk_dealt =
        sc_arena_slots(scratch, slots, bins.chunk, sc_max(problem->size, sizeof(uint32_t)));
    if (by_cell)
        bins.values = sc_arena_slots(scratch, problem->length, problem->count, problem->size);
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

/* A chunk on its way. Skipped positions have the bin past the last, and end up out of the way. */
typedef struct chunk_work {
    sc_range positions;
    uint32_t *starts, *counts, *keys;
    uint16_t *bin_of, *places;
    void *dealt;
    bool ascending; /* the bins never descend, as those of a sorted or clustered index */
} chunk_work;

static chunk_work work_on(const sc_bins *bins, int64_t chunk, unsigned slot)
{
    return (chunk_work){.positions = positions_of(bins, chunk),
                        .starts = bins->starts + chunk * (bins->count + 1),
                        .counts = sc_slot(bins->chunk_counts, slot),
                        .keys = sc_slot(bins->chunk_keys, slot),
                        .bin_of = sc_slot(bins->chunk_bins, slot),
                        .places = sc_slot(bins->chunk_places, slot),
                        .dealt = sc_slot(bins->chunk_dealt, slot),
                        .ascending = true};
}

/* Numbers each bin's positions from 0, while the index of the next ones is fetched. */
static void count_by_bin(const chunk_work *work, sc_range range, sc_index_run next)
{
    enum { GROUP = 8 }; /* read before the first store, as in the kernels */
    const uint16_t *bin_of = work->bin_of + range.first;
    uint16_t *places = work->places + range.first;
    uint32_t *counts = work->counts;
    int64_t i = 0;
    for (; i + GROUP <= range.count; i += GROUP) {
        sc_prefetch(sc_ahead(next.first, i * next.size), GROUP * next.size);
        size_t group[GROUP];
        for (int j = 0; j < GROUP; j++)
            group[j] = bin_of[i + j];
        uint16_t ranks[GROUP];
        for (int j = 0; j < GROUP; j++)
            ranks[j] = (uint16_t)counts[group[j]]++;
        memcpy(places + i, ranks, sizeof ranks);
    }
    for (; i < range.count; i++)
        places[i] = (uint16_t)counts[bin_of[i]]++;
}

/* Finds each position's key and bin, and counts the bins unless they ascend. */
static bool survey(const sc_bins *bins, chunk_work *work)
{
    const sc_call *call = bins->call;
    int64_t first = work->positions.first, counted = 0;
    memset(work->counts, 0, bins->chunk_counts.size);
    for (sc_range rest = {0, work->positions.count}; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        uint32_t *keys = work->keys + block.first;
        uint16_t *bin_of = work->bin_of + block.first;
        if (!sc_resolve_narrow(call, (sc_range){first + block.first, block.count}, keys))
            return false;
        work->ascending &= call->kernels->bins_of(bin_of, keys, bins->summary->map, block.count) &&
                           (block.first == 0 || bin_of[-1] <= bin_of[0]);
        if (work->ascending)
            continue;
        count_by_bin(work, (sc_range){counted, rest.first - counted},
                     sc_index_from(call, first + rest.first));
        counted = rest.first;
    }
    return true;
}

/* The second half of a counting sort. */
static void place_by_counts(const sc_bins *bins, const chunk_work *work)
{
    uint32_t *starts = work->starts;
    for (uint32_t bin = 0, total = 0; bin <= bins->count; bin++) {
        starts[bin] = total;
        total += work->counts[bin];
    }
    const uint16_t *bin_of = work->bin_of;
    uint16_t *places = work->places;
#pragma GCC unroll 8
    for (int64_t i = 0, count = work->positions.count; i < count; i++)
        places[i] += starts[bin_of[i]];
}

static void find_runs(const sc_bins *bins, const chunk_work *work)
{
    int64_t count = work->positions.count;
    for (int64_t bin = 0, low = 0; bin <= bins->count; bin++) {
        for (int64_t high = count; low < high && work->bin_of[low] < bin;) {
            int64_t middle = low + (high - low) / 2;
            if (work->bin_of[middle] < bin)
                low = middle + 1;
            else
                high = middle;
        }
        work->starts[bin] = (uint32_t)low;
    }
}

/* Stores a chunk's share of an array that has `size` bytes for each position. */
static void store_chunk(const sc_bins *bins, const chunk_work *work, void *to, const void *from,
                        size_t size)
{
    sc_store_for_later(bins->call, (char *)to + work->positions.first * size, from,
                       work->positions.count * size);
}

static void store_keys(const sc_bins *bins, const chunk_work *work, uint32_t unit)
{
    sc_bin_map map = bins->summary->map;
    uint32_t *keys = work->keys;
    int64_t count = work->positions.count;
    if (bins->call->problem->stateful)
        for (int64_t i = 0; i < count; i++)
            keys[i] = sc_place_in_bin(map, keys[i]);
    else if (unit > 1)
        for (int64_t i = 0; i < count; i++)
            keys[i] *= unit;
    if (!work->ascending)
        bins->call->kernels->of[SC_INT32].deal(work->dealt, keys, work->places, count);
    store_chunk(bins, work, bins->keys, work->ascending ? keys : work->dealt, sizeof *keys);
}

static void store_order(const sc_bins *bins, const chunk_work *work)
{
    const uint16_t *places = work->places;
    uint16_t *order = work->dealt;
    for (int64_t i = 0, count = work->positions.count; i < count; i++)
        order[places[i]] = (uint16_t)i;
    store_chunk(bins, work, bins->order, order, sizeof *order);
}

static void store_values(const sc_bins *bins, const chunk_work *work)
{
    const sc_call *call = bins->call;
    const sc_problem *problem = call->problem;
    for (unsigned element = 0; element < problem->length; element++) {
        const char *column =
            call->values + sc_nest_offset(&problem->form.slice, SC_VALUES, element) * problem->size;
        for (sc_range rest = work->positions, taken; rest.count > 0;) {
            sc_block buffer;
            const void *values = sc_take_values(call, column, &rest, &taken, &buffer);
            const uint16_t *places = work->places + (taken.first - work->positions.first);
            sc_element_kernels(call)->deal(work->dealt, values, places, taken.count);
        }
        store_chunk(bins, work, sc_slot(bins->values, element), work->dealt, problem->size);
    }
}

static void fill_chunk(void *argument, size_t chunk, unsigned slot)
{
    const sc_bins *bins = argument;
    sc_call *call = bins->call;
    chunk_work work = work_on(bins, (int64_t)chunk, slot);
    if (call->refused || !survey(bins, &work)) {
        call->refused = true;
        return;
    }
    bins->in_order[chunk] = work.ascending && bins->places &&
                            (call->problem->length > 1 || sc_values_are_adjacent(call->problem));
    (work.ascending ? find_runs : place_by_counts)(bins, &work);
    if (work.ascending && !bins->in_order[chunk])
        for (int64_t i = 0; i < work.positions.count; i++)
            work.places[i] = (uint16_t)i;

    bool deals_values = bins->places && !bins->in_order[chunk];
    store_keys(bins, &work, deals_values ? (uint32_t)call->problem->unit : 1);
    if (bins->order) {
        store_order(bins, &work);
    } else if (deals_values) {
        store_values(bins, &work);
        if (call->compute->cache)
            store_chunk(bins, &work, bins->places, work.places, sizeof *bins->places);
    }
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

static void refill_chunk(void *argument, size_t chunk, unsigned slot)
{
    const sc_bins *bins = argument;
    if (bins->in_order[chunk])
        return;
    chunk_work work = work_on(bins, (int64_t)chunk, slot);
    work.places = bins->places + work.positions.first;
    store_values(bins, &work);
    bins->call->kernels->fence();
}

void sc_bins_refill(sc_bins *bins)
{
    sc_run_tasks(bins->call, bins->chunks, refill_chunk, bins);
}
