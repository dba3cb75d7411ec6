/*
 * "binned": each bin owns some keys, and each task takes one bin. A few cores get a range of keys
 * each. Many cores, or dense updates of a target beyond the cache, get many bins that a hash fills,
 * each with so few keys that its rows stay in cache.
 */
#include "engine/announce.h"
#include "engine/bins.h"
#include "engine/feed.h"
#include "engine/messages.h"

/* Whether rows come back to a cache line so often that hashed bins save more than they cost. */
static bool needs_blocking(const sc_problem *problem, const sc_machine *machine)
{
    if (problem->stateful)
        return sc_stage_size(problem, problem->span) > (uint64_t)machine->shared_cache / 2;
    uint64_t bytes = sc_bytes_of_keys(problem, problem->span);
    return bytes > (uint64_t)machine->shared_cache / 2 &&
           (uint64_t)problem->count / 2 > bytes / sc_max(SC_CACHE_LINE, sc_row_bytes(problem));
}

bool sc_ranges_fit(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    bool can_fetch = sc_values_are_packed(problem) || sc_values_are_shared(problem) ||
                     sc_row_bytes(problem) > SC_MOVED_ROW;
    bool suits = problem->form.has_messages || (can_fetch && !needs_blocking(problem, machine));
    return suits && strategy->cores <= SC_MOST_RANGES &&
           sc_room_for_bins(problem, machine) >= strategy->cores;
}

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    int64_t cores = strategy->cores;
    int64_t even = (int64_t)sc_whole_lines(sc_ceil_div(problem->count, 4 * cores));
    if (sc_ranges_fit(strategy, machine)) {
        strategy->tuning.binned.chunk = sc_min(SC_RANGE_CHUNK, even);
        return;
    }
    int64_t key_size = problem->stateful ? sc_stage_row_size(problem) : sc_key_bytes(problem);
    int64_t bin_keys = sc_max(machine->core_cache / 2 / key_size, 1);
    int64_t for_cache = sc_min(problem->span / bin_keys, SC_MOST_BINS_FOR_CACHE);
    int64_t wanted = sc_max(8 * cores, sc_min(for_cache, problem->count / SC_UPDATES_PER_BIN));
    strategy->tuning.binned.bits =
        sc_bits_for(sc_clamp(sc_room_for_bins(problem, machine), 2, wanted));

    bool moves = sc_row_bytes(problem) <= SC_MOVED_ROW && !sc_values_are_shared(problem);
    int64_t dealt = moves ? sc_max(sc_row_bytes(problem), 4) : 4;
    int64_t longest = (int64_t)sc_whole_lines(machine->core_cache / 2 / dealt);
    strategy->tuning.binned.chunk = sc_min(sc_min(longest, UINT16_MAX + 1), even);
    strategy->tuning.binned.moves_values = moves;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    sc_bins_carve(strategy, space);
}

static sc_bins bins_for(sc_call *call)
{
    sc_space space = call->space;
    sc_bins bins = sc_bins_carve(call->strategy, &space);
    bins.call = call;
    return bins;
}

static void prepare(sc_call *call)
{
    sc_bins bins = bins_for(call);
    sc_keep_messages(call);
    sc_bins_fill(&bins);
}

static bool is_hashed(const sc_bins *bins)
{
    return bins->call->strategy->tuning.binned.bits > 0;
}

/* Applies part of a chunk's run. What will be wanted soon starts at position `next`. */
static void feed_block(const sc_bins *bins, const sc_stage *stage, sc_range block, int64_t next)
{
    const sc_problem *problem = bins->call->problem;
    const uint32_t *keys = bins->keys + block.first;
    uint32_t staged[SC_KEY_BLOCK];
    if (problem->stateful && is_hashed(bins)) {
        sc_bin_map map = bins->summary->cut.map;
        for (int64_t i = 0; i < block.count; i++)
            staged[i] = sc_place_in_bin(map, keys[i]);
        keys = staged;
    }

    int64_t chunk = block.first / bins->chunk, row = sc_row_bytes(problem);
    sc_upcoming next_keys = {sc_ahead(bins->keys, next * sizeof *keys), sizeof *keys};
    if (bins->in_order[chunk]) {
        sc_feed_range(stage, block, keys, false, next_keys);
    } else if (bins->order) {
        sc_feed_places(stage, chunk * bins->chunk, bins->order + block.first, keys, block.count,
                       next_keys, sc_ahead(bins->order, next * sizeof *bins->order));
    } else {
        sc_stage_apply(stage, &(sc_updates){.keys = keys,
                                            .values = bins->values + block.first * row,
                                            .value_step = row,
                                            .count = block.count,
                                            .next_keys = next_keys,
                                            .next_values = sc_ahead(bins->values, next * row)});
    }
}

static void feed(const sc_bins *bins, int64_t bin, const sc_stage *stage)
{
    for (int64_t chunk = 0; chunk < bins->chunks; chunk++) {
        sc_range rest = sc_bin_run(bins, bin, chunk);
        int64_t ahead = rest.count > SC_BLOCK ? 1 : SC_RUNS_AHEAD;
        sc_range later = sc_bin_run(bins, bin, sc_min(chunk + ahead, bins->chunks - 1));
        while (rest.count > 0) {
            sc_range block = sc_take(&rest, is_hashed(bins) ? SC_KEY_BLOCK : SC_RANGE_CHUNK);
            feed_block(bins, stage, block, rest.count > 0 ? rest.first : later.first);
        }
    }
}

static sc_range range_of(const sc_bins *bins, int64_t bin)
{
    const uint32_t *pivots = bins->summary->cut.pivots;
    return (sc_range){pivots[bin], pivots[bin + 1] - pivots[bin]};
}

/* Visits the keys that a bin owns, some adjacent ones at a time, with their place among them. */
static void for_each_granule(const sc_bins *bins, int64_t bin, const sc_stage *stage,
                             void (*visit)(const sc_stage *, int64_t, sc_range))
{
    if (!is_hashed(bins)) {
        visit(stage, 0, range_of(bins, bin));
        return;
    }
    sc_bin_map map = bins->summary->cut.map;
    int64_t granule = INT64_C(1) << map.granule_bits, span = bins->call->problem->span;
    int64_t capacity = sc_bin_capacity(bins->call->strategy);
    for (int64_t place = 0; place < capacity; place += granule) {
        int64_t first = sc_key_in_bin(map, bin, place);
        if (first < span)
            visit(stage, place, (sc_range){first, sc_min(granule, span - first)});
    }
}

static void warm(const sc_stage *stage, int64_t place, sc_range keys)
{
    (void)place;
    sc_warm(stage->call, keys);
}

static void apply_directly(const sc_bins *bins, const sc_share *share)
{
    const sc_call *call = bins->call;
    int64_t bin = share->group;
    int64_t keys = is_hashed(bins) ? sc_bin_capacity(call->strategy) : range_of(bins, bin).count;
    bool warming = !bins->summary->cut.skewed && sc_worth_warming(call, bins->weights[bin], keys);
    sc_stage stage = sc_stage_target(call, share->cells, !warming);
    if (warming)
        for_each_granule(bins, bin, &stage, warm);
    feed(bins, bin, &stage);
}

static sc_stage stage_for(const sc_bins *bins, int64_t bin, unsigned slot)
{
    const sc_call *call = bins->call;
    if (is_hashed(bins))
        return sc_stage_in(call, sc_slot(bins->stages, slot), sc_bin_capacity(call->strategy));
    sc_range keys = range_of(bins, bin);
    char *memory = bins->stages.memory + sc_range_stage_at(call->problem, bin, keys.first);
    sc_stage stage = sc_stage_in(call, memory, keys.count);
    stage.origin = keys.first;
    return stage;
}

static void apply_share(void *argument, size_t task, unsigned slot)
{
    const sc_bins *bins = argument;
    const sc_share *share = &bins->shares[task];
    if (!bins->call->problem->stateful) {
        apply_directly(bins, share);
        return;
    }
    sc_stage stage = stage_for(bins, share->group, slot);
    for_each_granule(bins, share->group, &stage, sc_stage_load);
    feed(bins, share->group, &stage);
    for_each_granule(bins, share->group, &stage, sc_stage_store);
}

static void apply(sc_call *call)
{
    sc_bins bins = bins_for(call);
    if (bins.places && call->compute->cache_valid)
        sc_bins_refill(&bins);
    sc_run_tasks(call, bins.summary->share_count, apply_share, &bins);
}

static const uint32_t *kept_keys(void *keys, sc_range positions, uint32_t *buffer)
{
    (void)buffer;
    return (const uint32_t *)keys + positions.first;
}

static void announce(sc_call *call, sc_writes *writes)
{
    sc_announce_keys(call, writes, kept_keys, bins_for(call).keys);
}

const sc_mode sc_binned_mode = {"binned", tune, measure, prepare, apply, announce};
