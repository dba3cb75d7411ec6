/* "gather": reads never conflict, so the positions are simply dealt out. "check": nothing to move.
 */
#include "engine/resolve.h"
#include "engine/slices.h"
#include "plan/copy.h"

typedef struct gather_job {
    const sc_call *call;
    int64_t parts, pieces;
} gather_job;

static void gather_cells(const sc_call *call, sc_range rest, bool far)
{
    sc_window window = {.cells = call->target, .far = far};
    while (rest.count > 0) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        uint32_t keys[SC_BLOCK];
        sc_resolve_narrow(call, block, keys);
        sc_element_kernels(call)->gather(call->values + block.first * call->problem->size, &window,
                                         keys, block.count);
    }
}

/* Warms each lane that the range enters. */
static void gather_lanes(const sc_call *call, const sc_lanes *lanes, sc_range rest)
{
    while (rest.count > 0) {
        int64_t lane = rest.first / lanes->positions;
        sc_warm(call, (sc_range){lane * lanes->step, lanes->span});
        gather_cells(call, sc_take(&rest, (lane + 1) * lanes->positions - rest.first), false);
    }
}

static void gather_adjacent(const sc_call *call, sc_range range)
{
    const sc_problem *problem = call->problem;
    sc_lanes lanes = sc_lanes_of(problem);
    bool far = problem->span * problem->size > call->machine->core_cache;
    if (far && lanes.apart && lanes.positions >= SC_BLOCK / 4 &&
        sc_worth_warming(call, lanes.positions, lanes.span))
        gather_lanes(call, &lanes, range);
    else
        gather_cells(call, range, far);
}

static void gather_slices(const sc_call *call, sc_range block, sc_range elements)
{
    int64_t keys[SC_BLOCK], offsets[SC_BLOCK];
    sc_move moves[SC_BLOCK];
    sc_resolve(call, block, keys);
    sc_nest_offsets(&call->problem->values, SC_VALUES, block, offsets);
    for (int64_t i = 0; i < block.count; i++)
        moves[i] = (sc_move){keys[i], offsets[i]};
    sc_gather_slices(call, moves, block.count, elements);
}

static bool fills_adjacent_cells(const sc_call *call)
{
    const sc_problem *problem = call->problem;
    return problem->length == 1 && problem->span > 0 &&
           problem->span <= call->machine->narrow_keys && sc_values_are_adjacent(problem);
}

static void gather_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const gather_job *gather = argument;
    const sc_call *call = gather->call;
    sc_range rest = sc_part(call->problem->count, gather->parts, (int64_t)task / gather->pieces);
    sc_range elements = sc_piece(call->problem, gather->pieces, (int64_t)task % gather->pieces);
    if (fills_adjacent_cells(call))
        gather_adjacent(call, rest);
    else
        while (rest.count > 0)
            gather_slices(call, sc_take(&rest, SC_BLOCK), elements);
}

static void apply(sc_call *call)
{
    int64_t tasks = sc_tasks_for(call->compute, call->strategy->traffic, INT64_MAX);
    gather_job gather = {.call = call, .parts = sc_min(tasks, call->problem->count)};
    gather.pieces = sc_min(sc_ceil_div(tasks, gather.parts), sc_most_pieces(call->problem));
    sc_run_tasks(call, gather.parts * gather.pieces, gather_part, &gather);
}

/* Reading the index again costs no more than storing keys and reading those. */
static void check(sc_call *call)
{
    sc_resolve_all(call, NULL, NULL);
}

const sc_mode sc_gather_mode = {.name = "gather", .prepare = check, .apply = apply};
const sc_mode sc_check_mode = {.name = "check", .prepare = check};
