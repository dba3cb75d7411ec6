/* Phase two. */
#include "base/dtype.h"
#include "base/layout.h"
#include "base/sized.h"
#include "plan/copy.h"
#include "plan/plan.h"
#include "plan/writes.h"

#include <inttypes.h>
#include <string.h>

typedef struct extent {
    uintptr_t start;
    uint64_t size;
} extent;

static extent extent_of(const void *data, const sc_layout *layout)
{
    return (extent){(uintptr_t)data, (uint64_t)sc_layout_reach(layout)};
}

static bool intersect(extent a, extent b)
{
    return a.size > 0 && b.size > 0 && (a.start - b.start < b.size || b.start - a.start < a.size);
}

static sc_status check_tensor(const char *name, extent data, sc_dtype dtype, extent workspace,
                              sc_error *error)
{
    if (data.size > 0 && data.start == 0)
        return SC_FAIL(error, SC_ERR_MISSING, name, "the data of %s is NULL", name);
    if (data.size > 0 && data.start % sc_dtype_alignment(dtype) != 0)
        return SC_FAIL(error, SC_ERR_INVALID, name, "the data of %s is not aligned to %zu bytes",
                       name, sc_dtype_alignment(dtype));
    if (intersect(data, workspace))
        return SC_FAIL(error, SC_ERR_INVALID, "workspace", "the workspace overlaps %s", name);
    return SC_OK;
}

/* Whether an input shares bytes with the output or a written input, other than by being it. */
static bool overlaps_write_set(const sc_plan *plan, const sc_binding *binding, size_t input)
{
    extent own = extent_of(binding->inputs[input], &plan->inputs[input]);
    for (size_t i = 0; plan->written >> i; i++)
        if (plan->written >> i & 1 && i != input &&
            intersect(own, extent_of(binding->inputs[i], &plan->inputs[i])))
            return true;
    return !plan->inplace && intersect(own, extent_of(binding->output, &plan->info.output));
}

static sc_status check_tensors(const sc_plan *plan, const sc_binding *binding, sc_error *error)
{
    extent workspace = {(uintptr_t)binding->workspace, plan->info.workspace_size};
    extent output = extent_of(binding->output, &plan->info.output);
    if (plan->inplace && output.size > 0 && binding->inputs[0] != binding->output)
        return SC_FAIL(error, SC_ERR_INVALID, "out", "in place, out must be %s itself",
                       plan->op->inputs[0].name);

    sc_status status = check_tensor("out", output, plan->info.output.dtype, workspace, error);
    for (size_t i = 0; status == SC_OK && i < plan->op->input_count; i++) {
        const char *name = plan->op->inputs[i].name;
        extent input = extent_of(binding->inputs[i], &plan->inputs[i]);
        bool exempt = plan->overlaps >> i & 1 || (plan->inplace && i == 0);
        if (!exempt && overlaps_write_set(plan, binding, i))
            return SC_FAIL(error, SC_ERR_INVALID, name,
                           "%s overlaps %s, but the request did not declare that", name,
                           plan->written > 1 ? "an operand that is written" : "the output");
        status = check_tensor(name, input, plan->inputs[i].dtype, workspace, error);
    }
    return status;
}

static sc_status check_binding(const sc_plan *plan, const sc_binding *binding, sc_error *error)
{
    uint64_t given = binding->workspace ? binding->workspace_size : 0;
    if (given < plan->info.workspace_size)
        return SC_FAIL(error, SC_ERR_INVALID, "workspace",
                       "the workspace has %" PRIu64 " bytes, but the plan needs %" PRIu64, given,
                       plan->info.workspace_size);
    if ((uintptr_t)binding->cache % SC_CACHE_LINE != 0)
        return SC_FAIL(error, SC_ERR_INVALID, "cache", "the cache is not aligned to %d bytes",
                       SC_CACHE_LINE);
    return check_tensors(plan, binding, error);
}

static void run_on_pool(const sc_compute *compute, size_t count, sc_task_fn *task, void *argument)
{
    sc_pool_for(compute->scheduler, compute->tiling->cores, count, task, argument);
}

static sc_workspace carve_aligned(const sc_plan *plan, char *memory)
{
    sc_arena arena = {0};
    if (plan->info.workspace_size > 0)
        arena.memory = memory + -(uintptr_t)memory % SC_CACHE_LINE;
    return sc_plan_carve(plan, &arena);
}

/* The operator may have changed little of its output, and a log should take only that. */
static void store_staged(const sc_plan *plan, const sc_compute *compute, void *output)
{
    const sc_layout *layout = &plan->info.output;
    if (!compute->will_write || !compute->exact_writes || !sc_layout_is_dense(layout)) {
        sc_will_write_all(compute, layout);
        sc_copy(compute, output, layout, compute->output, &plan->seen_output);
        return;
    }
    sc_writes writes = sc_writes_begin(compute, layout);
    sc_writes_add_changes(&writes, output, compute->output, sc_layout_bytes(layout));
    sc_writes_end(&writes);
    sc_copy_changed_lines(output, 0, compute->output, sc_layout_bytes(layout));
}

static sc_status run(const sc_plan *plan, const sc_binding *binding, sc_pause *pause,
                     sc_error *error)
{
    if (pause && !(plan->op->flags & SC_OP_PAUSES))
        return SC_FAIL(error, SC_ERR_INVALID, "waits", "a plug-in cannot wait after its checks");
    sc_workspace parts = carve_aligned(plan, binding->workspace);
    const void *inputs[SC_MAX_INPUTS] = {0};
    void *written[SC_MAX_INPUTS] = {0};
    void *cache = plan->info.cache_size > 0 ? binding->cache : NULL;
    sc_compute compute = {.signature = &plan->signature,
                          .tiling = &plan->tiling,
                          .inputs = inputs,
                          .output = plan->staged_output ? parts.output : binding->output,
                          .workspace = parts.scratch,
                          .parallel_for = run_on_pool,
                          .cache = cache,
                          .cache_valid = cache && binding->cache_valid,
                          .will_write = binding->will_write,
                          .scheduler = plan->runtime->pool,
                          .written = written,
                          .written_contexts = binding->written_contexts,
                          .exact_writes = binding->exact_writes,
                          .pause = pause};

    for (size_t i = 0; i < plan->op->input_count; i++) {
        inputs[i] = plan->staged_inputs >> i & 1 ? parts.inputs[i] : binding->inputs[i];
        if (plan->staged_inputs >> i & 1 && !sc_resumes(&compute))
            sc_copy(&compute, parts.inputs[i], &plan->seen_inputs[i], binding->inputs[i],
                    &plan->inputs[i]);
        if (plan->op->inputs[i].flags & SC_PORT_WRITTEN)
            written[i] = (void *)binding->inputs[i];
    }
    if (!(plan->op->flags & SC_OP_DIRECT)) {
        if (!plan->staged_output)
            sc_will_write_all(&compute, &plan->info.output);
        /* Cells that compute leaves unwritten must not show what the memory held before. */
        if (compute.output)
            memset(compute.output, 0, sc_layout_bytes(&plan->seen_output));
    }

    sc_status status = plan->op->compute(&compute, error);
    if (status == SC_OK && plan->staged_output)
        store_staged(plan, &compute, binding->output);
    return status;
}

sc_status sc_plan_execute(const sc_plan *plan, const sc_binding *binding, sc_pause *pause,
                          sc_error *error)
{
    if (!plan)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "the plan is NULL");
    sc_error cause = {0};
    sc_status status = sc_check_size(binding, sizeof *binding, "sc_binding", &cause);
    if (status == SC_OK)
        status = check_binding(plan, binding, &cause);
    if (status == SC_OK) {
        uint64_t float_mode = sc_float_mode_enter();
        status = run(plan, binding, pause, &cause);
        sc_float_mode_leave(float_mode);
    }
    return sc_blame(plan->op, status, &cause, error);
}

sc_status sc_execute(const sc_plan *plan, const sc_binding *binding, sc_error *error)
{
    return sc_plan_execute(plan, binding, NULL, error);
}
