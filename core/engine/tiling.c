/* Picks a mode and a core count from shapes and cache sizes, and sizes the workspace. */
#include "base/dtype.h"
#include "base/layout.h"
#include "engine/messages.h"
#include "engine/program.h"
#include "engine/walk.h"
#include "plan/copy.h"

static bool lanes_divide(const sc_strategy *strategy, const sc_lanes *lanes)
{
    return lanes->count >= 4 * (int64_t)strategy->cores || lanes->count % strategy->cores == 0;
}

/* Whether updates come back to a cache line often enough that keeping it in cache pays. */
static bool revisits_lines(const sc_problem *problem)
{
    uint64_t line = sc_max(SC_CACHE_LINE, sc_row_bytes(problem));
    return (uint64_t)problem->count / 4 > (sc_bytes_of_keys(problem, problem->span) - 1) / line;
}

static bool is_worth_staging(const sc_problem *problem)
{
    return problem->packed && sc_can_stage(problem) && sc_row_bytes(problem) <= SC_UNSORTED_ROW &&
           sc_stage_size(problem, problem->span) / SC_STAGED_BYTES_PER_UPDATE <=
               (uint64_t)problem->count;
}

/* The bytes in which one lane's updates fall. */
static uint64_t lane_bytes(const sc_problem *problem, const sc_lanes *lanes)
{
    return problem->stateful ? sc_stage_size(problem, lanes->span)
                             : sc_bytes_of_keys(problem, lanes->span);
}

/* Whether to leave the lanes whole, though there are too few of them for the cores. */
static bool is_too_small_to_bin(const sc_strategy *strategy, const sc_machine *machine,
                                uint64_t bytes)
{
    const sc_problem *problem = &strategy->problem;
    if (bytes > 2 * (uint64_t)machine->core_cache)
        return strategy->cores == 1 && !problem->stateful && !revisits_lines(problem);
    return strategy->cores == 1 || sc_room_for_bins(problem, machine) < SC_CORES_TO_BIN ||
           (strategy->cores < SC_CORES_TO_BIN && sc_row_bytes(problem) <= SC_UNBINNED_ROW);
}

static const sc_mode *choose_for_scatter(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    if (problem->stateful && !is_worth_staging(problem))
        return &sc_sorted_mode;

    sc_lanes lanes = strategy->lanes;
    uint64_t bytes = lane_bytes(problem, &lanes);
    bool by_lane = !problem->stateful || lanes.apart;
    bool divide = by_lane && lanes_divide(strategy, &lanes);
    bool wide = !problem->stateful && sc_row_bytes(problem) / SC_BUFFER >= strategy->cores;
    if (divide && bytes <= 2 * (uint64_t)machine->core_cache)
        return &sc_lanes_mode;
    if (sc_copies_fit(strategy, machine))
        return &sc_copies_mode;
    if (sc_tiles_fit(strategy, machine))
        return &sc_tiles_mode;
    if (wide || (by_lane && is_too_small_to_bin(strategy, machine, bytes)))
        return &sc_lanes_mode;
    bool cached = bytes <= (uint64_t)machine->shared_cache / 2;
    return divide && !problem->stateful && (cached || !revisits_lines(problem)) ? &sc_lanes_mode
                                                                                : &sc_binned_mode;
}

/* Whether to add the messages as they come: the rows are short, and the target stays in cache. */
static bool is_worth_leaving_unsorted(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    const sc_form *form = &problem->form;
    return form->reduce == SC_REDUCE_ADD && problem->dtype == SC_FLOAT32 && !problem->stateful &&
           problem->count > 0 && problem->length > 0 && sc_rows_are_adjacent(problem) &&
           sc_row_bytes(problem) <= SC_UNSORTED_ROW && problem->reach <= machine->shared_cache &&
           strategy->cores <= SC_MOST_RANGES;
}

static const sc_mode *choose_for_messages(const sc_strategy *strategy, const sc_machine *machine)
{
    if (strategy->problem.form.by_offsets)
        return &sc_segments_mode;
    if (!is_worth_leaving_unsorted(strategy, machine))
        return &sc_sorted_mode;
    return strategy->cores > 1 && sc_ranges_fit(strategy, machine) ? &sc_binned_mode
                                                                   : &sc_lanes_mode;
}

static const sc_mode *choose_mode(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    if (problem->form.has_messages)
        return choose_for_messages(strategy, machine);
    if (problem->count == 0 || problem->length == 0)
        return &sc_check_mode;
    if (problem->form.gathers)
        return &sc_gather_mode;
    if (problem->span == 0)
        return &sc_check_mode;
    if (problem->span > machine->narrow_keys)
        return &sc_sorted_mode;
    return choose_for_scatter(strategy, machine);
}

static const sc_mode *choose_cached_mode(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    if (problem->form.has_messages && !problem->form.by_offsets)
        return &sc_sorted_mode;
    if (strategy->mode == &sc_lanes_mode && strategy->cores > 1 &&
        sc_row_bytes(problem) <= SC_SHORT_ROW && strategy->lanes.count == 1 &&
        sc_ranges_fit(strategy, machine))
        return &sc_binned_mode;
    if (strategy->mode == &sc_binned_mode && problem->form.reduce != SC_REDUCE_NONE &&
        sc_row_bytes(problem) >= SC_SORTED_ROW)
        return &sc_sorted_mode;
    return strategy->mode;
}

static void tune(sc_strategy *strategy, const sc_mode *mode, const sc_machine *machine)
{
    if (mode->tune)
        mode->tune(strategy, machine);
}

static uint64_t traffic_of_messages(const sc_problem *problem, bool inplace)
{
    int64_t written = inplace ? sc_min(problem->span, problem->count) : problem->span;
    uint64_t rows = problem->count + problem->form.passes * written;
    uint64_t grouping = problem->form.by_offsets ? sizeof(int64_t) : SC_SORT_TRAFFIC;
    return sc_saturating_add(sc_saturating_mul(rows, sc_row_bytes(problem)),
                             (problem->count + written) * grouping);
}

static uint64_t traffic_of(const sc_problem *problem, bool inplace)
{
    if (problem->form.has_messages)
        return traffic_of_messages(problem, inplace);
    uint64_t index = problem->form.depth * problem->uniform * sc_dtypes[problem->index_dtype].size;
    uint64_t each = sc_saturating_add(sc_saturating_mul(2 * problem->size, problem->length), index);
    return sc_saturating_mul(problem->count, sc_saturating_add(each, 2 * sizeof(uint32_t)));
}

static void plan_strategy(sc_strategy *strategy, const sc_signature *signature, const sc_form *form,
                          int64_t uniform)
{
    const sc_layout *target = form->gathers ? &signature->inputs[SC_IN_TARGET] : signature->output;
    sc_problem_init(&strategy->problem, form, target, signature->inputs);
    strategy->problem.uniform = uniform;
    if (strategy->problem.count > 0) {
        strategy->lanes = sc_lanes_of(&strategy->problem);
        strategy->walk = sc_choose_walk(strategy, signature->machine);
    }
    strategy->disposable = signature->disposable_output;
    strategy->traffic = traffic_of(&strategy->problem, signature->inplace);
    strategy->cores = sc_cores_for(signature, strategy->traffic);
    strategy->tasks = sc_tasks_on(signature, strategy->cores, strategy->traffic);
    strategy->mode = choose_mode(strategy, signature->machine);
    strategy->cached_mode = choose_cached_mode(strategy, signature->machine);
    tune(strategy, strategy->mode, signature->machine);
    if (strategy->cached_mode != strategy->mode)
        tune(strategy, strategy->cached_mode, signature->machine);
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static sc_space measure(const sc_strategy *strategy, unsigned cores, bool cached)
{
    const sc_mode *mode = cached ? strategy->cached_mode : strategy->mode;
    sc_space space = {.cores = cores, .cached = cached};
    sc_take_choice(&space.kept);
    sc_messages_carve(&strategy->problem, mode, &space.kept);
    if (mode->measure)
        mode->measure(strategy, &space);
    return space;
}

static void size_memory(sc_program *program, sc_tiling *tiling)
{
    uint64_t kept = 0, cached_scratch = 0;
    for (int i = 0; i < program->strategy_count; i++) {
        const sc_strategy *strategy = &program->strategies[i];
        sc_space space = measure(strategy, tiling->cores, false);
        program->kept_at = larger(program->kept_at, space.scratch.used);
        kept = larger(kept, space.kept.used);
        space = measure(strategy, tiling->cores, true);
        cached_scratch = larger(cached_scratch, space.scratch.used);
        tiling->cache_size = larger(tiling->cache_size, space.kept.used);
    }
    tiling->workspace_size = larger(sc_saturating_add(program->kept_at, kept), cached_scratch);
}

void sc_program_tile(const sc_signature *signature, const sc_form *form, sc_tiling *tiling)
{
    const sc_machine *machine = signature->machine;
    sc_program *program = tiling->state;
    sc_strategy *general = &program->strategies[program->strategy_count++];
    plan_strategy(general, signature, form, 1);

    sc_form guess;
    int64_t uniform = sc_form_if_uniform(&guess, &general->problem);
    if (uniform > 0 && general->problem.count > machine->grain / SC_CACHE_LINE)
        plan_strategy(&program->strategies[program->strategy_count++], signature, &guess, uniform);
    sc_strategy *last = &program->strategies[program->strategy_count - 1];
    if (sc_ascending_fits(last, machine)) {
        sc_strategy *ascending = &program->strategies[program->strategy_count++];
        *ascending = *last;
        tune(ascending, &sc_ascending_mode, machine);
        ascending->mode = ascending->cached_mode = &sc_ascending_mode;
    }

    uint64_t copy_traffic =
        sc_copies_target(signature, form) ? 2 * (uint64_t)sc_layout_bytes(signature->output) : 0;
    tiling->mode = general->mode->name;
    tiling->cores = sc_cores_for(signature, larger(general->traffic, copy_traffic));
    /* An empty slice still has its index checked. */
    int64_t rows = general->problem.count + (form->by_offsets ? general->problem.span : 0);
    tiling->work = sc_saturating_mul(rows, sc_max(general->problem.length, 1));
    size_memory(program, tiling);
}
