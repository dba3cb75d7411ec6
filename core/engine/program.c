/* A built-in operator's phase two: check the whole index, and only then write. */
#include "engine/program.h"

#include "engine/refusal.h"
#include "engine/resolve.h"
#include "plan/copy.h"

static const sc_mode *mode_of(const sc_call *call)
{
    return call->compute->cache ? call->strategy->cached_mode : call->strategy->mode;
}

static void announce(sc_call *call)
{
    const sc_compute *compute = call->compute;
    if (!compute->signature->inplace) {
        sc_will_write_all(compute, compute->signature->output);
    } else if (compute->will_write && mode_of(call)->announce) {
        sc_writes writes = sc_writes_begin(compute, compute->signature->output);
        mode_of(call)->announce(call, &writes);
        sc_writes_end(&writes);
    }
}

static void write_result(sc_call *call)
{
    const sc_compute *compute = call->compute;
    const sc_signature *signature = compute->signature;
    const sc_mode *mode = mode_of(call);
    announce(call);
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
    call->drafted = false;
    call->refused = false;
    sc_tabulate_lanes(call);
}

/* The number of the first strategy that takes the index, or -1. */
static int prepare(sc_call *call, const sc_program *program)
{
    int choice = program->strategy_count - 1;
    for (; choice >= 0; choice--) {
        adopt(call, &program->strategies[choice]);
        mode_of(call)->prepare(call);
        if (!call->refused)
            break;
    }
    return choice;
}

sc_status sc_program_run(const sc_compute *compute, sc_error *error)
{
    const sc_tiling *tiling = compute->tiling;
    const sc_program *program = tiling->state;
    const sc_machine *machine = compute->signature->machine;
    char *workspace = compute->workspace;
    char *own_cache = workspace + program->kept_at;
    sc_lane_table lane_table;
    sc_call call = {.compute = compute,
                    .machine = machine,
                    .kernels = machine->kernels,
                    .index = compute->inputs[SC_IN_INDEX],
                    .space = {.kept.memory = compute->cache ? compute->cache : own_cache,
                              .scratch.memory = workspace,
                              .cores = tiling->cores,
                              .cached = compute->cache != NULL},
                    .lane_table = &lane_table};

    int *choice = sc_take_choice(&call.space.kept);
    if (compute->cache_valid)
        adopt(&call, &program->strategies[*choice]);
    else if ((*choice = prepare(&call, program)) < 0)
        return sc_refuse_index(compute, &call.problem->form, SC_IN_INDEX, SC_IN_TARGET, error);
    write_result(&call);
    return SC_OK;
}
