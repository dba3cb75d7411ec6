#include "server/commands/run.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "server/commands/audit.h"
#include "server/commands/items.h"
#include "server/commands/stream_queue.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

typedef struct run {
    st_item_list list;
    st_list_item item; /* its condition is borrowed, so it has none on a stream */
    sc_run kernel;
    st_executor *executor;

    /* What is needed of st_launch, which a run on a stream outlives. */
    char workspace_name[WIRE_FULL_NAME_MAX + 1];
    wire_view workspace_view;
    uint64_t declared_workspace;
} run;

typedef struct streamed_run {
    run run;
    st_stream_item item;
    st_caller caller;   /* a copy, since the request ends first */
    st_receipt receipt; /* likewise; it holds its key */
    st_result result;   /* nobody waits for it; the stream picks up its fault */
} streamed_run;

/* Binding */

static bool check_slot(const st_prepared *prepared, const st_slot *slot, st_outline found,
                       wire_fault *fault)
{
    if (!found.exists)
        return (prepared->creates && slot == st_prepared_output(prepared)) ||
               WIRE_FAIL(fault, WIRE_CONFLICT, slot->field,
                         "%s: %s was planned as tensor \"%s\", which no longer exists",
                         prepared->op->name, slot->field, slot->name);
    const sc_layout *now = &found.layout;
    sc_layout planned = slot->is_keyed && found.is_keyed
                            ? sc_layout_with_rows(&slot->stored, now->shape[0])
                            : slot->stored;
    return (found.is_keyed == slot->is_keyed && now->dtype == planned.dtype &&
            sc_layout_same_shape(now, &planned)) ||
           WIRE_FAIL(fault, WIRE_CONFLICT, slot->field,
                     "%s: %s was planned with tensor \"%s\" as %s%s %s, but that is now %s%s %s",
                     prepared->op->name, slot->field, slot->name, slot->is_keyed ? "keyed " : "",
                     sc_dtypes[planned.dtype].name,
                     sc_shape_text_of(planned.rank, planned.shape).text,
                     found.is_keyed ? "keyed " : "", sc_dtypes[now->dtype].name,
                     sc_shape_text_of(now->rank, now->shape).text);
}

static bool check_workspace_size(const st_prepared *prepared, uint64_t size, const char *field,
                                 wire_fault *fault)
{
    return size >= prepared->info->workspace_size ||
           WIRE_FAIL(fault, WIRE_INVALID, field,
                     "%s: %s is %" PRIu64 " bytes, but the call needs %" PRIu64, prepared->op->name,
                     field, size, prepared->info->workspace_size);
}

static bool bind_workspace(run *self, const st_stream *stream, wire_fault *fault)
{
    st_execution *execution = &self->item.execution;
    const st_prepared *prepared = execution->prepared;
    wire_operand operand = {WIRE_OPERAND_VIEW, self->workspace_name, .view = self->workspace_view};
    st_slot slot = {.field = "workspace"};
    st_outline found =
        st_stream_outline(stream, st_claim_tensor(execution->workspace), operand.name);
    if (!wire_name_check(operand.name, slot.field, fault) ||
        !st_slot_resolve(&slot, &operand, &found, fault))
        return false;
    if (slot.is_keyed)
        return st_fail_keyed(fault, slot.field, slot.name, "workspace");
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
static bool bind(run *self, const st_stream *stream, wire_fault *fault)
{
    const st_execution *execution = &self->item.execution;
    const st_prepared *prepared = execution->prepared;
    for (size_t i = 0; i < prepared->slot_count; i++) {
        const st_slot *slot = &prepared->slots[i];
        st_tensor *tensor = st_claim_tensor(execution->claims[i]);
        if (execution->claims[i] && !slot->is_own &&
            !check_slot(prepared, slot, st_stream_outline(stream, tensor, slot->name), fault))
            return false;
    }
    return check_workspace_size(prepared, self->declared_workspace, "workspace_size", fault) &&
           (!execution->workspace || bind_workspace(self, stream, fault));
}

/* The command */

static st_pool place(st_command *command)
{
    run *self = (run *)command;
    return st_item_plan(&self->item) && bind(self, NULL, &command->result->fault)
               ? st_items_place(command)
               : ST_INLINE;
}

static void release_source(st_state *state, st_executor *executor, st_prepared *prepared,
                           bool succeeded)
{
    if (executor)
        st_executor_release(state, executor, succeeded);
    else
        st_prepared_destroy(prepared);
}

static void finish(st_command *command, st_ready_queue *ready)
{
    run *self = (run *)command;
    command->result->dated = true; /* also one that names no tensor, and so waits for no flush */
    release_source(command->state, self->executor, self->item.execution.prepared,
                   command->result->fault.cause == WIRE_OK);
    st_command_finish(command, ready);
}

static void claim_names(run *self, const st_launch *launch)
{
    st_command *command = &self->list.command;
    assert(!launch->stream || (!launch->condition.if_match && !launch->condition.if_none_match));
    self->item.given.condition = launch->condition;
    self->item.given.read_stored = launch->read_stored && !launch->stream;
    self->list.items = &self->item;
    self->list.allocator = command->result->allocator;
    self->list.runs = &self->kernel;
    st_items_add(&self->list, command->result);
    if (launch->workspace.name) {
        memcpy(self->workspace_name, launch->workspace.name,
               strnlen(launch->workspace.name, WIRE_FULL_NAME_MAX));
        self->workspace_view = launch->workspace.view;
        self->item.execution.workspace = st_command_claim(command, self->workspace_name, true);
    }
    self->declared_workspace = launch->has_workspace_size ? launch->workspace_size : UINT64_MAX;
    command->may_block = launch->may_block;
}

/* Streams */

static void free_streamed(streamed_run *self)
{
    st_command *command = &self->run.list.command;
    st_transaction_free(&command->transaction);
    if (self->receipt.key)
        st_key_release(st_store_keys(command->state->store), self->receipt.key);
    release_source(command->state, self->run.executor, self->run.item.execution.prepared, false);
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
    st_command *command = &self->run.list.command;
    st_stream *stream = st_stream_find(command->state, &self->caller, id, fault);
    st_claim_set *claims = &command->transaction.claims;
    if (!stream || !st_gate_open(command->state->store, result->caller, claims, fault) ||
        !bind(&self->run, stream, fault) || !st_command_admit(command, fault)) {
        st_claims_close(command->state->store, claims);
        return false;
    }
    st_claims_pin(claims);
    if (result->caller->receipt) /* which the gate has only now completed */
        self->receipt = *result->caller->receipt;
    if (self->run.executor)
        st_executor_spend(command->state, self->run.executor);
    st_stream_join(stream, &self->item, ready);
    return true;
}

static void start_streamed(streamed_run *self, const char *id, st_result *result)
{
    st_state *state = self->run.list.command.state;
    const st_prepared *prepared = self->run.item.execution.prepared;
    const st_slot *output = st_prepared_output(prepared);
    self->caller = *result->caller;
    self->caller.written = NULL;
    if (self->caller.receipt) {
        self->receipt.key = self->caller.receipt->key;
        self->caller.receipt = &self->receipt;
        st_key_hold(st_store_keys(state->store), self->receipt.key);
    }
    st_result_begin(state, &self->caller, &self->result);
    self->result.queued = result->queued = true;
    self->run.list.command.result = self->run.item.execution.result = &self->result;
    self->item = (st_stream_item){.command = &self->run.list.command,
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
    } else if (result->fault.cause == WIRE_OK &&
               st_memory_has_room(state->memory, &result->fault)) {
        st_audit_list_writes(&self->run.list.command.transaction.claims, result->caller);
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
    static const st_command_kind direct = {place, st_items_perform, .finish = finish};
    static const st_command_kind streamed = {place, st_items_perform, .finish = finish_streamed};

    st_prepared *prepared =
        source.executor ? st_executor_prepared(source.executor) : source.prepared;
    run *self = launch->stream ? st_command_create(state, &streamed, sizeof(streamed_run), result)
                               : st_command_create(state, &direct, sizeof(run), result);
    if (!self) {
        release_source(state, source.executor, prepared, false);
        st_result_complete(result);
        return;
    }
    self->executor = source.executor;
    self->item.given.call = source.call;
    self->item.execution.prepared = prepared;
    claim_names(self, launch);
    if (launch->stream)
        start_streamed((streamed_run *)self, launch->stream, result);
    else
        st_command_start(&self->list.command);
}
