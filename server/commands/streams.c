#include "server/commands/streams.h"

#include "proto/text/text.h"
#include "server/commands/stream_queue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct st_streams {
    st_tree by_id;
};

struct st_stream {
    st_node node;
    st_lease lease;
    st_id id;
    uint64_t owner;
    TAILQ_HEAD(, st_stream_item) items; /* the first is under way */
    uint64_t calls;
    wire_fault failure;
    bool deleted; /* it has left the table, and is freed when its last command finishes */
};

static void unlist(st_state *state, st_stream *stream)
{
    st_tree_remove(&state->streams->by_id, &stream->node);
    st_lease_end(st_store_sweeper(state->store), &stream->lease);
    stream->deleted = true;
}

static void discard(st_state *state, st_stream *stream)
{
    unlist(state, stream);
    st_memory_free_fast(state->memory, stream);
}

static bool expire(void *state, st_lease *lease)
{
    st_stream *stream = ST_OWNER(lease, st_stream, lease);
    if (!TAILQ_EMPTY(&stream->items))
        return false;
    discard(state, stream);
    return true;
}

struct st_streams *st_streams_create(uint64_t seed)
{
    struct st_streams *table = malloc(sizeof *table);
    if (table)
        table->by_id = (st_tree){.compare = st_compare_text, .random = seed};
    return table;
}

uint64_t st_streams_count(const st_state *state)
{
    return state->streams->by_id.count;
}

void st_streams_clear(st_state *state)
{
    while (state->streams->by_id.root)
        discard(state, ST_OWNER(state->streams->by_id.root, st_stream, node));
}

bool st_stream_create(st_state *state, const st_caller *caller, st_id *id, wire_fault *fault)
{
    if (!st_id_create(id, fault) || !st_memory_has_room(state->memory, fault))
        return false;
    st_stream *stream = st_memory_zeroed(state->memory, sizeof *stream, fault);
    if (!stream)
        return false;
    stream->id = *id;
    stream->owner = caller->rights.owner;
    TAILQ_INIT(&stream->items);

    st_store_lock(state->store);
    bool allowed = st_streams_count(state) < state->limits.streams;
    if (allowed) {
        st_tree_insert(&state->streams->by_id, &stream->node, stream->id.text);
        st_lease_start(st_store_sweeper(state->store), &stream->lease, state->limits.idle_seconds,
                       expire, state);
    }
    st_store_unlock(state->store);
    if (allowed)
        return true;
    st_memory_free(state->memory, stream);
    return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                     "%" PRIu64 " streams exist, which is all that --max-streams allows",
                     state->limits.streams);
}

st_stream *st_stream_find(st_state *state, const st_caller *caller, const char *id,
                          wire_fault *fault)
{
    st_node *node = st_tree_find(&state->streams->by_id, id);
    if (!node) {
        wire_fault_set(fault, WIRE_NOT_FOUND, "stream",
                       "there is no stream \"%s\"; it may have expired",
                       wire_excerpt_of(id, strlen(id)).text);
        return NULL;
    }
    st_stream *stream = ST_OWNER(node, st_stream, node);
    if (!st_gate_owns(caller, stream->owner, "stream", fault))
        return NULL;
    st_lease_renew(&stream->lease);
    return stream;
}

bool st_stream_describe(st_state *state, const st_caller *caller, const char *id,
                        st_stream_info *info, wire_fault *fault)
{
    st_store_lock(state->store);
    const st_stream *stream = st_stream_find(state, caller, id, fault);
    if (stream)
        *info = (st_stream_info){stream->calls, stream->failure.cause != WIRE_OK};
    st_store_unlock(state->store);
    return stream != NULL;
}

/* The queue */

st_outline st_stream_outline(const st_stream *stream, st_tensor *table, const char *name)
{
    st_stream_item *item = stream && !table ? TAILQ_FIRST(&stream->items) : NULL;
    for (; item; item = TAILQ_NEXT(item, link))
        if (item->output && strcmp(item->output, name) == 0)
            return (st_outline){.exists = true, .layout = *item->layout};
    return st_outline_of(st_tensor_part(table, wire_part_of(name)));
}

static void start_first(st_stream *stream, st_ready_queue *ready)
{
    st_stream_item *item = TAILQ_FIRST(&stream->items);
    /* A command that already has a fault is skipped, and a waiter reports it. */
    if (stream->failure.cause != WIRE_OK) {
        item->command->result->fault = stream->failure;
        if (!item->is_call)
            stream->failure.cause = WIRE_OK;
    }
    st_claims_enqueue(&item->command->transaction.claims, ready);
}

void st_stream_join(st_stream *stream, st_stream_item *item, st_ready_queue *ready)
{
    item->stream = stream;
    stream->calls += item->is_call;
    TAILQ_INSERT_TAIL(&stream->items, item, link);
    if (TAILQ_FIRST(&stream->items) == item)
        start_first(stream, ready);
}

void st_stream_leave(st_stream_item *item, st_ready_queue *ready)
{
    st_state *state = item->command->state;
    st_stream *stream = item->stream;
    const wire_fault *fault = &item->command->result->fault;

    st_store_lock(state->store);
    TAILQ_REMOVE(&stream->items, item, link);
    stream->calls -= item->is_call;
    if (item->is_call && fault->cause != WIRE_OK)
        stream->failure = *fault;
    st_lease_renew(&stream->lease);
    if (!TAILQ_EMPTY(&stream->items))
        start_first(stream, ready);
    else if (stream->deleted)
        st_memory_free_fast(state->memory, stream);
    st_store_unlock(state->store);
}

/* Waiting */

typedef struct waiter {
    st_command command;
    st_stream_item item;
    bool deletes;
} waiter;

static void finish_waiter(st_command *command, st_ready_queue *ready)
{
    waiter *self = (waiter *)command;
    st_stream_leave(&self->item, ready);
    if (self->deletes)
        command->result->fault = (wire_fault){0};
    st_command_finish(command, ready);
}

static void wait_for(st_state *state, const st_caller *caller, const char *id, bool deletes,
                     st_result *result)
{
    static const st_command_kind kind = {.finish = finish_waiter, .essential = true};
    st_result_begin(state, caller, result);
    waiter *self = st_command_create(state, &kind, sizeof *self, result);
    if (!self) {
        result->fault.cause = WIRE_UNAVAILABLE; /* WIRE_NO_SPACE would look like a failed call */
        st_result_complete(result);
        return;
    }
    self->item.command = &self->command;
    self->deletes = deletes;

    st_ready_queue ready = STAILQ_HEAD_INITIALIZER(ready);
    st_store_lock(state->store);
    st_stream *stream = st_stream_find(state, caller, id, &result->fault);
    if (stream) {
        if (deletes)
            unlist(state, stream);
        st_command_admit(&self->command, &result->fault);
        st_stream_join(stream, &self->item, &ready);
    }
    st_store_unlock(state->store);

    if (!stream)
        st_command_finish(&self->command, &ready);
    st_commands_run(&ready);
}

void st_stream_synchronize(st_state *state, const st_caller *caller, const char *id,
                           st_result *result)
{
    wait_for(state, caller, id, false, result);
}

void st_stream_delete(st_state *state, const st_caller *caller, const char *id, st_result *result)
{
    wait_for(state, caller, id, true, result);
}
