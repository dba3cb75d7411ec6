#include "engine/problem.h"

#include "base/dtype.h"
#include "base/layout.h"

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
static int64_t factor_out_unit(sc_form *form)
{
    int64_t unit = 0;
    for (int i = 0; i < form->positions.rank; i++)
        unit = gcd(form->positions.axes[i].step[SC_TARGET], unit);
    for (int k = 0; k < form->depth; k++)
        unit = gcd(form->coordinates[k].step, unit);
    if (unit == 0)
        return 1;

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
    bool widened = reduces && (problem->dtype == SC_FLOAT16 || problem->dtype == SC_BFLOAT16);
    problem->accumulator = widened ? SC_FLOAT32 : problem->dtype;
    problem->counted = form->reduce == SC_REDUCE_MEAN || (reduces && !form->include_self);
    problem->stateful = widened || problem->counted;
}

void sc_problem_init(sc_problem *problem, const sc_form *lowered, const sc_layout *target,
                     sc_dtype index_dtype)
{
    sc_form *form = &problem->form;
    *form = *lowered;
    problem->count = sc_nest_count(&form->positions);
    problem->length = sc_nest_count(&form->slice);
    problem->uniform = 1;
    problem->dtype = target->dtype;
    problem->index_dtype = index_dtype;
    problem->size = sc_dtypes[target->dtype].size;
    problem->gapless = sc_layout_reach(target) == sc_layout_bytes(target);
    describe_arithmetic(problem);
    problem->span = 0;
    if (problem->count == 0)
        return;

    bool empty_target = sc_layout_elements(target) == 0;
    drop_unused_steps(form, empty_target);
    form->positions = sc_nest_merged(&form->positions);
    form->slice = sc_nest_merged(&form->slice);
    problem->unit = problem->length == 1 ? 1 : factor_out_unit(form);
    problem->span = empty_target ? 0 : span_of(form);
    problem->lanes = sc_nest_only(&form->positions, SC_TARGET);
    problem->values = sc_nest_only(&form->positions, SC_VALUES);
    problem->index = sc_nest_only(&form->positions, SC_INDEX);
}

int64_t sc_form_if_uniform(sc_form *guess, const sc_form *form)
{
    enum { SHORTEST_ROW = 4 };
    if (form->gathers || form->positions.rank < 2 || sc_nest_count(&form->slice) != 1)
        return 0;
    const sc_axis *last = sc_nest_inner(&form->positions);
    if (last->size < SHORTEST_ROW || last->step[SC_TARGET] != 1 || last->step[SC_INDEX] != 1)
        return 0;

    *guess = *form;
    guess->positions.rank--;
    guess->slice = (sc_nest){1, {{last->size, {1, last->step[SC_VALUES], 0}}}};
    return last->size;
}
