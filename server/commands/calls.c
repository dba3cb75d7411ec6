#include "server/commands/calls.h"

#include "server/commands/run.h"
#include "server/commands/stream_queue.h"

/* Phase one of a call that runs later, as an executor or on a stream. It needs no claims. */
typedef struct preparation {
    st_command command;
    const st_call *call;
    const st_launch *launch; /* NULL for an executor */
    bool repeatable;
    st_prepared *prepared;
} preparation;

/* Copies the outlines of the tensors that the call names, as they are at one instant. */
static bool look_up(const preparation *self, st_outline *stored, wire_fault *fault)
{
    st_state *state = self->command.state;
    const st_caller *caller = self->command.result->caller;
    const sc_op *op = self->call->op;
    st_store_lock(state->store);
    st_stream *stream =
        self->launch ? st_stream_find(state, caller, self->launch->stream, fault) : NULL;
    bool valid = stream || !self->launch;
    for (size_t i = 0; i <= op->input_count && valid; i++) {
        const wire_operand *operand = st_call_stored(self->call, i);
        if (!operand)
            continue;
        st_tensor *tensor;
        valid = st_gate_find(state->store, caller, operand->name, st_slot_is_written(op, i),
                             &tensor, fault);
        stored[i] = st_stream_outline(stream, tensor, operand->name);
    }
    st_store_unlock(state->store);
    return valid;
}

static st_pool plan(st_command *command)
{
    preparation *self = (preparation *)command;
    wire_fault *fault = &command->result->fault;
    st_outline stored[ST_MAX_SLOTS] = {0};
    if (look_up(self, stored, fault))
        self->prepared = st_prepared_create(command->state, command->result->allocator, self->call,
                                            stored, ST_FOR_LATER, fault);
    return self->prepared ? st_pool_or_inline(self->prepared->load_cost) : ST_INLINE;
}

static void load(st_command *command)
{
    preparation *self = (preparation *)command;
    st_prepared_load(self->prepared, self->call, false, command->result);
    self->prepared->load_cost = 0;
}

static void finish(st_command *command, st_ready_queue *ready)
{
    preparation *self = (preparation *)command;
    st_state *state = command->state;
    st_result *result = command->result;
    if (result->fault.cause != WIRE_OK) {
        st_prepared_destroy(self->prepared);
        st_command_finish(command, ready);
    } else if (!self->launch) {
        st_executor_add(self->prepared, result->caller, self->repeatable, &result->executor,
                        &result->fault);
        st_command_finish(command, ready);
    } else {
        st_source source = {.prepared = self->prepared};
        const st_launch *launch = self->launch;
        st_memory_free(state->memory, self);
        st_prepared_describe(source.prepared, &result->executor);
        st_run_start(state, source, launch, result);
    }
}

static void prepare(st_state *state, const st_call *call, const st_launch *launch, bool repeatable,
                    st_result *result)
{
    static const st_command_kind kind = {.place = plan, .perform = load, .finish = finish};
    preparation *self = st_command_create(state, &kind, sizeof *self, result);
    if (!self) {
        st_result_complete(result);
        return;
    }
    self->call = call;
    self->launch = launch;
    self->repeatable = repeatable;
    st_command_start(&self->command);
}

void st_call_run(st_state *state, const st_caller *caller, const st_call *call,
                 const st_launch *launch, st_result *result)
{
    st_result_begin(state, caller, result);
    if (launch->stream)
        prepare(state, call, launch, false, result);
    else
        st_run_start(state, (st_source){.call = call}, launch, result);
}

void st_executor_create(st_state *state, const st_caller *caller, const st_call *call,
                        bool repeatable, st_result *result)
{
    st_result_begin(state, caller, result);
    prepare(state, call, NULL, repeatable, result);
}

void st_executor_run(st_state *state, const st_caller *caller, const char *id,
                     const st_launch *launch, st_result *result)
{
    st_result_begin(state, caller, result);
    st_executor *executor =
        st_executor_acquire(state, caller, id, &result->executor, &result->fault);
    if (executor)
        st_run_start(state, (st_source){.executor = executor}, launch, result);
    else
        st_result_complete(result);
}
