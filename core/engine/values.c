#include "engine/values.h"

#include <assert.h>

bool sc_values_are_direct(const sc_problem *problem)
{
    int64_t step = sc_nest_inner(&problem->values)->step[SC_VALUES];
    if (sc_row_bytes(problem) > SC_SHORT_ROW)
        return problem->value_step == 1;
    return problem->value_step == 1 && step == problem->length &&
           sc_has_long_runs(&problem->values);
}

sc_values sc_take_values(const sc_call *call, sc_range *rest, sc_range cells, sc_buffer *buffer)
{
    const sc_problem *problem = call->problem;
    const sc_nest *nest = &problem->values;
    if (!sc_values_are_direct(problem)) {
        int64_t step = cells.count * problem->size;
        assert(step <= SC_BUFFER);
        return (sc_values){sc_take(rest, SC_BUFFER / step), cells, buffer->bytes, step};
    }
    sc_range run = sc_take_run(nest, rest);
    int64_t offset = sc_nest_offset(nest, SC_VALUES, run.first) + cells.first;
    return (sc_values){run, cells, call->values + offset * problem->size,
                       sc_nest_inner(nest)->step[SC_VALUES] * problem->size};
}

static void exchange(const sc_call *call, const sc_values *values, bool loads)
{
    const sc_problem *problem = call->problem;
    const sc_nest *nest = &problem->values;
    int64_t size = problem->size, length = values->cells.count;
    if (sc_values_are_direct(problem))
        return;
    for (sc_strip strip = sc_strips(nest, values->positions, INT64_MAX); sc_next_strip(&strip);) {
        /* Here the "target" is the stand-in. Each copy goes along the longer axis. */
        sc_axis rows = {strip.length, {length, sc_nest_inner(nest)->step[SC_VALUES]}};
        sc_axis cells = {length, {1, problem->value_step}};
        sc_axis along = rows.size > length ? rows : cells;
        sc_axis across = rows.size > length ? cells : rows;
        int64_t first = strip.offset[SC_VALUES] + values->cells.first * problem->value_step;
        for (int64_t i = 0; i < across.size; i++) {
            char *own = values->first + (strip.done * length + i * across.step[SC_TARGET]) * size;
            char *real = call->values + (first + i * across.step[SC_VALUES]) * size;
            int64_t own_step = along.step[SC_TARGET], real_step = along.step[SC_VALUES];
            if (loads)
                sc_element_kernels(call)->copy(own, own_step, real, real_step, along.size);
            else
                sc_element_kernels(call)->copy(real, real_step, own, own_step, along.size);
        }
    }
}

void sc_load_values(const sc_call *call, const sc_values *values)
{
    exchange(call, values, true);
}

void sc_store_values(const sc_call *call, const sc_values *values)
{
    exchange(call, values, false);
}
