#include "server/commands/run.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "server/commands/execute.h"
#include "server/commands/stream_queue.h"

#include <inttypes.h>
#include <string.h>

typedef struct run {
    st_task task;
    st_source source;
    st_program *program;
    st_claim *claims[ST_MAX_SLOTS]; /* NULL for a slot that has no name */

    /* What is needed of st_launch, which a run on a stream outlives. */
    st_claim *workspace_claim;
    char workspace_name[WIRE_NAME_MAX + 1];
    wire_view workspace_view;
    uint64_t declared_workspace;
    bool read_stored;
} run;

typedef struct streamed_run {
    run run;
    st_place place;
    st_result result; /* nobody waits for it; the stream picks up its fault */
} streamed_run;

/* Binding */

/* What a claim's tensor looks like, or will once `stream`, if given, has got this far. */
static const sc_layout *layout_of(const st_claim *claim, const st_stream *stream)
{
    if (!claim)
        return NULL;
    const st_tensor *tensor = st_claim_tensor(claim);
    return tensor ? &tensor->layout : stream ? st_stream_promise(stream, claim->name) : NULL;
}

static bool check_slot(const st_program *program, const st_slot *slot, const sc_layout *found,
                       wire_fault *fault)
{
    if (!found)
        return (program->creates && slot == st_program_output(program)) ||
               WIRE_FAIL(fault, WIRE_CONFLICT, slot->field,
                         "%s: %s was planned as tensor \"%s\", which no longer exists",
                         program->op->name, slot->field, slot->name);
    const sc_layout *planned = &slot->stored;
    return (found->dtype == planned->dtype && sc_layout_same_shape(found, planned)) ||
           WIRE_FAIL(fault, WIRE_CONFLICT, slot->field,
                     "%s: %s was planned with tensor \"%s\" as %s %s, but that is now %s %s",
                     program->op->name, slot->field, slot->name, sc_dtypes[planned->dtype].name,
                     sc_shape_text_of(planned->rank, planned->shape).text,
                     sc_dtypes[found->dtype].name,
                     sc_shape_text_of(found->rank, found->shape).text);
}

static bool check_workspace_size(const st_program *program, uint64_t size, const char *field,
                                 wire_fault *fault)
{
    return size >= program->info->workspace_size ||
           WIRE_FAIL(fault, WIRE_INVALID, field,
                     "%s: %s is %" PRIu64 " bytes, but the call needs %" PRIu64, program->op->name,
                     field, size, program->info->workspace_size);
}

static bool bind_workspace(const run *self, const st_stream *stream, st_execution *execution,
                           wire_fault *fault)
{
    const st_program *program = self->program;
    wire_operand operand = {WIRE_OPERAND_VIEW, self->workspace_name, .view = self->workspace_view};
    st_slot slot = {.field = "workspace"};
    if (!st_slot_resolve(&slot, &operand, layout_of(self->workspace_claim, stream), fault))
        return false;
    if (!sc_layout_is_dense(&slot.layout))
        return WIRE_FAIL(fault, WIRE_INVALID, slot.field,
                         "%s: workspace has strides %s, but it must be contiguous",
                         program->op->name,
                         sc_shape_text_of(slot.layout.rank, slot.layout.strides).text);
    for (size_t i = 0; i < program->slot_count; i++)
        if (st_slots_overlap(&slot, &program->slots[i]))
            return WIRE_FAIL(fault, WIRE_INVALID, slot.field,
                             "%s: workspace overlaps %s in tensor \"%s\", but it must be apart "
                             "from every operand",
                             program->op->name, program->slots[i].field, slot.name);
    execution->workspace = st_claim_tensor(self->workspace_claim);
    execution->workspace_offset = slot.offset;
    return check_workspace_size(program, sc_layout_bytes(&slot.layout), slot.field, fault);
}

/* With the claims, or else with the lock and the stream that the run is about to join. */
static bool bind(const run *self, const st_stream *stream, st_execution *execution,
                 wire_fault *fault)
{
    st_program *program = self->program;
    const st_claim *output = self->claims[program->slot_count - 1];
    *execution = (st_execution){.program = program,
                                .destination = output ? output->entry : NULL,
                                .read_stored = self->read_stored};
    for (size_t i = 0; i < program->slot_count; i++) {
        if (!self->claims[i])
            continue;
        if (!check_slot(program, &program->slots[i], layout_of(self->claims[i], stream), fault))
            return false;
        execution->tensors[i] = st_claim_tensor(self->claims[i]);
    }
    return check_workspace_size(program, self->declared_workspace, "workspace_size", fault) &&
           (!self->workspace_claim || bind_workspace(self, stream, execution, fault));
}

/* The task */

static bool plan(run *self, st_result *result)
{
    const sc_layout *stored[ST_MAX_SLOTS];
    for (size_t i = 0; i < ST_MAX_SLOTS; i++)
        stored[i] = layout_of(self->claims[i], NULL);
    self->program =
        st_program_create(self->task.state, self->source.call, stored, true, &result->fault);
    if (self->program)
        st_program_describe(self->program, &result->executor);
    return self->program != NULL;
}

static bool perform(st_task *task, bool on_worker)
{
    run *self = (run *)task;
    st_result *result = task->result;
    const st_call *call = self->source.call;
    st_execution execution;
    if ((!self->program && !plan(self, result)) || !bind(self, NULL, &execution, &result->fault))
        return true;
    if (!on_worker && !st_execution_is_brief(&execution))
        return false;
    if (call && !st_program_load(self->program, call, true, result))
        return true;
    if (st_execute(&execution, result) && !on_worker)
        task->state->inline_calls++;
    return true;
}

static void release_source(st_state *state, st_source source, st_program *program, bool succeeded)
{
    if (source.executor)
        st_executor_release(state, source.executor, succeeded);
    else
        st_program_destroy(program);
}

static void finish(st_task *task, st_turns *turns)
{
    run *self = (run *)task;
    release_source(task->state, self->source, self->program, task->result->fault.cause == WIRE_OK);
    st_task_finish(task, turns);
}

static void claim_names(run *self, const st_launch *launch)
{
    const st_program *program = self->program;
    size_t slots = program ? program->slot_count : self->source.call->op->input_count + 1;
    for (size_t i = 0; i < slots; i++) {
        const wire_operand *operand = program ? NULL : st_call_stored(self->source.call, i);
        const char *name = program ? program->slots[i].name : operand ? operand->name : "";
        if (name[0])
            self->claims[i] = st_task_claim(&self->task, name, i == slots - 1);
    }
    if (launch->workspace.name) {
        memcpy(self->workspace_name, launch->workspace.name,
               strnlen(launch->workspace.name, WIRE_NAME_MAX));
        self->workspace_view = launch->workspace.view;
        self->workspace_claim = st_task_claim(&self->task, self->workspace_name, true);
    }
    self->declared_workspace = launch->has_workspace_size ? launch->workspace_size : UINT64_MAX;
    self->read_stored = launch->read_stored && !launch->stream;
}

/* Streams */

static void free_streamed(streamed_run *self)
{
    st_task *task = &self->run.task;
    for (unsigned i = 0; i < task->claim_count; i++)
        st_tensor_drop(task->claims[i].pinned);
    release_source(task->state, self->run.source, self->run.program, false);
    st_memory_free(task->state->memory, self);
}

static void finish_streamed(st_task *task, st_turns *turns)
{
    streamed_run *self = (streamed_run *)task;
    st_stream_leave(&self->place, turns);
    free_streamed(self);
}

/* With the lock. */
static bool join(streamed_run *self, const char *id, st_turns *turns, wire_fault *fault)
{
    st_task *task = &self->run.task;
    st_stream *stream = st_stream_find(task->state, id, fault);
    st_execution unused;
    if (!stream || !st_task_open(task, fault) || !bind(&self->run, stream, &unused, fault) ||
        !st_task_admit(task, fault)) {
        st_task_close(task);
        return false;
    }
    for (unsigned i = 0; i < task->claim_count; i++)
        task->claims[i].pinned = st_tensor_hold(task->claims[i].entry->tensor);
    if (self->run.source.executor)
        st_executor_spend(task->state, self->run.source.executor);
    st_stream_join(stream, &self->place, turns);
    return true;
}

static void start_streamed(streamed_run *self, const char *id, st_result *result)
{
    st_state *state = self->run.task.state;
    const st_program *program = self->run.program;
    const st_slot *output = st_program_output(program);
    st_result_begin(state, &self->result);
    self->run.task.result = &self->result;
    self->place = (st_place){.task = &self->run.task,
                             .is_call = true,
                             .output = program->creates ? output->name : NULL,
                             .layout = &output->stored};
    memcpy(result->tensor.name, output->name, sizeof output->name);
    result->tensor.layout = sc_layout_densified(&output->layout);

    st_turns turns = STAILQ_HEAD_INITIALIZER(turns);
    bool joined = false;
    if (!output->name[0]) {
        wire_fault_set(&result->fault, WIRE_INVALID, "stream",
                       "%s: a call on a stream must store its result, so give out or inplace",
                       program->op->name);
    } else if (st_memory_has_room(state->memory, &result->fault)) {
        st_lock(state);
        joined = join(self, id, &turns, &result->fault);
        st_unlock(state);
    }
    if (!joined)
        free_streamed(self);
    st_result_complete(result);
    st_turns_take(&turns);
}

void st_run_start(st_state *state, st_source source, const st_launch *launch, st_result *result)
{
    static const st_task_kind direct = {.perform = perform, .finish = finish};
    static const st_task_kind streamed = {.perform = perform, .finish = finish_streamed};

    st_program *program = source.executor ? source.executor->program : source.program;
    run *self = launch->stream ? st_task_create(state, &streamed, sizeof(streamed_run), result)
                               : st_task_create(state, &direct, sizeof(run), result);
    if (!self) {
        release_source(state, source, program, false);
        st_result_complete(result);
        return;
    }
    self->source = source;
    self->program = program;
    claim_names(self, launch);
    if (launch->stream)
        start_streamed((streamed_run *)self, launch->stream, result);
    else
        st_task_start(&self->task);
}
