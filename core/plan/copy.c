#include "plan/copy.h"

#include "base/layout.h"
#include "plan/nest.h"
#include "runtime/machine.h"

typedef struct copy_job {
    const sc_kernels *kernels;
    sc_dtype dtype;
    char *to;
    const char *from;
    sc_nest nest;
    int64_t count, tasks;
    bool streaming;
} copy_job;

static void copy_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const copy_job *copy = argument;
    size_t size = sc_dtype_size(copy->dtype);
    const int64_t *step = sc_nest_inner(&copy->nest)->step;
    sc_range part = sc_part(copy->count, copy->tasks, (int64_t)task);

    for (sc_strip strip = sc_strips(&copy->nest, part, INT64_MAX); sc_next_strip(&strip);) {
        char *to = copy->to + strip.offset[SC_TARGET] * size;
        const char *from = copy->from + strip.offset[SC_VALUES] * size;
        if (copy->streaming)
            copy->kernels->stream(to, from, strip.length * size, sc_ahead(from, SC_READ_AHEAD));
        else
            copy->kernels->of[copy->dtype].copy(to, step[SC_TARGET], from, step[SC_VALUES],
                                                strip.length);
    }
    if (copy->streaming)
        copy->kernels->fence();
}

void sc_copy(const sc_compute *compute, void *to, const sc_layout *to_layout, const void *from,
             const sc_layout *from_layout)
{
    const sc_machine *machine = compute->signature->machine;
    sc_layout distinct = sc_without_broadcasts(to_layout);
    int64_t bytes = sc_layout_bytes(&distinct);
    if (bytes == 0)
        return;

    copy_job copy = {.kernels = machine->kernels,
                     .dtype = distinct.dtype,
                     .to = to,
                     .from = from,
                     .nest = sc_nest_of(&distinct, from_layout),
                     .count = sc_layout_elements(&distinct)};
    const sc_axis *inner = sc_nest_inner(&copy.nest);
    copy.tasks = sc_tasks_for(compute, 2 * (uint64_t)bytes, copy.count);
    copy.streaming = bytes > machine->shared_cache / 2 && inner->size >= 256 &&
                     inner->step[SC_TARGET] == 1 && inner->step[SC_VALUES] == 1;
    compute->parallel_for(compute, copy.tasks, copy_part, &copy);
}

sc_layout sc_without_broadcasts(const sc_layout *layout)
{
    sc_layout distinct = *layout;
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->strides[axis] == 0)
            distinct.shape[axis] = sc_min(layout->shape[axis], 1);
    return distinct;
}

sc_layout sc_compacted(const sc_layout *layout)
{
    sc_layout distinct = sc_without_broadcasts(layout);
    sc_layout compact = sc_layout_densified(&distinct);
    for (int axis = 0; axis < layout->rank; axis++) {
        compact.shape[axis] = layout->shape[axis];
        compact.strides[axis] *= layout->strides[axis] != 0;
    }
    return compact;
}

static int64_t grains_in(const sc_signature *signature, uint64_t traffic)
{
    const sc_machine *machine = signature->machine;
    return (int64_t)(traffic / (uint64_t)machine->grain);
}

unsigned sc_cores_for(const sc_signature *signature, uint64_t traffic)
{
    return (unsigned)sc_clamp(grains_in(signature, traffic), 1, signature->workers);
}

int64_t sc_tasks_on(const sc_signature *signature, int64_t cores, uint64_t traffic)
{
    /* Several a core, so that a slow core takes fewer; and short, so that a helper can leave. */
    int64_t grains = grains_in(signature, traffic);
    return cores == 1 ? 1 : sc_max(sc_clamp(2 * grains, 1, 8 * cores), grains / 16);
}

int64_t sc_tasks_for(const sc_compute *compute, uint64_t traffic, int64_t items)
{
    return sc_clamp(sc_tasks_on(compute->signature, compute->tiling->cores, traffic), 1, items);
}
