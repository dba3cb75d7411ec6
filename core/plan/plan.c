/* Phase one. */
#include "plan/plan.h"

#include "base/alloc.h"
#include "base/layout.h"
#include "base/sized.h"
#include "plan/copy.h"
#include "plan/prototype.h"

#include <inttypes.h>

sc_status sc_blame(const sc_op *op, sc_status status, const sc_error *cause, sc_error *error)
{
    if (status == SC_OK)
        return SC_OK;
    return SC_FAIL(error, status, cause->field, "%s: %s", op->name,
                   cause->message[0] ? cause->message : "failed without giving a reason");
}

/* Moves strings and lists into the plan's tail, and returns the operator's state. */
static void *carve_tail(const sc_op *op, sc_value *attrs, sc_arena *tail)
{
    void *state = sc_arena_take(tail, 1, op->state_size);
    for (sc_value *attr = attrs; attr < attrs + op->attr_count; attr++) {
        if (attr->kind == SC_VALUE_STRING) {
            size_t size = strlen(attr->as.string) + 1;
            char *copy = sc_arena_take(tail, size, 1);
            if (copy)
                attr->as.string = memcpy(copy, attr->as.string, size);
        } else if (attr->kind == SC_VALUE_INTS && attr->as.ints.count > 0) {
            int64_t *copy = sc_arena_take(tail, attr->as.ints.count, sizeof *copy);
            if (copy)
                attr->as.ints.items =
                    memcpy(copy, attr->as.ints.items, attr->as.ints.count * sizeof *copy);
        }
    }
    return state;
}

static sc_plan *new_plan(sc_runtime *runtime, const sc_op *op, const sc_request *request,
                         const sc_layout *inputs, sc_value *attrs)
{
    sc_arena tail = {0};
    carve_tail(op, attrs, &tail);
    const sc_allocator *allocator = request->allocator ? request->allocator : runtime->allocator;
    sc_plan *plan = sc_allocate_zeroed(allocator, sc_saturating_add(sizeof *plan, tail.used));
    if (!plan)
        return NULL;

    plan->runtime = runtime;
    plan->allocator = allocator;
    plan->op = op;
    plan->overlaps = request->overlaps;
    plan->written = request->inplace;
    for (size_t i = 0; i < op->input_count; i++)
        if (op->inputs[i].flags & SC_PORT_WRITTEN)
            plan->written |= UINT32_C(1) << i;
    plan->inplace = plan->written & 1;
    plan->tiling.state = carve_tail(op, attrs, &(sc_arena){.memory = (char *)plan->tail});
    memcpy(plan->inputs, inputs, op->input_count * sizeof *inputs);
    memcpy(plan->attrs, attrs, op->attr_count * sizeof *attrs);
    plan->signature = (sc_signature){.op = op,
                                     .inputs = plan->inputs,
                                     .attrs = plan->attrs,
                                     .scalars = request->scalars,
                                     .workers = runtime->workers,
                                     .machine = &runtime->machine};
    for (size_t i = 0; i < op->input_count; i++)
        plan->signature.absent |= (uint32_t)!request->inputs[i] << i;
    return plan;
}

static sc_status infer_output(sc_plan *plan, sc_error *error)
{
    const sc_op *op = plan->op;
    sc_layout result = {0};
    sc_status status = op->verify ? op->verify(&plan->signature, error) : SC_OK;
    if (status == SC_OK)
        status = op->infer_shape(&plan->signature, &result, error);
    memset(result.strides, 0, sizeof result.strides);
    if (status == SC_OK)
        status = sc_layout_check(&result, "out", error);
    if (status != SC_OK)
        return status;
    if (!(op->output.dtypes & SC_DTYPE_BIT(result.dtype)))
        return SC_FAIL(error, SC_ERR_INTERNAL, NULL, "infers %s, which its prototype does not list",
                       sc_dtype_name(result.dtype));
    plan->info.output = sc_layout_densified(&result);
    return SC_OK;
}

static sc_status check_destination(const sc_layout *given, const sc_layout *result,
                                   const char *name, sc_error *error)
{
    sc_status status = sc_layout_check(given, name, error);
    if (status != SC_OK)
        return status;
    if (given->dtype != result->dtype)
        return SC_FAIL(error, SC_ERR_INVALID, name, "%s has dtype %s, but the result has %s", name,
                       sc_dtype_name(given->dtype), sc_dtype_name(result->dtype));
    if (!sc_layout_same_shape(given, result))
        return SC_FAIL(error, SC_ERR_INVALID, name, "%s has shape %s, but the result has %s", name,
                       sc_shape_text_of(given->rank, given->shape).text,
                       sc_shape_text_of(result->rank, result->shape).text);
    if (sc_layout_overlaps_itself(given))
        return SC_FAIL(error, SC_ERR_INVALID, name,
                       "%s has shape %s and strides %s, but a destination must not overlap itself",
                       name, sc_shape_text_of(given->rank, given->shape).text,
                       sc_shape_text_of(given->rank, given->strides).text);
    return SC_OK;
}

/* A written input cannot be staged, so it must be apart from everything else that is written. */
static sc_status check_written(const sc_plan *plan, sc_error *error)
{
    sc_status status = SC_OK;
    for (size_t i = 1; i < plan->op->input_count && status == SC_OK; i++) {
        const char *name = plan->op->inputs[i].name;
        if ((plan->written & plan->overlaps) >> i & 1)
            return SC_FAIL(error, SC_ERR_INVALID, name,
                           "%s overlaps another operand that is written, but they must be apart",
                           name);
        if (plan->written >> i & 1)
            status = check_destination(&plan->inputs[i], &plan->inputs[i], name, error);
    }
    return status;
}

static sc_status place_output(sc_plan *plan, const sc_request *request, sc_error *error)
{
    const sc_op *op = plan->op;
    if (plan->inplace && !(op->flags & SC_OP_INPLACE))
        return SC_FAIL(error, SC_ERR_INVALID, "inplace", "this operator cannot work in place");
    const sc_layout *given = plan->inplace ? &plan->inputs[0] : request->output;
    if (!given)
        return SC_OK;
    if (plan->inplace && request->output && !sc_layout_equal(given, request->output))
        return SC_FAIL(error, SC_ERR_INVALID, "out", "in place, out must be %s itself",
                       op->inputs[0].name);

    const char *name = plan->inplace ? op->inputs[0].name : "out";
    sc_status status = check_destination(given, &plan->info.output, name, error);
    plan->info.output = *given;
    return status;
}

static void choose_staging(sc_plan *plan, bool disposable_output)
{
    bool direct = plan->op->flags & SC_OP_DIRECT;
    const sc_layout *output = &plan->info.output;
    bool may_spoil = disposable_output && !plan->inplace && !plan->overlaps;
    plan->staged_output = !direct && !(may_spoil && sc_layout_is_dense(output));
    plan->seen_output = direct ? *output : sc_layout_densified(output);

    for (size_t i = 0; i < plan->op->input_count; i++) {
        const sc_layout *input = &plan->inputs[i];
        bool overlaps = (plan->overlaps & ~plan->written) >> i & 1;
        bool staged = direct ? overlaps : !sc_layout_is_dense(input);
        plan->staged_inputs |= (uint32_t)staged << i;
        plan->seen_inputs[i] = !direct  ? sc_layout_densified(input)
                               : staged ? sc_compacted(input)
                                        : *input;
    }
    plan->signature.inputs = plan->seen_inputs;
    plan->signature.output = &plan->seen_output;
    plan->signature.inplace = direct && plan->inplace;
    plan->signature.disposable_output = may_spoil || plan->staged_output;
}

static uint64_t least_workspace(const sc_runtime *runtime, const sc_op *op)
{
    for (const sc_registration *entry = runtime->registered; entry; entry = entry->next)
        if (entry->op == op)
            return entry->min_workspace;
    return 0;
}

static sc_status choose_tiling(sc_plan *plan, sc_error *error)
{
    const sc_op *op = plan->op;
    sc_tiling *tiling = &plan->tiling;
    uint64_t minimum = least_workspace(plan->runtime, op);
    tiling->mode = "default";
    tiling->workspace_size = minimum;
    tiling->work = (uint64_t)sc_layout_elements(&plan->seen_output);
    tiling->cores = sc_cores_for(&plan->signature, sc_saturating_mul(tiling->work, 8));

    sc_status status = op->tiling ? op->tiling(&plan->signature, tiling, error) : SC_OK;
    tiling->cores = (unsigned)sc_clamp(tiling->cores, 1, plan->runtime->workers);
    if (tiling->workspace_size < minimum)
        tiling->workspace_size = minimum;
    return status;
}

sc_workspace sc_plan_carve(const sc_plan *plan, sc_arena *arena)
{
    sc_workspace parts = {.scratch = sc_arena_take(arena, plan->tiling.workspace_size, 1)};
    for (size_t i = 0; i < plan->op->input_count; i++)
        if (plan->staged_inputs >> i & 1)
            parts.inputs[i] = sc_arena_take(arena, sc_layout_reach(&plan->seen_inputs[i]), 1);
    if (plan->staged_output)
        parts.output = sc_arena_take(arena, sc_layout_bytes(&plan->seen_output), 1);
    return parts;
}

static uint64_t cost_of(const sc_plan *plan)
{
    uint64_t cost = plan->tiling.work;
    if (!plan->signature.inplace)
        cost = sc_saturating_add(cost, sc_layout_elements(&plan->seen_output));
    for (size_t i = 0; i < plan->op->input_count; i++) {
        sc_layout read = sc_without_broadcasts(&plan->seen_inputs[i]);
        /* A plug-in that reduces reads far more than it writes, and may not have said so. */
        if (plan->staged_inputs >> i & 1 || !(plan->op->flags & SC_OP_DIRECT))
            cost = sc_saturating_add(cost, sc_layout_elements(&read));
    }
    return cost;
}

static sc_status summarise(sc_plan *plan, sc_error *error)
{
    sc_arena arena = {0};
    sc_plan_carve(plan, &arena);
    if (arena.used > INT64_MAX - SC_CACHE_LINE)
        return SC_FAIL(error, SC_ERR_INVALID, NULL,
                       "the workspace for %" PRIu64 " steps of work overflows 64 bits",
                       plan->tiling.work);

    sc_plan_info *info = &plan->info;
    info->workspace_size = arena.used ? arena.used + SC_CACHE_LINE : 0; /* room to align it */
    info->cache_size = plan->tiling.cache_size;
    for (size_t i = 0; i < plan->op->input_count; i++)
        if (info->cache_size > 0 && plan->op->inputs[i].flags & SC_PORT_CACHED)
            info->cached_inputs |= UINT32_C(1) << i;
    info->cores = plan->tiling.cores;
    info->mode = plan->tiling.mode;
    info->work = plan->tiling.work;
    info->cost = cost_of(plan);
    info->attrs = plan->attrs;
    return SC_OK;
}

static sc_status complete(sc_plan *plan, const sc_request *request, sc_error *error)
{
    sc_status status = infer_output(plan, error);
    if (status == SC_OK)
        status = place_output(plan, request, error);
    if (status == SC_OK)
        status = check_written(plan, error);
    if (status != SC_OK)
        return status;
    choose_staging(plan, request->disposable_output);
    status = choose_tiling(plan, error);
    return status == SC_OK ? summarise(plan, error) : status;
}

static sc_status create(sc_runtime *runtime, const sc_op *op, const sc_request *request,
                        sc_plan **created, sc_error *error)
{
    sc_layout inputs[SC_MAX_INPUTS];
    sc_value attrs[SC_MAX_ATTRS];
    sc_status status = sc_bind_inputs(op, request, inputs, error);
    if (status == SC_OK)
        status = sc_bind_attrs(op, request, attrs, error);
    if (status != SC_OK)
        return status;

    sc_plan *plan = new_plan(runtime, op, request, inputs, attrs);
    if (!plan)
        return SC_FAIL(error, SC_ERR_RESOURCE, NULL, "out of memory for the plan");
    status = complete(plan, request, error);
    if (status == SC_OK)
        *created = plan;
    else
        sc_plan_destroy(plan);
    return status;
}

sc_status sc_plan_create(sc_runtime *runtime, const sc_op *op, const sc_request *request,
                         sc_plan **plan, sc_error *error)
{
    if (plan)
        *plan = NULL;
    if (!runtime || !op || !plan)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "the %s is NULL",
                       !runtime ? "runtime"
                       : !op    ? "operator"
                                : "place for the plan");
    sc_error cause = {0};
    sc_status status = sc_check_size(request, sizeof *request, "sc_request", &cause);
    if (status == SC_OK)
        status = create(runtime, op, request, plan, &cause);
    return sc_blame(op, status, &cause, error);
}

void sc_plan_destroy(sc_plan *plan)
{
    if (plan)
        sc_release(plan->allocator, plan);
}

const sc_plan_info *sc_plan_describe(const sc_plan *plan)
{
    return &plan->info;
}
