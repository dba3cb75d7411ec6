/* "binned": each bin owns some keys, few enough to stay in cache, and each task takes one bin. */
#include "engine/bins.h"
#include "engine/slices.h"
#include "engine/stage.h"

enum { RUNS_AHEAD = 2, MOST_BINS_FOR_CACHE = 256, UPDATES_PER_BIN = 1024 };

/* Fetching a short slice from where it lies costs about as much as binning so much of it. */
enum { MOST_COLUMNS = 5, MOST_BYTES = 24 };

static bool bins_by_cell(const sc_problem *problem, const sc_machine *machine)
{
    bool same_values = sc_nest_span(&problem->values, SC_VALUES) == 1; /* and so never a miss */
    return problem->length == 1 ||
           (problem->length <= sc_min(MOST_COLUMNS, MOST_BYTES / problem->size) && !same_values &&
            problem->span <= machine->narrow_keys / problem->unit);
}

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    int64_t cores = strategy->cores;
    int64_t bin_keys = machine->core_cache / 2 / (problem->unit * sc_stage_cell_size(problem));
    int64_t for_cache = sc_min(problem->span / sc_max(bin_keys, 1), MOST_BINS_FOR_CACHE);
    int64_t wanted = sc_max(8 * cores, sc_min(for_cache, problem->count / UPDATES_PER_BIN));
    strategy->tuning.binned.bits =
        sc_bits_for(sc_clamp(sc_room_for_bins(problem, machine), 2, wanted));

    int64_t longest = sc_min(machine->core_cache / 8, UINT16_MAX + 1);
    int64_t even = sc_ceil_div(problem->count, 4 * cores);
    strategy->tuning.binned.chunk = sc_min(longest, (int64_t)sc_whole_lines(even));
    strategy->tuning.binned.by_cell = bins_by_cell(problem, machine);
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
    sc_bins_fill(&bins);
}

static sc_range later_run(const sc_bins *bins, int64_t bin, int64_t chunk)
{
    return sc_bin_run(bins, bin, sc_min(chunk + RUNS_AHEAD, bins->chunks - 1));
}

static void apply_to_slices(const sc_bins *bins, const sc_share *share)
{
    sc_batch batch;
    sc_batch_begin(&batch, bins->call, share->elements);
    for (int64_t chunk = 0; chunk < bins->chunks; chunk++) {
        sc_range run = sc_bin_run(bins, share->group, chunk);
        sc_range later = later_run(bins, share->group, chunk);
        sc_prefetch(bins->keys + later.first, sc_min(later.count, SC_BLOCK) * sizeof *bins->keys);
        sc_prefetch(bins->order + later.first, sc_min(later.count, SC_BLOCK) * sizeof *bins->order);
        sc_batch_add(&batch, bins->keys + run.first, chunk * bins->chunk, bins->order + run.first,
                     run.count);
    }
    sc_batch_flush(&batch);
}

static void feed_columns(const sc_bins *bins, sc_stage stage, int64_t chunk, sc_range run,
                         int64_t next)
{
    const sc_call *call = bins->call;
    const sc_problem *problem = call->problem;
    char *cells = stage.window.cells;
    for (unsigned element = 0; element < problem->length; element++) {
        const char *values = bins->in_order[chunk] ? call->values : sc_slot(bins->values, element);
        stage.window.cells =
            cells + sc_nest_offset(&problem->form.slice, SC_TARGET, element) * problem->size;
        sc_stage_feed(&stage,
                      &(sc_updates){.keys = bins->keys + run.first,
                                    .values = values + run.first * problem->size,
                                    .count = run.count,
                                    .next_keys = sc_ahead(bins->keys, next * sizeof *bins->keys),
                                    .next_values = sc_ahead(values, next * problem->size),
                                    .next_key_size = sizeof *bins->keys});
    }
}

static void feed(const sc_bins *bins, int64_t bin, const sc_stage *stage)
{
    const sc_call *call = bins->call;
    for (int64_t chunk = 0; chunk < bins->chunks; chunk++) {
        sc_range run = sc_bin_run(bins, bin, chunk);
        if (run.count == 0)
            continue;
        if (bins->in_order[chunk] && call->problem->length > 1)
            sc_scatter_positions(call, bins->keys, run, (sc_range){0, call->problem->length});
        else
            feed_columns(bins, *stage, chunk, run,
                         run.count > SC_BLOCK ? run.first + SC_BLOCK
                                              : later_run(bins, bin, chunk).first);
    }
}

static void for_each_granule(const sc_bins *bins, int64_t bin, const sc_stage *stage,
                             void (*visit)(const sc_stage *, int64_t, sc_range))
{
    sc_bin_map map = bins->summary->map;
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

static void apply_to_cells(const sc_bins *bins, int64_t bin)
{
    const sc_call *call = bins->call;
    const sc_problem *problem = call->problem;
    bool packed = problem->unit == sc_nest_span(&problem->form.slice, SC_TARGET);
    bool warming = packed && sc_worth_warming(call, bins->weights[bin],
                                              sc_bin_capacity(call->strategy) * problem->unit);
    sc_stage stage = sc_stage_target(call, !warming);
    if (warming)
        for_each_granule(bins, bin, &stage, warm);
    feed(bins, bin, &stage);
}

static void apply_staged(const sc_bins *bins, int64_t bin, unsigned slot)
{
    sc_stage stage =
        sc_stage_in(bins->call, sc_slot(bins->stages, slot), sc_bin_capacity(bins->call->strategy));
    for_each_granule(bins, bin, &stage, sc_stage_load);
    feed(bins, bin, &stage);
    for_each_granule(bins, bin, &stage, sc_stage_store);
}

static void apply_share(void *argument, size_t task, unsigned slot)
{
    const sc_bins *bins = argument;
    const sc_share *share = &bins->shares[task];
    if (bins->order)
        apply_to_slices(bins, share);
    else if (bins->call->problem->stateful)
        apply_staged(bins, share->group, slot);
    else
        apply_to_cells(bins, share->group);
}

static void apply(sc_call *call)
{
    sc_bins bins = bins_for(call);
    if (bins.places && call->compute->cache_valid)
        sc_bins_refill(&bins);
    sc_run_tasks(call, bins.summary->share_count, apply_share, &bins);
}

const sc_mode sc_binned_mode = {"binned", tune, measure, prepare, apply};
