/* A built-in operator's phase two: check the whole index, and only then write. */
#include "engine/program.h"

#include "engine/resolve.h"
#include "plan/copy.h"
#include "plan/writes.h"

#include <inttypes.h>

typedef struct subscript {
    char text[SC_MAX_RANK * 22 + 1];
} subscript;

/* "[1][2]" */
static subscript subscript_of(const sc_layout *layout, int64_t element)
{
    int64_t at[SC_MAX_RANK];
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        at[axis] = element % layout->shape[axis];
        element /= layout->shape[axis];
    }
    subscript out = {""};
    size_t used = 0;
    for (int axis = 0; axis < layout->rank; axis++)
        used +=
            (size_t)snprintf(out.text + used, sizeof out.text - used, "[%" PRId64 "]", at[axis]);
    return out;
}

static sc_status refuse_index(const sc_call *call, sc_error *error)
{
    const sc_form *form = &call->problem->form;
    sc_bad_index bad;
    if (!sc_find_bad_index(call, &bad))
        return SC_FAIL(error, SC_ERR_INVALID, NULL, "the index changed during the call");

    const sc_signature *signature = call->compute->signature;
    const char *index = signature->op->inputs[SC_IN_INDEX].name;
    int64_t element = form->tuples ? bad.position * form->depth + bad.coordinate
                                   : bad.position * call->problem->length;
    bool would_wrap = bad.value < 0 && form->bounds == SC_BOUNDS_STRICT;
    return SC_FAIL(error, SC_ERR_INVALID, index,
                   "%s%s is %" PRId64 ", but %s has size %" PRId64 " along dim %d%s", index,
                   subscript_of(&signature->inputs[SC_IN_INDEX], element).text, bad.value,
                   signature->op->inputs[SC_IN_TARGET].name, form->coordinates[bad.coordinate].size,
                   form->first_dim + bad.coordinate,
                   would_wrap ? "; a negative index needs bounds \"wrap\" or \"skip\"" : "");
}

static void announce_slice(sc_writes *writes, const sc_problem *problem, int64_t key)
{
    const sc_nest *slice = &problem->form.slice;
    int64_t start = key * problem->unit, step = sc_nest_inner(slice)->step[SC_TARGET];
    if (slice->rank == 1) {
        sc_writes_add(writes, start, step, problem->length);
        return;
    }
    sc_range all = {0, problem->length};
    for (sc_strip strip = sc_strips(slice, all, INT64_MAX); sc_next_strip(&strip);)
        sc_writes_add(writes, start + strip.offset[SC_TARGET], step, strip.length);
}

static void announce_updates(const sc_call *call)
{
    sc_writes writes;
    sc_writes_begin(&writes, call->compute, call->compute->signature->output);
    for (sc_range rest = {0, call->problem->count}; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        int64_t keys[SC_BLOCK];
        sc_resolve(call, block, keys);
        for (int64_t i = 0; i < block.count; i++)
            if (keys[i] >= 0)
                announce_slice(&writes, call->problem, keys[i]);
    }
}

static const sc_mode *mode_of(const sc_call *call)
{
    return call->compute->cache ? call->strategy->cached_mode : call->strategy->mode;
}

static void write_result(sc_call *call)
{
    const sc_compute *compute = call->compute;
    const sc_signature *signature = compute->signature;
    const sc_mode *mode = mode_of(call);
    if (!signature->inplace)
        sc_will_write_all(compute, signature->output);
    else if (compute->will_write && mode->apply)
        announce_updates(call);

    if (!signature->inplace && !call->problem->form.gathers && !call->drafted)
        sc_copy(compute, compute->output, signature->output, compute->inputs[SC_IN_TARGET],
                &signature->inputs[SC_IN_TARGET]);
    if (mode->apply)
        mode->apply(call);
}

static void adopt(sc_call *call, const sc_strategy *strategy)
{
    const sc_compute *compute = call->compute;
    bool gathers = strategy->problem.form.gathers;
    call->strategy = strategy;
    call->problem = &strategy->problem;
    call->target = gathers ? (void *)compute->inputs[SC_IN_TARGET] : compute->output;
    call->values = gathers ? compute->output : (void *)compute->inputs[SC_IN_VALUES];
    call->refused = false;
}

/* The number of the first strategy that takes the index, or -1. */
static int prepare(sc_call *call, const sc_program *program)
{
    for (int i = 0;; i++) {
        adopt(call, &program->strategies[i]);
        mode_of(call)->prepare(call);
        if (!call->refused)
            return i;
        if (i + 1 == program->strategy_count)
            return -1;
    }
}

sc_status sc_program_run(const sc_compute *compute, sc_error *error)
{
    const sc_tiling *tiling = compute->tiling;
    const sc_program *program = tiling->state;
    const sc_machine *machine = compute->signature->machine;
    char *workspace = compute->workspace;
    char *own_cache = workspace + program->kept_at;
    sc_call call = {.compute = compute,
                    .machine = machine,
                    .kernels = machine->kernels,
                    .index = compute->inputs[SC_IN_INDEX],
                    .space = {.kept.memory = compute->cache ? compute->cache : own_cache,
                              .scratch.memory = workspace,
                              .cores = tiling->cores}};

    int *choice = sc_take_choice(&call.space.kept);
    if (compute->cache_valid)
        adopt(&call, &program->strategies[*choice]);
    else if ((*choice = prepare(&call, program)) < 0)
        return refuse_index(&call, error);
    write_result(&call);
    return SC_OK;
}
