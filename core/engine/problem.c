#include "engine/problem.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "engine/mean.h"
#include "runtime/cpu.h"

#include <assert.h>

static int64_t gcd(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The strides of an empty tensor were never checked against anything, so none may be used. */
static void forget_steps(sc_nest *nest, sc_role role)
{
    for (int i = 0; i < nest->rank; i++)
        nest->axes[i].step[role] = 0;
}

static void drop_unused_steps(sc_form *form, bool empty_target)
{
    if (form->depth == 0)
        forget_steps(&form->positions, SC_INDEX);
    if (sc_nest_count(&form->slice) == 0)
        forget_steps(&form->positions, SC_VALUES);
    if (empty_target) {
        forget_steps(&form->positions, SC_TARGET);
        forget_steps(&form->slice, SC_TARGET);
    }
    for (int k = 0; k < form->depth; k++)
        if (empty_target || form->coordinates[k].size == 1)
            form->coordinates[k].step = 0;
}

/* Counting in the largest unit that fits keeps the keys small and without holes. */
static int64_t factor_out_unit(sc_form *form, int64_t length)
{
    int64_t unit = 0;
    for (int i = 0; i < form->positions.rank; i++)
        unit = gcd(form->positions.axes[i].step[SC_TARGET], unit);
    for (int k = 0; k < form->depth; k++)
        unit = gcd(form->coordinates[k].step, unit);
    if (unit == 0)
        return sc_max(length, 1);

    for (int i = 0; i < form->positions.rank; i++)
        form->positions.axes[i].step[SC_TARGET] /= unit;
    for (int k = 0; k < form->depth; k++)
        form->coordinates[k].step /= unit;
    return unit;
}

static int64_t span_of(const sc_form *form)
{
    int64_t span = sc_nest_span(&form->positions, SC_TARGET);
    for (int k = 0; k < form->depth; k++)
        span += (form->coordinates[k].size - 1) * form->coordinates[k].step;
    return span;
}

static void describe_arithmetic(sc_problem *problem)
{
    const sc_form *form = &problem->form;
    bool reduces = form->reduce != SC_REDUCE_NONE;
    bool orders = form->reduce == SC_REDUCE_MAX || form->reduce == SC_REDUCE_MIN;
    bool widened = sc_is_half(problem->dtype) && (form->weights || (reduces && !orders));
    problem->accumulator = widened ? SC_FLOAT32 : problem->dtype;
    problem->counted = form->reduce == SC_REDUCE_MEAN || (reduces && !form->include_self);
    problem->stateful = widened || problem->counted;
}

/* Moves the axis that makes the row longer out of the positions. False if there is none. */
static bool lengthen_row(sc_form *form, sc_axis *row)
{
    sc_nest *nest = &form->positions;
    for (int i = 0; i < nest->rank; i++) {
        sc_axis axis = nest->axes[i];
        /* A scatter can collect a row's values from any stride. */
        if (row->size == 1 && !form->gathers)
            row->step[SC_VALUES] = axis.step[SC_VALUES];
        if (axis.size == 1 || !sc_axis_continues(&axis, row))
            continue;
        row->size *= axis.size;
        nest->axes[i].size = 1;
        return true;
    }
    return false;
}

static void find_rows(sc_problem *problem)
{
    sc_form *form = &problem->form;
    assert(form->positions.rank + form->slice.rank <= SC_MAX_RANK);
    for (int i = 0; i < form->slice.rank; i++)
        sc_nest_push(&form->positions, form->slice.axes[i]);

    sc_axis row = {1, {[SC_TARGET] = 1, [SC_VALUES] = 1}};
    while (lengthen_row(form, &row))
        continue;
    problem->length = row.size;
    problem->value_step = row.size == 1 ? 1 : row.step[SC_VALUES];
}

/* Reorders and merges the loops of a plain scatter or gather. */
static void simplify(sc_problem *problem, bool empty_target)
{
    sc_form *form = &problem->form;
    drop_unused_steps(form, empty_target);
    if (sc_nest_count(&form->slice) > 0) /* Otherwise there is only the index to check. */
        find_rows(problem);
    form->slice = (sc_nest){1, {{problem->length, {1, problem->value_step}}}};
    form->source.step = 1;
    form->positions = sc_nest_merged(&form->positions);
    sc_nest_sort(&form->positions, !form->gathers);
    form->positions = sc_nest_merged(&form->positions);
    problem->unit = problem->length == 1 ? 1 : factor_out_unit(form, problem->length);
    problem->span = empty_target ? 0 : span_of(form);
}

static void number_rows(sc_problem *problem)
{
    sc_coordinate *rows = &problem->form.coordinates[0];
    problem->length = sc_nest_count(&problem->form.slice);
    problem->value_step = sc_nest_inner(&problem->form.slice)->step[SC_VALUES];
    problem->span = rows->size;
    problem->unit = rows->size > 1 && problem->length > 0 ? rows->step : problem->length;
    rows->step = 1;
}

static int64_t most_updates_of_a_cell(const sc_nest *positions)
{
    int64_t most = 1;
    for (int i = 0; i < positions->rank; i++)
        most *= positions->axes[i].step[SC_TARGET] == 0 ? positions->axes[i].size : 1;
    return most;
}

void sc_problem_init(sc_problem *problem, const sc_form *lowered, const sc_layout *target,
                     const sc_layout *inputs)
{
    sc_dtype dtype = lowered->has_messages ? inputs[sc_values_input(lowered)].dtype : target->dtype;
    *problem = (sc_problem){.form = *lowered,
                            .uniform = 1,
                            .dtype = dtype,
                            .index_dtype = inputs[SC_IN_INDEX].dtype,
                            .size = sc_dtypes[dtype].size};
    sc_form *form = &problem->form;
    describe_arithmetic(problem);
    if (form->has_messages)
        number_rows(problem);
    else if (sc_nest_count(&form->positions) > 0)
        simplify(problem, sc_layout_elements(target) == 0);
    else
        return;

    problem->count = sc_nest_count(&form->positions);
    problem->long_means = form->reduce == SC_REDUCE_MEAN &&
                          sc_dtypes[problem->accumulator].part == SC_FLOAT32 &&
                          most_updates_of_a_cell(&form->positions) > SC_MEAN_RUN;
    problem->reach = sc_layout_reach(target);
    problem->packed = problem->unit == problem->length && problem->reach == sc_layout_bytes(target);
    problem->lanes = sc_nest_only(&form->positions, SC_TARGET);
    problem->values = sc_nest_only(&form->positions, SC_VALUES);
    problem->index = sc_nest_only(&form->positions, SC_INDEX);
}

int64_t sc_form_if_uniform(sc_form *guess, const sc_problem *problem)
{
    const sc_form *form = &problem->form;
    if (form->gathers || problem->length != 1 || form->positions.rank < 2 ||
        !sc_is_plain_index(problem->index_dtype))
        return 0;
    const sc_axis *last = sc_nest_inner(&form->positions);
    if (last->size < SC_UNIFORM_CELLS || last->step[SC_TARGET] != 1 || last->step[SC_INDEX] != 1)
        return 0;

    *guess = *form;
    guess->slice.rank = 0;
    guess->positions.axes[form->positions.rank - 1].step[SC_INDEX] = 0;
    return last->size;
}

sc_lanes sc_lanes_of(const sc_problem *problem)
{
    const sc_nest *positions = &problem->form.positions;
    sc_nest leading = {0};
    while (leading.rank < positions->rank && positions->axes[leading.rank].step[SC_TARGET] != 0)
        sc_nest_push(&leading, positions->axes[leading.rank]);
    leading = sc_nest_only(&leading, SC_TARGET);

    sc_lanes lanes = {.count = sc_nest_count(&leading)};
    lanes.positions = problem->count / lanes.count;
    lanes.span = problem->span - (sc_nest_span(&leading, SC_TARGET) - 1);
    lanes.step = lanes.count == 1 ? lanes.span : leading.axes[0].step[SC_TARGET];
    lanes.apart = leading.rank == 1 && lanes.step >= lanes.span;
    return lanes;
}

int64_t sc_most_pieces(const sc_problem *problem)
{
    return sc_max(1, sc_row_bytes(problem) / SC_CACHE_LINE);
}

sc_range sc_piece(const sc_problem *problem, int64_t pieces, int64_t piece)
{
    int64_t line = SC_CACHE_LINE / problem->size;
    sc_range lines = sc_part(sc_most_pieces(problem), pieces, piece);
    int64_t first = lines.first * line;
    return (sc_range){first, piece == pieces - 1 ? problem->length - first : lines.count * line};
}
