#include "engine/resolve.h"

#include "base/dtype.h"
#include "plan/copy.h"

/* A shorter run of adjacent elements is not worth a kernel call of its own. */
enum { SHORTEST_RUN = 32 };

static bool has_long_runs(const sc_nest *nest)
{
    return nest->rank == 1 || sc_nest_inner(nest)->size >= SHORTEST_RUN;
}

/* Takes positions off the front of `rest`, as far as the end of the innermost axis. */
static sc_range take_run(const sc_nest *nest, sc_range *rest)
{
    int64_t size = sc_nest_inner(nest)->size;
    return sc_take(rest, nest->rank == 1 ? size : size - rest->first % size);
}

static int64_t index_at(const sc_call *call, int64_t offset)
{
    const void *index = call->index;
    return call->problem->index_dtype == SC_INT32 ? ((const int32_t *)index)[offset]
                                                  : ((const int64_t *)index)[offset];
}

static const void *indices_from(const sc_call *call, int64_t offset)
{
    return call->index + offset * sc_dtypes[call->problem->index_dtype].size;
}

/* The coordinate counted from the start, or a number that is not below `size`. */
static uint64_t wrapped(int64_t value, int64_t size, sc_bounds bounds)
{
    return (uint64_t)value + (bounds == SC_BOUNDS_WRAP && value < 0 ? (uint64_t)size : 0);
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

bool sc_resolve(const sc_call *call, sc_range range, int64_t *keys)
{
    const sc_problem *problem = call->problem;
    const sc_form *form = &problem->form;
    int64_t offsets[SC_BLOCK];
    sc_nest_offsets(&problem->index, SC_INDEX, range, offsets);
    sc_nest_offsets(&problem->lanes, SC_TARGET, range, keys);
    if (!all_uniform(call, range))
        return false;

    uint64_t any_outside = 0;
    for (int k = 0; k < form->depth; k++) {
        sc_coordinate axis = form->coordinates[k];
        sc_bounds bounds = form->bounds;
        int64_t shift = k * form->tuple_step;
        for (int64_t i = 0; i < range.count; i++) {
            uint64_t at = wrapped(index_at(call, offsets[i] + shift), axis.size, bounds);
            uint64_t outside = -(uint64_t)((at >= (uint64_t)axis.size) | (keys[i] < 0));
            keys[i] = (int64_t)((keys[i] + at * axis.step) | outside);
            any_outside |= outside;
        }
    }
    return !any_outside || form->bounds == SC_BOUNDS_SKIP;
}

static void add_lanes(const sc_call *call, sc_range range, uint32_t *keys)
{
    const sc_nest *lanes = &call->problem->lanes;
    uint32_t step = (uint32_t)sc_nest_inner(lanes)->step[SC_TARGET];
    for (sc_strip strip = sc_strips(lanes, range, INT64_MAX); sc_next_strip(&strip);)
        call->kernels->offset_keys(keys + strip.done, keys + strip.done,
                                   (uint32_t)strip.offset[SC_TARGET], step, strip.length);
}

static bool tuples_are_adjacent(const sc_problem *problem)
{
    const sc_form *form = &problem->form;
    return form->depth > 0 && sc_nest_inner(&problem->index)->step[SC_INDEX] == form->depth &&
           (form->depth == 1 || form->tuple_step == 1);
}

/* As sc_take_values, for the index's tuples. */
static const void *take_tuples(const sc_call *call, sc_range *rest, sc_range *taken,
                               sc_block *buffer)
{
    const sc_problem *problem = call->problem;
    const sc_form *form = &problem->form;
    if (tuples_are_adjacent(problem) && has_long_runs(&problem->index)) {
        *taken = take_run(&problem->index, rest);
        return indices_from(call, sc_nest_offset(&problem->index, SC_INDEX, taken->first));
    }

    int64_t step = sc_nest_inner(&problem->index)->step[SC_INDEX];
    int64_t size = sc_dtypes[problem->index_dtype].size;
    *taken = sc_take(rest, SC_BLOCK / sc_max(1, sc_ceil_div(form->depth, 2))); /* as many as fit */
    for (sc_strip strip = sc_strips(&problem->index, *taken, INT64_MAX); sc_next_strip(&strip);)
        for (int k = 0; k < form->depth; k++)
            call->kernels->of[problem->index_dtype].copy(
                buffer->bytes + (strip.done * form->depth + k) * size, form->depth,
                indices_from(call, strip.offset[SC_INDEX] + k * form->tuple_step), step,
                strip.length);
    return buffer->bytes;
}

static bool resolve_from(const sc_call *call, sc_range range, uint32_t *keys, int64_t base)
{
    const sc_form *form = &call->problem->form;
    const sc_dtype_kernels *kernels = &call->kernels->of[call->problem->index_dtype];
    sc_key_rule rule = {form->coordinates, form->depth, form->bounds, (uint32_t)base};
    for (sc_range taken; range.count > 0; keys += taken.count) {
        sc_block buffer;
        const void *tuples = take_tuples(call, &range, &taken, &buffer);
        if (!kernels->resolve(keys, tuples, taken.count, &rule))
            return false;
    }
    return true;
}

bool sc_resolve_narrow(const sc_call *call, sc_range range, uint32_t *keys)
{
    const sc_nest *lanes = &call->problem->lanes;
    const sc_axis *inner = sc_nest_inner(lanes);
    if (!all_uniform(call, range)) /* First, since it reads the index in order. */
        return false;
    if (inner->step[SC_TARGET] != 0 || (lanes->rank > 1 && inner->size < SC_BLOCK / 2)) {
        bool valid = resolve_from(call, range, keys, 0);
        if (valid)
            add_lanes(call, range, keys);
        return valid;
    }
    for (sc_range lane; range.count > 0; keys += lane.count) {
        lane = take_run(lanes, &range);
        if (!resolve_from(call, lane, keys, sc_nest_offset(lanes, SC_TARGET, lane.first)))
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
        if (!sc_resolve_narrow(call, block, keys))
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

sc_index_run sc_index_from(const sc_call *call, int64_t position)
{
    const sc_problem *problem = call->problem;
    int64_t size = sc_dtypes[problem->index_dtype].size;
    if (!tuples_are_adjacent(problem) || position >= problem->count)
        return (sc_index_run){call->index, 0};
    return (sc_index_run){indices_from(call, sc_nest_offset(&problem->index, SC_INDEX, position)),
                          problem->form.depth * size};
}

static bool find_bad_coordinate(const sc_call *call, int64_t position, sc_bad_index *bad)
{
    const sc_form *form = &call->problem->form;
    int64_t offset = sc_nest_offset(&call->problem->index, SC_INDEX, position);
    for (int k = 0; k < form->depth; k++) {
        int64_t value = index_at(call, offset + k * form->tuple_step);
        int64_t size = form->coordinates[k].size;
        *bad = (sc_bad_index){position, k, value};
        if (wrapped(value, size, form->bounds) >= (uint64_t)size)
            return true;
    }
    return false;
}

bool sc_find_bad_index(const sc_call *call, sc_bad_index *bad)
{
    for (sc_range rest = {0, call->problem->count}; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        uint32_t keys[SC_BLOCK];
        if (sc_resolve_narrow(call, block, keys))
            continue;
        for (int64_t i = 0; i < block.count; i++)
            if (find_bad_coordinate(call, block.first + i, bad))
                return true;
    }
    return false;
}

const void *sc_take_values(const sc_call *call, const char *values, sc_range *rest, sc_range *taken,
                           sc_block *buffer)
{
    const sc_nest *nest = &call->problem->values;
    int64_t size = call->problem->size, step = sc_nest_inner(nest)->step[SC_VALUES];
    if (step == 1 && has_long_runs(nest)) {
        *taken = take_run(nest, rest);
        return values + sc_nest_offset(nest, SC_VALUES, taken->first) * size;
    }
    *taken = sc_take(rest, SC_BLOCK);
    for (sc_strip strip = sc_strips(nest, *taken, INT64_MAX); sc_next_strip(&strip);)
        sc_element_kernels(call)->copy(buffer->bytes + strip.done * size, 1,
                                       values + strip.offset[SC_VALUES] * size, step, strip.length);
    return buffer->bytes;
}
