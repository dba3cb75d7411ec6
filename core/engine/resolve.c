#include "engine/resolve.h"

#include "base/dtype.h"
#include "plan/copy.h"

static const void *indices_from(const sc_call *call, int64_t offset)
{
    return call->index + offset * sc_dtypes[call->problem->index_dtype].size;
}

static bool all_uniform(const sc_call *call, sc_range range)
{
    const sc_problem *problem = call->problem;
    const sc_dtype_kernels *kernels = &call->kernels->of[problem->index_dtype];
    if (problem->uniform == 1)
        return true;
    int64_t step = sc_nest_inner(&problem->index)->step[SC_INDEX];
    for (sc_strip strip = sc_strips(&problem->index, range, INT64_MAX); sc_next_strip(&strip);)
        for (int64_t i = 0; i < strip.length; i++)
            if (!kernels->uniform(indices_from(call, strip.offset[SC_INDEX] + i * step),
                                  problem->uniform))
                return false;
    return true;
}

/* Copies coordinate `k` of each position's tuple, as int64, to every `to_step`-th place. */
static void read_coordinate(const sc_call *call, sc_range range, int k, int64_t *to,
                            int64_t to_step)
{
    const sc_problem *problem = call->problem;
    int64_t step = sc_nest_inner(&problem->index)->step[SC_INDEX];
    for (sc_strip strip = sc_strips(&problem->index, range, INT64_MAX); sc_next_strip(&strip);)
        call->kernels->of[problem->index_dtype].as_int64(
            to + strip.done * to_step, to_step,
            indices_from(call, strip.offset[SC_INDEX] + k * problem->form.tuple_step), step,
            strip.length);
}

bool sc_resolve_wide(const sc_call *call, sc_range positions, int64_t *keys)
{
    const sc_form *form = &call->problem->form;
    sc_nest_offsets(&call->problem->lanes, SC_TARGET, positions, keys);
    if (!all_uniform(call, positions))
        return false;

    uint64_t any_outside = 0;
    for (int k = 0; k < form->depth; k++) {
        sc_coordinate axis = form->coordinates[k];
        sc_bounds bounds = form->bounds;
        int64_t indices[SC_BLOCK];
        read_coordinate(call, positions, k, indices, 1);
        for (int64_t i = 0; i < positions.count; i++) {
            uint64_t at = sc_coordinate_of(indices[i], axis.size, bounds);
            uint64_t outside = -(uint64_t)((at >= (uint64_t)axis.size) | (keys[i] < 0));
            keys[i] = (int64_t)((keys[i] + at * axis.step) | outside);
            any_outside |= outside;
        }
    }
    return !any_outside || form->bounds == SC_BOUNDS_SKIP;
}

static bool tuples_are_packed(const sc_problem *problem)
{
    const sc_form *form = &problem->form;
    return form->depth > 0 && sc_nest_inner(&problem->index)->step[SC_INDEX] == form->depth &&
           (form->depth == 1 || form->tuple_step == 1);
}

/* Gives keys that have `base` in place of their lanes. */
static bool resolve_from(const sc_call *call, sc_range rest, uint32_t base, uint32_t *keys)
{
    const sc_problem *problem = call->problem;
    const sc_form *form = &problem->form;
    bool in_place = sc_is_plain_index(problem->index_dtype) && tuples_are_packed(problem) &&
                    sc_has_long_runs(&problem->index);
    const sc_dtype_kernels *kernels =
        &call->kernels->of[in_place ? problem->index_dtype : SC_INT64];
    sc_key_rule rule = {form->coordinates, form->depth, form->bounds, base};
    if (!all_uniform(call, rest)) /* First, since it reads the index in order. */
        return false;

    for (sc_range taken; rest.count > 0; keys += taken.count) {
        int64_t copies[SC_BLOCK];
        const void *tuples = copies;
        if (in_place) {
            taken = sc_take_run(&problem->index, &rest);
            tuples = indices_from(call, sc_nest_offset(&problem->index, SC_INDEX, taken.first));
        } else {
            taken = sc_take(&rest, SC_BLOCK / sc_max(form->depth, 1));
            for (int k = 0; k < form->depth; k++)
                read_coordinate(call, taken, k, copies + k, form->depth);
        }
        if (!kernels->resolve(keys, tuples, taken.count, &rule))
            return false;
    }
    return true;
}

void sc_tabulate_lanes(const sc_call *call)
{
    const sc_nest *lanes = &call->problem->lanes;
    sc_lane_table *table = call->lane_table;
    table->period = 0;
    table->run = call->problem->count;
    if (call->problem->count == 0 || sc_nest_span(lanes, SC_TARGET) == 1) {
        memset(table->offsets, 0, sc_min(table->run, SC_BLOCK) * sizeof *table->offsets);
        return;
    }

    int axis = lanes->rank - 1;
    for (table->period = 1; axis > 0 && table->period * lanes->axes[axis].size <= SC_BLOCK; axis--)
        table->period *= lanes->axes[axis].size;
    table->run = table->period * lanes->axes[axis].size;

    int64_t offsets[SC_COUNT_OF(table->offsets)];
    sc_range listed = {0, sc_min(table->run, table->period + SC_BLOCK)};
    sc_nest_offsets(lanes, SC_TARGET, listed, offsets);
    for (int64_t i = 0; i < listed.count; i++)
        table->offsets[i] = (uint32_t)offsets[i];
}

void sc_add_lanes(const sc_call *call, sc_range positions, uint32_t *keys, const void *packed,
                  sc_dtype dtype)
{
    const sc_lane_table *table = call->lane_table;
    for (sc_range rest = positions; rest.count > 0;) {
        sc_range taken = sc_take(&rest, sc_min(SC_BLOCK, table->run - rest.first % table->run));
        int64_t done = taken.first - positions.first;
        int64_t phase = table->period ? taken.first % table->period : 0;
        int64_t base = sc_nest_offset(&call->problem->lanes, SC_TARGET, taken.first - phase);
        call->kernels->of[dtype].unpack(keys + done,
                                        (const char *)packed + done * sc_dtypes[dtype].size,
                                        table->offsets + phase, (uint32_t)base, taken.count);
    }
}

bool sc_resolve(const sc_call *call, sc_range positions, uint32_t *keys)
{
    const sc_nest *lanes = &call->problem->lanes;
    const sc_axis *inner = sc_nest_inner(lanes);
    if (call->lane_table->period && (inner->step[SC_TARGET] != 0 || inner->size < SC_BLOCK / 2)) {
        if (!resolve_from(call, positions, 0, keys))
            return false;
        sc_add_lanes(call, positions, keys, keys, SC_UINT32);
        return true;
    }
    for (sc_range run; positions.count > 0; keys += run.count) { /* one lane at a time */
        run = sc_take_run(lanes, &positions);
        if (!resolve_from(call, run, (uint32_t)sc_nest_offset(lanes, SC_TARGET, run.first), keys))
            return false;
    }
    return true;
}

typedef struct check_job {
    sc_call *call;
    sc_keys_fn *keep;
    void *argument;
    int64_t tasks;
} check_job;

static void check_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const check_job *check = argument;
    sc_call *call = check->call;
    sc_range rest = sc_part(call->problem->count, check->tasks, (int64_t)task);
    while (rest.count > 0 && !call->refused) {
        /* Blocks end on multiples of their size, so that they stream whole cache lines. */
        sc_range block = sc_take(&rest, SC_BLOCK - rest.first % SC_BLOCK);
        uint32_t keys[SC_BLOCK];
        if (!resolve_from(call, block, 0, keys))
            call->refused = true;
        else if (check->keep)
            check->keep(check->argument, block, keys);
    }
    call->kernels->fence();
}

void sc_resolve_all(sc_call *call, sc_keys_fn *keep, void *argument)
{
    int64_t count = call->problem->count;
    if (count == 0)
        return;
    uint64_t traffic = sc_saturating_mul(count, call->problem->uniform * 2 * sizeof(int64_t));
    check_job check = {call, keep, argument, sc_tasks_for(call->compute, traffic, count)};
    sc_run_tasks(call, check.tasks, check_part, &check);
}

sc_upcoming sc_index_from(const sc_call *call, int64_t position)
{
    const sc_problem *problem = call->problem;
    int64_t size = sc_dtypes[problem->index_dtype].size;
    if (!tuples_are_packed(problem) || position >= problem->count)
        return (sc_upcoming){call->index, 0};
    return (sc_upcoming){indices_from(call, sc_nest_offset(&problem->index, SC_INDEX, position)),
                         problem->form.depth * size};
}
