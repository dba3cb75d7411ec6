#include "engine/gradients.h"

#include "base/element.h"
#include "base/layout.h"
#include "engine/refusal.h"
#include "engine/resolve.h"
#include "plan/copy.h"

#include <math.h>

static double larger(double a, double b)
{
    return a > b ? a : b;
}

/* The largest magnitude in a range of the values that `nest` steps through from `first`. */
static double largest_in(const sc_call *call, const char *first, const sc_nest *nest,
                         sc_range range)
{
    const sc_dtype_kernels *kernels = sc_element_kernels(call);
    int64_t size = call->problem->size, step = sc_nest_inner(nest)->step[SC_VALUES];
    double largest = 0;
    for (sc_strip strip = sc_strips(nest, range, step == 1 ? INT64_MAX : SC_BUFFER / size);
         sc_next_strip(&strip);) {
        const char *values = first + strip.offset[SC_VALUES] * size;
        sc_buffer collected;
        if (step != 1)
            kernels->copy(collected.bytes, 1, values, step, strip.length);
        largest =
            larger(largest, kernels->largest(step != 1 ? collected.bytes : values, strip.length));
    }
    return largest;
}

static double largest_in_row(const sc_call *call, uint32_t source)
{
    const sc_problem *problem = call->problem;
    return largest_in(call, call->values + source * problem->form.source.step * problem->size,
                      &problem->form.slice, (sc_range){0, problem->length});
}

typedef struct bound_job {
    const sc_call *call;
    int64_t messages, tasks;
    sc_nest all; /* of the values */
    _Atomic double value, weight;
} bound_job;

static void raise_to(_Atomic double *bound, double number)
{
    for (double known = *bound; known < number;)
        atomic_compare_exchange_weak(bound, &known, number);
}

static void bound_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    bound_job *job = argument;
    const sc_call *call = job->call;
    const sc_problem *problem = call->problem;
    sc_range own = sc_part(job->messages, job->tasks, (int64_t)task);
    const char *weights = sc_weights_of(call);
    if (weights)
        raise_to(&job->weight,
                 call->kernels->of[problem->accumulator].largest(
                     weights + own.first * sc_dtypes[problem->accumulator].size, own.count));

    /* Reading all the values from end to end is quickest, unless most of them are not used. */
    double largest = 0;
    if (problem->form.source.size / 2 <= job->messages)
        largest = largest_in(call, call->values, &job->all,
                             sc_part(sc_nest_count(&job->all), job->tasks, (int64_t)task));
    else
        for (int64_t i = own.first; i < own.first + own.count; i++)
            largest = larger(largest, largest_in_row(call, call->messages.sources[i]));
    raise_to(&job->value, largest);
}

double sc_bound_messages(const sc_call *call)
{
    sc_segments segments = sc_segments_of(call);
    sc_layout values = sc_without_broadcasts(&call->compute->signature->inputs[SC_IN_VALUES]);
    bound_job job = {.call = call,
                     .messages = segments.starts[*segments.count],
                     .weight = call->problem->form.weights ? 0 : 1};
    if (job.messages == 0)
        return 0;
    job.all = sc_nest_of(&values, &values);
    job.tasks = sc_tasks_for(call->compute, sc_layout_bytes(&values), job.messages);
    sc_run_tasks(call, job.tasks, bound_part, &job);
    return job.value * job.weight;
}

/* Refuses the first of some elements of an input, in row-major order, that is not finite. */
static sc_status check_elements(const sc_call *call, int input, sc_range elements, sc_error *error)
{
    const sc_signature *signature = call->compute->signature;
    const sc_layout *layout = &signature->inputs[input];
    const char *name = signature->op->inputs[input].name, *data = call->compute->inputs[input];
    sc_nest nest = sc_row_major_nest(layout);
    for (int64_t i = elements.first; i < elements.first + elements.count; i++) {
        long double value = sc_element_value(
            layout->dtype, data + sc_nest_offset(&nest, SC_INDEX, i) * call->problem->size);
        if (!isfinite(value))
            return SC_FAIL(error, SC_ERR_INVALID, name, "%s%s is %s, but it must be finite", name,
                           sc_subscript_of(layout, i).bytes,
                           isnan(value) ? "nan"
                           : value > 0  ? "inf"
                                        : "-inf");
    }
    return SC_OK;
}

static sc_status check_message(const sc_call *call, int64_t position, uint32_t source,
                               sc_error *error)
{
    const sc_problem *problem = call->problem;
    if (isinf(largest_in_row(call, source)))
        return check_elements(call, SC_IN_VALUES,
                              (sc_range){source * problem->length, problem->length}, error);
    int weights = problem->form.weights;
    return weights ? check_elements(call, weights, (sc_range){position, 1}, error) : SC_OK;
}

sc_status sc_check_messages(const sc_call *call, sc_error *error)
{
    sc_status status = SC_OK;
    for (sc_range rest = {0, call->problem->count}; rest.count > 0 && status == SC_OK;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        uint32_t keys[SC_BLOCK], sources[SC_BLOCK];
        if (!sc_resolve(call, block, keys) || !sc_read_sources(call, block, sources))
            return sc_refuse_indices(call->compute, call->problem, error);
        for (int64_t i = 0; i < block.count && status == SC_OK; i++)
            if (keys[i] != SC_SKIP && sources[i] != SC_SKIP)
                status = check_message(call, block.first + i, sources[i], error);
    }
    return status;
}
