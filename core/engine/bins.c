#include "engine/bins.h"

#include "engine/stage.h"
#include "engine/values.h"
#include "plan/copy.h"

#include <string.h>

static void carve_for_hashing(sc_bins *bins, const sc_strategy *strategy, sc_arena *scratch,
                              unsigned slots)
{
    const sc_problem *problem = &strategy->problem;
    bool moves_values = strategy->tuning.binned.moves_values;
    int64_t dealt = sc_max(moves_values ? sc_row_bytes(problem) : 0, sizeof(uint32_t));
    bins->chunk_counts = sc_arena_slots(scratch, slots, bins->count + 1, sizeof(uint32_t));
    bins->chunk_keys = sc_arena_slots(scratch, slots, bins->chunk, sizeof(uint32_t));
    bins->chunk_bins = sc_arena_slots(scratch, slots, bins->chunk, sizeof(uint16_t));
    bins->chunk_places = sc_arena_slots(scratch, slots, bins->chunk, sizeof(uint16_t));
    bins->chunk_dealt = sc_arena_slots(scratch, slots, bins->chunk, dealt);
    if (moves_values)
        bins->values = sc_arena_take(scratch, problem->count, sc_row_bytes(problem));
}

sc_bins sc_bins_carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    int bits = strategy->tuning.binned.bits;
    sc_bins bins = {.count = bits ? INT64_C(1) << bits : strategy->cores,
                    .chunk = strategy->tuning.binned.chunk};
    bins.chunks = sc_ceil_div(problem->count, bins.chunk);

    sc_arena *kept = &space->kept, *scratch = &space->scratch;
    bins.summary = sc_arena_take(kept, 1, sizeof *bins.summary);
    bins.shares =
        sc_arena_take(kept, sc_most_shares(bins.count, strategy->cores), sizeof(sc_share));
    bins.weights = sc_arena_take(kept, bins.count, sizeof *bins.weights);
    bins.starts = sc_arena_take(kept, bins.chunks, (bins.count + 1) * sizeof *bins.starts);
    bins.keys = sc_arena_take(kept, problem->count, sizeof *bins.keys);
    bins.in_order = sc_arena_take(kept, bins.chunks, sizeof *bins.in_order);
    if (!strategy->tuning.binned.moves_values)
        bins.order = sc_arena_take(kept, problem->count, sizeof *bins.order);
    else if (space->cached)
        bins.places = sc_arena_take(kept, problem->count, sizeof *bins.places);

    if (bits)
        carve_for_hashing(&bins, strategy, scratch, (unsigned)sc_min(space->cores, bins.chunks));
    if (problem->stateful && bits)
        bins.stages = sc_arena_slots(scratch, sc_min(space->cores, bins.count), 1,
                                     sc_stage_size(problem, sc_bin_capacity(strategy)));
    else if (problem->stateful)
        bins.stages =
            sc_arena_slots(scratch, 1, 1, sc_range_stage_at(problem, bins.count, problem->span));
    return bins;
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
static void count_by_bin(const chunk_work *work, sc_range range, sc_upcoming next)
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
        if (!sc_resolve(call, (sc_range){first + block.first, block.count}, keys))
            return false;
        work->ascending &=
            call->kernels->bins_of(bin_of, keys, bins->summary->cut.map, block.count) &&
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
static void store_chunk(const sc_bins *bins, sc_range positions, void *to, const void *from,
                        int64_t size)
{
    const sc_call *call = bins->call;
    sc_store_for_later(call, (char *)to + positions.first * size, from, positions.count * size,
                       call->problem->count * (int64_t)sizeof *bins->keys);
}

/* Moves some rows of a chunk, from the `first`-th, to their places in `dealt`. */
static void deal(const sc_bins *bins, const chunk_work *work, sc_dtype dtype, sc_values rows,
                 int64_t first)
{
    for (sc_range rest = {0, rows.positions.count}; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        uint32_t places[SC_BLOCK];
        char *values = rows.first + block.first * rows.step;
        sc_widen_places(places, work->places + first + block.first, block.count);
        bins->call->kernels->of[dtype].reduce[SC_REDUCE_NONE].rows(
            &(sc_batch){.cells = work->dealt,
                        .cell_step = rows.step,
                        .values = values,
                        .value_step = rows.step,
                        .keys = places,
                        .count = block.count,
                        .size = rows.step,
                        .next_keys = places,
                        .next_values = sc_ahead(values, SC_READ_AHEAD)});
    }
}

static void store_keys(const sc_bins *bins, const chunk_work *work)
{
    deal(bins, work, SC_UINT32,
         (sc_values){
             .positions = work->positions, .first = (char *)work->keys, .step = sizeof *work->keys},
         0);
    store_chunk(bins, work->positions, bins->keys, work->dealt, sizeof *bins->keys);
}

static void store_order(const sc_bins *bins, const chunk_work *work)
{
    const uint16_t *places = work->places;
    uint16_t *order = work->dealt;
    for (int64_t i = 0, count = work->positions.count; i < count; i++)
        order[places[i]] = (uint16_t)i;
    store_chunk(bins, work->positions, bins->order, order, sizeof *order);
}

static void store_values(const sc_bins *bins, const chunk_work *work)
{
    const sc_call *call = bins->call;
    for (sc_range rest = work->positions; rest.count > 0;) {
        sc_buffer buffer;
        sc_values values =
            sc_take_values(call, &rest, (sc_range){0, call->problem->length}, &buffer);
        sc_load_values(call, &values);
        deal(bins, work, call->problem->dtype, values,
             values.positions.first - work->positions.first);
    }
    store_chunk(bins, work->positions, bins->values, work->dealt, sc_row_bytes(call->problem));
}

static bool fill_by_hash(const sc_bins *bins, int64_t chunk, unsigned slot)
{
    chunk_work work = work_on(bins, chunk, slot);
    if (!survey(bins, &work))
        return false;
    bins->in_order[chunk] = work.ascending;
    if (work.ascending) {
        find_runs(bins, &work);
        store_chunk(bins, work.positions, bins->keys, work.keys, sizeof *bins->keys);
        return true;
    }
    place_by_counts(bins, &work);
    store_keys(bins, &work);
    (bins->order ? store_order : store_values)(bins, &work);
    if (bins->places)
        store_chunk(bins, work.positions, bins->places, work.places, sizeof *bins->places);
    return true;
}

/* With so few bins, a pass over the keys for each one costs less than counting them. */
static bool fill_by_range(const sc_bins *bins, int64_t chunk)
{
    sc_range positions = positions_of(bins, chunk);
    uint32_t keys[SC_RANGE_CHUNK], sifted[2 * SC_RANGE_CHUNK];
    uint16_t order[2 * SC_RANGE_CHUNK];
    if (!sc_resolve(bins->call, positions, keys))
        return false;

    const uint32_t *pivots = bins->summary->cut.pivots;
    uint32_t *starts = bins->starts + chunk * (bins->count + 1), done = 0;
    bool in_order = false;
    for (int64_t bin = 0; bin < bins->count; bin++) {
        starts[bin] = done;
        if (done < positions.count)
            done += (uint32_t)bins->call->kernels->sift(
                sifted + done, order + done, keys, positions.count, pivots[bin], pivots[bin + 1]);
        in_order |= done - starts[bin] == positions.count;
    }
    starts[bins->count] = done;
    while (done < positions.count)
        sifted[done++] = SC_SKIP;

    bins->in_order[chunk] = in_order;
    store_chunk(bins, positions, bins->keys, sifted, sizeof *sifted);
    if (!in_order)
        store_chunk(bins, positions, bins->order, order, sizeof *order);
    return true;
}

static void fill_part(void *argument, size_t task, unsigned slot)
{
    const sc_bins *bins = argument;
    sc_call *call = bins->call;
    bool hashed = call->strategy->tuning.binned.bits > 0;
    for (sc_range rest = sc_part(bins->chunks, bins->tasks, (int64_t)task);
         rest.count > 0 && !call->refused;) {
        int64_t chunk = sc_take(&rest, 1).first;
        if (!(hashed ? fill_by_hash(bins, chunk, slot) : fill_by_range(bins, chunk)))
            call->refused = true;
    }
    call->kernels->fence();
}

static void share_out(const sc_bins *bins)
{
    memset(bins->weights, 0, bins->count * sizeof *bins->weights);
    for (int64_t chunk = 0; chunk < bins->chunks; chunk++)
        for (int64_t bin = 0; bin < bins->count; bin++)
            bins->weights[bin] += sc_bin_run(bins, bin, chunk).count;
    const sc_problem *problem = bins->call->problem;
    bins->summary->share_count =
        sc_share_out(bins->call->strategy, bins->weights, bins->count,
                     problem->stateful ? 1 : sc_most_pieces(problem), bins->shares);
}

void sc_bins_fill(sc_bins *bins)
{
    bins->summary->cut = sc_choose_cut(bins->call);
    bins->tasks = sc_tasks_for(bins->call->compute, bins->call->strategy->traffic, bins->chunks);
    sc_run_tasks(bins->call, bins->tasks, fill_part, bins);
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
