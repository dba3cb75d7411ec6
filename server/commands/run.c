#include "server/commands/run.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "server/commands/audit.h"
#include "server/commands/condition.h"
#include "server/commands/execute.h"
#include "server/commands/stream_queue.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

typedef struct run {
    st_command command;
    st_source source;
    st_prepared *prepared;
    st_claim *claims[ST_MAX_SLOTS]; /* NULL for a slot that has no name */
    st_execution execution;
    bool is_inline;
    st_condition condition; /* borrowed, so never on a stream */
    st_receipt receipt;     /* if the condition has a key */

    /* What is needed of st_launch, which a run on a stream outlives. */
    st_claim *workspace_claim;
    char workspace_name[WIRE_NAME_MAX + 1];
    wire_view workspace_view;
    uint64_t declared_workspace;
    bool read_stored;
} run;

typedef struct streamed_run {
    run run;
    st_stream_item item;
    st_caller caller; /* a copy, since the request ends first */
    st_result result; /* nobody waits for it; the stream picks up its fault */
} streamed_run;

/* Binding */

/* The layout of a claim's tensor, or else the one that a call queued on `stream` will give it. */
static const sc_layout *layout_of(const st_claim *claim, const st_stream *stream)
{
    if (!claim)
        return NULL;
    const st_tensor *tensor = st_claim_tensor(claim);
    return tensor ? &tensor->layout : stream ? st_stream_future_layout(stream, claim->name) : NULL;
}

static bool check_slot(const st_prepared *prepared, const st_slot *slot, const sc_layout *found,
                       wire_fault *fault)
{
    if (!found)
        return (prepared->creates && slot == st_prepared_output(prepared)) ||
               WIRE_FAIL(fault, WIRE_CONFLICT, slot->field,
                         "%s: %s was planned as tensor \"%s\", which no longer exists",
                         prepared->op->name, slot->field, slot->name);
    const sc_layout *planned = &slot->stored;
    return (found->dtype == planned->dtype && sc_layout_same_shape(found, planned)) ||
           WIRE_FAIL(fault, WIRE_CONFLICT, slot->field,
                     "%s: %s was planned with tensor \"%s\" as %s %s, but that is now %s %s",
                     prepared->op->name, slot->field, slot->name, sc_dtypes[planned->dtype].name,
                     sc_shape_text_of(planned->rank, planned->shape).text,
                     sc_dtypes[found->dtype].name,
                     sc_shape_text_of(found->rank, found->shape).text);
}

static bool check_workspace_size(const st_prepared *prepared, uint64_t size, const char *field,
                                 wire_fault *fault)
{
    return size >= prepared->info->workspace_size ||
           WIRE_FAIL(fault, WIRE_INVALID, field,
                     "%s: %s is %" PRIu64 " bytes, but the call needs %" PRIu64, prepared->op->name,
                     field, size, prepared->info->workspace_size);
}

static bool bind_workspace(const run *self, const st_stream *stream, st_execution *execution,
                           wire_fault *fault)
{
    const st_prepared *prepared = self->prepared;
    wire_operand operand = {WIRE_OPERAND_VIEW, self->workspace_name, .view = self->workspace_view};
    st_slot slot = {.field = "workspace"};
    if (!st_slot_resolve(&slot, &operand, layout_of(self->workspace_claim, stream), fault))
        return false;
    if (!sc_layout_is_dense(&slot.layout))
        return WIRE_FAIL(fault, WIRE_INVALID, slot.field,
                         "%s: workspace has strides %s, but it must be contiguous",
                         prepared->op->name,
                         sc_shape_text_of(slot.layout.rank, slot.layout.strides).text);
    for (size_t i = 0; i < prepared->slot_count; i++)
        if (st_slots_overlap(&slot, &prepared->slots[i]))
            return WIRE_FAIL(fault, WIRE_INVALID, slot.field,
                             "%s: workspace overlaps %s in tensor \"%s\", but it must be apart "
                             "from every operand",
                             prepared->op->name, prepared->slots[i].field, slot.name);
    execution->workspace_offset = slot.offset;
    return check_workspace_size(prepared, sc_layout_bytes(&slot.layout), slot.field, fault);
}

/* Needs the granted claims or, for a run that is about to join `stream`, the store's lock. */
static bool bind(const run *self, const st_stream *stream, st_execution *execution,
                 wire_fault *fault)
{
    st_prepared *prepared = self->prepared;
    *execution = (st_execution){prepared, self->claims, self->workspace_claim,
                                .read_stored = self->read_stored};
    for (size_t i = 0; i < prepared->slot_count; i++)
        if (self->claims[i] &&
            !check_slot(prepared, &prepared->slots[i], layout_of(self->claims[i], stream), fault))
            return false;
    return check_workspace_size(prepared, self->declared_workspace, "workspace_size", fault) &&
           (!self->workspace_claim || bind_workspace(self, stream, execution, fault));
}

/* The command */

static bool plan(run *self, st_result *result)
{
    const sc_layout *stored[ST_MAX_SLOTS];
    for (size_t i = 0; i < ST_MAX_SLOTS; i++)
        stored[i] = layout_of(self->claims[i], NULL);
    self->prepared =
        st_prepared_create(self->command.state, self->source.call, stored, true, &result->fault);
    if (self->prepared)
        st_prepared_describe(self->prepared, &result->executor);
    return self->prepared != NULL;
}

static bool condition_holds(const run *self, wire_fault *fault)
{
    const st_claim *subject = self->claims[self->prepared->slot_count - 1];
    for (size_t i = 0; !subject && i < self->prepared->slot_count; i++)
        subject = self->claims[i];
    if (!subject)
        return !self->condition.if_match ||
               WIRE_FAIL(fault, WIRE_PRECONDITION, "If-Match",
                         "If-Match was sent, but the call names no stored tensor");
    return st_condition_holds(self->command.state, self->condition, subject->name,
                              st_claim_tensor(subject), NULL, fault);
}

static st_pool place(st_command *command)
{
    run *self = (run *)command;
    st_result *result = command->result;
    if ((!self->prepared && !plan(self, result)) ||
        !bind(self, NULL, &self->execution, &result->fault) ||
        !condition_holds(self, &result->fault))
        return ST_INLINE;
    st_pool pool = st_execution_pool(&self->execution, &command->may_block);
    self->is_inline = pool == ST_INLINE;
    return pool;
}

static void perform(st_command *command)
{
    run *self = (run *)command;
    const st_call *call = self->source.call;
    if (self->condition.key) {
        self->receipt.layout = self->prepared->info->output;
        self->execution.receipt = &self->receipt;
    }
    if ((!call || st_prepared_load(self->prepared, call, true, command->result)) &&
        st_execute(&self->execution, command->result) && self->is_inline)
        command->state->inline_calls++;
}

static void release_source(st_state *state, st_source source, st_prepared *prepared, bool succeeded)
{
    if (source.executor)
        st_executor_release(state, source.executor, succeeded);
    else
        st_prepared_destroy(prepared);
}

static void finish(st_command *command, st_ready_queue *ready)
{
    run *self = (run *)command;
    command->result->dated = true; /* also one that names no tensor, and so waits for no flush */
    release_source(command->state, self->source, self->prepared,
                   command->result->fault.cause == WIRE_OK);
    st_command_finish(command, ready);
}

static void claim_names(run *self, const st_launch *launch)
{
    const st_prepared *prepared = self->prepared;
    const sc_op *op = prepared ? prepared->op : self->source.call->op;
    for (size_t i = 0; i <= op->input_count; i++) {
        const wire_operand *operand = prepared ? NULL : st_call_stored(self->source.call, i);
        const char *name = prepared ? prepared->slots[i].name : operand ? operand->name : "";
        if (name[0])
            self->claims[i] = st_claims_add(&self->command.claims, name, st_slot_is_written(op, i));
    }
    if (launch->workspace.name) {
        memcpy(self->workspace_name, launch->workspace.name,
               strnlen(launch->workspace.name, WIRE_NAME_MAX));
        self->workspace_view = launch->workspace.view;
        self->workspace_claim = st_claims_add(&self->command.claims, self->workspace_name, true);
    }
    self->declared_workspace = launch->has_workspace_size ? launch->workspace_size : UINT64_MAX;
    self->read_stored = launch->read_stored && !launch->stream;
    self->command.may_block = launch->may_block;
    self->condition = launch->condition;
    if (launch->condition.key) {
        self->receipt = (st_receipt){*launch->condition.key, .queued = launch->stream != NULL};
        self->condition.key = &self->receipt.key;
    }
    assert(!launch->stream || (!launch->condition.if_match && !launch->condition.if_none_match));
}

/* Streams */

static void free_streamed(streamed_run *self)
{
    st_command *command = &self->run.command;
    for (unsigned i = 0; i < command->claims.count; i++)
        st_tensor_drop(command->claims.items[i].pinned);
    release_source(command->state, self->run.source, self->run.prepared, false);
    st_memory_free(command->state->memory, self);
}

static void finish_streamed(st_command *command, st_ready_queue *ready)
{
    streamed_run *self = (streamed_run *)command;
    st_stream_leave(&self->item, ready);
    free_streamed(self);
}

/* With the lock. */
static bool join(streamed_run *self, const char *id, st_ready_queue *ready, st_result *result)
{
    wire_fault *fault = &result->fault;
    st_command *command = &self->run.command;
    st_stream *stream = st_stream_find(command->state, &self->caller, id, fault);
    st_execution unused;
    if (!stream || !st_gate_open(command->state->store, &self->caller, &command->claims, fault) ||
        !bind(&self->run, stream, &unused, fault) || !st_command_admit(command, fault)) {
        st_claims_close(command->state->store, &command->claims);
        return false;
    }
    for (unsigned i = 0; i < command->claims.count; i++)
        st_claim_pin(&command->claims.items[i]);
    if (self->run.source.executor)
        st_executor_spend(command->state, self->run.source.executor);
    st_audit_list_writes(&command->claims, result->caller);
    st_stream_join(stream, &self->item, ready);
    return true;
}

static void start_streamed(streamed_run *self, const char *id, st_result *result)
{
    st_state *state = self->run.command.state;
    const st_prepared *prepared = self->run.prepared;
    const st_slot *output = st_prepared_output(prepared);
    self->caller = *result->caller;
    self->caller.written = NULL;
    st_result_begin(state, &self->caller, &self->result);
    self->run.command.result = &self->result;
    self->item = (st_stream_item){.command = &self->run.command,
                                  .is_call = true,
                                  .output = prepared->creates ? output->name : NULL,
                                  .layout = &output->stored};
    memcpy(result->tensor.name, output->name, sizeof output->name);
    result->tensor.layout = sc_layout_densified(&output->layout);

    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    bool joined = false;
    if (!output->name[0]) {
        wire_fault_set(&result->fault, WIRE_INVALID, "stream",
                       "%s: a call on a stream must store its result, so give out or inplace",
                       prepared->op->name);
    } else if (st_memory_has_room(state->memory, &result->fault)) {
        st_store_lock(state->store);
        joined = join(self, id, &ready, result);
        st_store_unlock(state->store);
    }
    if (!joined)
        free_streamed(self);
    result->dated = joined; /* being queued promises nothing, so the answer waits for no flush */
    st_result_complete(result);
    st_commands_run(&ready);
}

void st_run_start(st_state *state, st_source source, const st_launch *launch, st_result *result)
{
    static const st_command_kind direct = {place, perform, .finish = finish};
    static const st_command_kind streamed = {place, perform, .finish = finish_streamed};

    st_prepared *prepared =
        source.executor ? st_executor_prepared(source.executor) : source.prepared;
    run *self = launch->stream ? st_command_create(state, &streamed, sizeof(streamed_run), result)
                               : st_command_create(state, &direct, sizeof(run), result);
    if (!self) {
        release_source(state, source, prepared, false);
        st_result_complete(result);
        return;
    }
    self->source = source;
    self->prepared = prepared;
    claim_names(self, launch);
    if (launch->stream)
        start_streamed((streamed_run *)self, launch->stream, result);
    else
        st_command_start(&self->command);
}
