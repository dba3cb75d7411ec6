/* The side of streams that only this folder uses. Unless stated, it needs the state's lock. */
#ifndef STATE_QUEUE_H
#define STATE_QUEUE_H

#include "server/commands/command.h"

typedef struct st_stream st_stream;

/* A task's place in a stream. */
typedef struct st_place {
    TAILQ_ENTRY(st_place) link;
    st_stream *stream;
    st_task *task;
    bool is_call;            /* else it only waits for the calls before it */
    const char *output;      /* NULL, or a name that the call creates if it is missing, */
    const sc_layout *layout; /* and what that tensor is then like */
} st_place;

/* Renews it. NULL on failure. */
st_stream *st_stream_find(st_state *state, const char *id, wire_fault *fault);

/* The layout that a queued call will give a missing tensor, or NULL. */
const sc_layout *st_stream_promise(const st_stream *stream, const char *name);

/* The task is open and admitted. It joins its names' queues once those before it have left. */
void st_stream_join(st_stream *stream, st_place *place, st_turns *turns);

/* From the task's `finish`, without the lock. */
void st_stream_leave(st_place *place, st_turns *turns);

/* At the end, when no other thread is left. */
void st_streams_clear(st_state *state);

#endif
