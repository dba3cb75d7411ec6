#include "engine/program.h"

#include "engine/messages.h"
#include "engine/refusal.h"
#include "engine/resolve.h"
#include "plan/copy.h"
#include "plan/plan.h"

static void adopt(sc_call *call, const sc_strategy *strategy, sc_space space)
{
    const sc_compute *compute = call->compute;
    const sc_form *form = &strategy->problem.form;
    call->strategy = strategy;
    call->problem = &strategy->problem;
    call->mode = space.cached ? strategy->cached_mode : strategy->mode;
    call->target = form->gathers ? (void *)compute->inputs[SC_IN_TARGET] : compute->output;
    call->values = form->gathers ? compute->output : (void *)compute->inputs[sc_values_input(form)];
    call->messages = sc_messages_carve(call->problem, call->mode, &space.kept);
    call->space = space;
    call->drafted = false;
    call->refused = false;
    sc_tabulate_lanes(call);
}

/* Returns the number of the first strategy that takes the index, or leaves call->refused set. */
static int prepare(sc_call *call, const sc_program *program, sc_space space)
{
    int choice = program->strategy_count;
    do {
        adopt(call, &program->strategies[--choice], space);
        call->mode->prepare(call);
    } while (call->refused && choice > 0);
    return choice;
}

bool sc_program_pauses(const sc_call *call)
{
    sc_pause *pause = call->compute->pause;
    _Static_assert(sizeof *call <= sizeof pause->state, "a pause holds a call");
    if (!pause || pause->is_checked)
        return false;
    memcpy(pause->state, call, sizeof *call);
    return pause->is_checked = true;
}

static void resume(const sc_compute *compute, sc_call *call, sc_lane_table *lane_table)
{
    memcpy(call, compute->pause->state, sizeof *call);
    call->compute = compute;
    call->lane_table = lane_table;
    sc_tabulate_lanes(call);
}

sc_status sc_program_check(const sc_compute *compute, sc_call *call, sc_lane_table *lane_table,
                           sc_error *error)
{
    if (sc_resumes(compute)) {
        resume(compute, call, lane_table);
        return SC_OK;
    }
    const sc_program *program = compute->tiling->state;
    const sc_machine *machine = compute->signature->machine;
    char *workspace = compute->workspace;
    sc_space space = {.kept.memory = compute->cache ? compute->cache : workspace + program->kept_at,
                      .scratch.memory = workspace,
                      .cores = compute->tiling->cores,
                      .cached = compute->cache != NULL};
    *call = (sc_call){.compute = compute,
                      .machine = machine,
                      .kernels = machine->kernels,
                      .index = compute->inputs[SC_IN_INDEX],
                      .lane_table = lane_table};

    int *choice = sc_take_choice(&space.kept);
    if (compute->cache_valid)
        adopt(call, &program->strategies[*choice], space);
    else
        *choice = prepare(call, program, space);
    return call->refused ? sc_refuse_indices(compute, call->problem, error) : SC_OK;
}

static void announce(sc_call *call)
{
    const sc_compute *compute = call->compute;
    if (!compute->signature->inplace) {
        sc_will_write_all(compute, compute->signature->output);
    } else if (compute->will_write && call->mode->announce) {
        sc_writes writes = sc_writes_begin(compute, compute->signature->output);
        call->mode->announce(call, &writes);
        sc_writes_end(&writes);
    }
}

sc_status sc_program_run(const sc_compute *compute, sc_error *error)
{
    const sc_signature *signature = compute->signature;
    sc_call call;
    sc_lane_table lane_table;
    if (signature->disposable_output && !sc_resumes(compute))
        sc_will_write_all(compute, signature->output);
    sc_status status = sc_program_check(compute, &call, &lane_table, error);
    if (status != SC_OK || sc_program_pauses(&call))
        return status;
    if (!signature->disposable_output)
        announce(&call);
    if (sc_copies_target(signature, &call.problem->form) && !call.drafted)
        sc_copy(compute, compute->output, signature->output, compute->inputs[SC_IN_TARGET],
                &signature->inputs[SC_IN_TARGET]);
    if (call.mode->apply)
        call.mode->apply(&call);
    return SC_OK;
}
