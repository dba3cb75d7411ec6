#include "modes/resolve.h"

#include "base/dtype.h"
#include "plan/copy.h"

/* A shorter run of adjacent elements is not worth a kernel call of its own. */
enum { SHORTEST_RUN = 32 };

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
    int64_t offsets[SC_BLOCK];
    sc_nest_offsets(&problem->index, SC_INDEX, range, offsets);
    for (int64_t i = 0; i < range.count; i++)
        if (!kernels->uniform(indices_from(call, offsets[i]), problem->uniform))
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

static void add_lanes(const sc_problem *problem, sc_range range, uint32_t *keys)
{
    uint32_t step = (uint32_t)sc_nest_inner(&problem->lanes)->step[SC_TARGET];
    if (problem->lanes.rank == 1 && step == 0)
        return;
    for (sc_strip strip = sc_strips(&problem->lanes, range, INT64_MAX); sc_next_strip(&strip);) {
        uint32_t *key = keys + strip.done, lane = (uint32_t)strip.offset[SC_TARGET];
        for (int64_t i = 0, length = strip.length; i < length; i++, lane += step)
            key[i] += key[i] == SC_SKIP ? 0 : lane;
    }
}

/* The tuples of a range, side by side: where they are if they lie so already, or else in `buffer`.
 */
static const void *packed_tuples(const sc_call *call, sc_range range, sc_block *buffer)
{
    const sc_problem *problem = call->problem;
    const sc_form *form = &problem->form;
    int64_t step = sc_nest_inner(&problem->index)->step[SC_INDEX];
    int64_t size = sc_dtypes[problem->index_dtype].size;
    bool adjacent = step == form->depth && (form->depth == 1 || form->tuple_step == 1);

    for (sc_strip strip = sc_strips(&problem->index, range, INT64_MAX); sc_next_strip(&strip);) {
        if (adjacent && strip.length == range.count && form->depth > 0)
            return indices_from(call, strip.offset[SC_INDEX]);
        for (int k = 0; k < form->depth; k++)
            call->kernels->of[problem->index_dtype].copy(
                buffer->bytes + (strip.done * form->depth + k) * size, form->depth,
                indices_from(call, strip.offset[SC_INDEX] + k * form->tuple_step), step,
                strip.length);
    }
    return buffer->bytes;
}

bool sc_resolve_narrow(const sc_call *call, sc_range range, uint32_t *keys)
{
    const sc_problem *problem = call->problem;
    const sc_form *form = &problem->form;
    int64_t most = SC_BLOCK / sc_max(1, sc_ceil_div(form->depth, 2)); /* that fit a buffer */
    for (sc_range block; range.count > 0; keys += block.count) {
        sc_block buffer;
        block = sc_take(&range, most);
        if (!all_uniform(call, block) || !call->kernels->of[problem->index_dtype].resolve(
                                             keys, packed_tuples(call, block, &buffer), block.count,
                                             form->coordinates, form->depth, form->bounds))
            return false;
        add_lanes(problem, block, keys);
    }
    return true;
}

typedef struct check_job {
    sc_call *call;
    uint32_t *keys;
    int64_t tasks;
    bool streaming;
} check_job;

static void check_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const check_job *check = argument;
    sc_call *call = check->call;
    bool direct = check->keys && !check->streaming;
    sc_range rest = sc_part(call->problem->count, check->tasks, (int64_t)task);
    while (rest.count > 0 && !call->refused) {
        /* Blocks end on multiples of their size, so that they stream whole cache lines. */
        sc_range block = sc_take(&rest, SC_BLOCK - rest.first % SC_BLOCK);
        uint32_t keys[SC_BLOCK];
        if (!sc_resolve_narrow(call, block, direct ? check->keys + block.first : keys))
            call->refused = true;
        else if (check->streaming)
            call->kernels->stream(check->keys + block.first, keys, block.count * sizeof *keys,
                                  keys);
    }
    if (check->streaming)
        call->kernels->fence();
}

void sc_resolve_all(sc_call *call, uint32_t *keys)
{
    int64_t count = call->problem->count;
    if (count == 0)
        return;
    uint64_t traffic = sc_saturating_mul(count, call->problem->uniform * 2 * sizeof(int64_t));
    check_job check = {.call = call,
                       .keys = keys,
                       .tasks = sc_tasks_for(call->compute, traffic, count),
                       .streaming =
                           keys && count > call->machine->shared_cache / (int)sizeof *keys};
    sc_run_tasks(call, check.tasks, check_part, &check);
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

void sc_pack_values(const sc_call *call, sc_range range, void *packed)
{
    const sc_nest *values = &call->problem->values;
    int64_t size = call->problem->size, step = sc_nest_inner(values)->step[SC_VALUES];
    for (sc_strip strip = sc_strips(values, range, INT64_MAX); sc_next_strip(&strip);)
        sc_element_kernels(call)->copy((char *)packed + strip.done * size, 1,
                                       call->values + strip.offset[SC_VALUES] * size, step,
                                       strip.length);
}

const void *sc_take_values(const sc_call *call, sc_range *rest, sc_range *taken, sc_block *buffer)
{
    const sc_nest *values = &call->problem->values;
    const sc_axis *inner = sc_nest_inner(values);
    if (inner->step[SC_VALUES] == 1 && (values->rank == 1 || inner->size >= SHORTEST_RUN)) {
        *taken = sc_take(rest, inner->size - rest->first % inner->size);
        return call->values + sc_nest_offset(values, SC_VALUES, taken->first) * call->problem->size;
    }
    *taken = sc_take(rest, SC_BLOCK);
    sc_pack_values(call, *taken, buffer->bytes);
    return buffer->bytes;
}
