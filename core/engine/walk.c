#include "engine/walk.h"

static bool has_plain_operands(const sc_problem *problem)
{
    const sc_form *form = &problem->form;
    return problem->index_dtype == SC_INT64 && form->depth == 1 && problem->uniform == 1 &&
           problem->index.rank == 1 && problem->index.axes[0].step[SC_INDEX] == 1 &&
           !form->has_messages && sc_values_are_packed(problem);
}

/* Whether an index alone tells apart the rows of a lane, which lie side by side. */
static bool has_plain_lanes(const sc_problem *problem, const sc_lanes *lanes)
{
    const sc_coordinate *axis = problem->form.coordinates;
    return axis->step == 1 && axis->size == lanes->span && problem->unit == problem->length &&
           lanes->positions >= SC_SHORTEST_WALKED_LANE &&
           (lanes->count == 1 || (lanes->apart && problem->length == 1));
}

sc_walk_fn *sc_choose_walk(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    const sc_form *form = &problem->form;
    const sc_kernels *kernels = machine->kernels;
    if (!has_plain_operands(problem) || !has_plain_lanes(problem, &strategy->lanes) ||
        problem->span > machine->narrow_keys || (problem->counted && !form->include_self))
        return NULL;
    size_t bytes = sc_row_bytes(problem), cells = problem->length;
    if (form->gathers)
        return bytes < SC_COUNT_OF(kernels->gather_walk) ? kernels->gather_walk[bytes] : NULL;
    return cells < SC_COUNT_OF(*kernels->of->walk)
               ? kernels->of[problem->dtype].walk[form->reduce][cells]
               : NULL;
}

static sc_walk describe(const sc_stage *stage, sc_range positions)
{
    const sc_call *call = stage->call;
    const sc_lanes *lanes = &call->strategy->lanes;
    int64_t row = positions.first / lanes->positions * lanes->step - stage->origin;
    return (sc_walk){.indices = (const uint64_t *)call->index + positions.first,
                     .limit = lanes->span,
                     .values = call->values + positions.first * sc_row_bytes(call->problem),
                     .count = positions.count,
                     .lane_length = lanes->positions,
                     .done = positions.first % lanes->positions,
                     .cells = stage->rows + row * stage->step,
                     .counts = stage->counts ? stage->counts + row : NULL,
                     .lane_step = lanes->step,
                     .swept_step = lanes->step * call->problem->size,
                     .next_cells = sc_cells_after(stage, positions.first),
                     .far = stage->far};
}

/* The updates of a long run of one index wait for each other, unless they are found by keys. */
static bool seems_to_start_run(const sc_walk *walk)
{
    const uint64_t *indices = walk->indices;
    return walk->count >= SC_LONG_RUN && walk->lane_length >= SC_BLOCK &&
           indices[0] == indices[1] && indices[0] == indices[SC_LONG_RUN / 2] &&
           indices[0] == indices[SC_LONG_RUN - 1];
}

void sc_walk_on(const sc_stage *stage, sc_range *rest, bool streams)
{
    const sc_strategy *strategy = stage->call->strategy;
    bool can_prefetch = !stage->far || strategy->lanes.count == 1; /* It looks past its lane. */
    if (!strategy->walk || stage->cells.count != strategy->problem.length || !can_prefetch)
        return;
    for (bool went_on = true; went_on && rest->count > 0;) {
        sc_walk walk = describe(stage, (sc_range){rest->first, sc_min(rest->count, SC_WALK)});
        walk.streams = streams;
        if (!strategy->problem.form.gathers && seems_to_start_run(&walk))
            return;
        went_on = sc_take(rest, (int64_t)strategy->walk(&walk)).count == (int64_t)walk.count;
    }
}
