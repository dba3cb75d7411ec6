#include "server/commands/streams.h"

#include "proto/text/text.h"
#include "server/commands/stream_queue.h"

#include <inttypes.h>
#include <string.h>

struct st_stream {
    st_node node;
    st_lease lease;
    st_id id;
    TAILQ_HEAD(, st_place) places; /* the first is under way */
    uint64_t calls;
    wire_fault failure;
    bool deleted; /* it is out of the index, and the last to leave frees it */
};

static void unlist(st_state *state, st_stream *stream)
{
    st_tree_remove(&state->streams, &stream->node);
    st_lease_end(state, &stream->lease);
    stream->deleted = true;
}

static void discard(st_state *state, st_stream *stream)
{
    unlist(state, stream);
    st_memory_free(state->memory, stream);
}

static bool expire(st_state *state, st_lease *lease)
{
    st_stream *stream = ST_OWNER(lease, st_stream, lease);
    if (!TAILQ_EMPTY(&stream->places))
        return false;
    discard(state, stream);
    return true;
}

void st_streams_clear(st_state *state)
{
    while (state->streams.root)
        discard(state, ST_OWNER(state->streams.root, st_stream, node));
}

bool st_stream_create(st_state *state, st_id *id, wire_fault *fault)
{
    if (!st_id_create(id, fault) || !st_memory_has_room(state->memory, fault))
        return false;
    st_stream *stream = st_memory_zeroed(state->memory, sizeof *stream, fault);
    if (!stream)
        return false;
    stream->id = *id;
    TAILQ_INIT(&stream->places);

    st_lock(state);
    bool allowed = state->streams.count < state->limits.streams;
    if (allowed) {
        st_tree_insert(&state->streams, &stream->node, stream->id.text);
        st_lease_start(state, &stream->lease, state->limits.idle_seconds, expire);
    }
    st_unlock(state);
    if (allowed)
        return true;
    st_memory_free(state->memory, stream);
    return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                     "%" PRIu64 " streams exist, which is all that --max-streams allows",
                     state->limits.streams);
}

st_stream *st_stream_find(st_state *state, const char *id, wire_fault *fault)
{
    st_node *node = st_tree_find(&state->streams, id);
    if (!node) {
        wire_fault_set(fault, WIRE_NOT_FOUND, "stream",
                       "there is no stream \"%s\"; it may have expired",
                       wire_excerpt_of(id, strlen(id)).text);
        return NULL;
    }
    st_stream *stream = ST_OWNER(node, st_stream, node);
    st_lease_renew(&stream->lease);
    return stream;
}

bool st_stream_describe(st_state *state, const char *id, st_stream_info *info, wire_fault *fault)
{
    st_lock(state);
    const st_stream *stream = st_stream_find(state, id, fault);
    if (stream)
        *info = (st_stream_info){stream->calls, stream->failure.cause != WIRE_OK};
    st_unlock(state);
    return stream != NULL;
}

/* The queue */

const sc_layout *st_stream_promise(const st_stream *stream, const char *name)
{
    for (st_place *place = TAILQ_FIRST(&stream->places); place; place = TAILQ_NEXT(place, link))
        if (place->output && strcmp(place->output, name) == 0)
            return place->layout;
    return NULL;
}

static void start_first(st_stream *stream, st_turns *turns)
{
    st_place *place = TAILQ_FIRST(&stream->places);
    /* A task that already has a fault is skipped, and a waiter reports it. */
    if (stream->failure.cause != WIRE_OK) {
        place->task->result->fault = stream->failure;
        if (!place->is_call)
            stream->failure.cause = WIRE_OK;
    }
    st_task_enqueue(place->task, turns);
}

void st_stream_join(st_stream *stream, st_place *place, st_turns *turns)
{
    place->stream = stream;
    stream->calls += place->is_call;
    TAILQ_INSERT_TAIL(&stream->places, place, link);
    if (TAILQ_FIRST(&stream->places) == place)
        start_first(stream, turns);
}

void st_stream_leave(st_place *place, st_turns *turns)
{
    st_state *state = place->task->state;
    st_stream *stream = place->stream;
    const wire_fault *fault = &place->task->result->fault;

    st_lock(state);
    TAILQ_REMOVE(&stream->places, place, link);
    stream->calls -= place->is_call;
    if (place->is_call && fault->cause != WIRE_OK)
        stream->failure = *fault;
    st_lease_renew(&stream->lease);
    if (!TAILQ_EMPTY(&stream->places))
        start_first(stream, turns);
    else if (stream->deleted)
        st_memory_free(state->memory, stream);
    st_unlock(state);
}

/* Waiting */

typedef struct waiter {
    st_task task;
    st_place place;
    bool deletes;
} waiter;

static bool perform_nothing(st_task *task, bool on_worker)
{
    (void)task;
    (void)on_worker;
    return true;
}

static void finish_waiter(st_task *task, st_turns *turns)
{
    waiter *self = (waiter *)task;
    st_stream_leave(&self->place, turns);
    if (self->deletes)
        task->result->fault = (wire_fault){0};
    st_task_finish(task, turns);
}

static void wait_for(st_state *state, const char *id, bool deletes, st_result *result)
{
    static const st_task_kind kind = {perform_nothing, finish_waiter, .essential = true};
    st_result_begin(state, result);
    waiter *self = st_task_create(state, &kind, sizeof *self, result);
    if (!self) {
        result->fault.cause = WIRE_UNAVAILABLE; /* WIRE_NO_SPACE would pass for a call's failure */
        st_result_complete(result);
        return;
    }
    self->place.task = &self->task;
    self->deletes = deletes;

    st_turns turns = STAILQ_HEAD_INITIALIZER(turns);
    st_lock(state);
    st_stream *stream = st_stream_find(state, id, &result->fault);
    if (stream) {
        if (deletes)
            unlist(state, stream);
        st_task_admit(&self->task, &result->fault);
        st_stream_join(stream, &self->place, &turns);
    }
    st_unlock(state);

    if (!stream)
        st_task_finish(&self->task, &turns);
    st_turns_take(&turns);
}

void st_stream_synchronize(st_state *state, const char *id, st_result *result)
{
    wait_for(state, id, false, result);
}

void st_stream_delete(st_state *state, const char *id, st_result *result)
{
    wait_for(state, id, true, result);
}
