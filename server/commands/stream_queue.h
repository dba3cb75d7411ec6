/*
 * How commands join a stream. Only the first command of a stream has its claims queued, and the
 * next one's are queued when it finishes. After a call fails, later calls are skipped until a
 * synchronize reports the failure. Unless stated, these functions need the store's lock.
 */
#ifndef SERVER_COMMANDS_STREAM_QUEUE_H
#define SERVER_COMMANDS_STREAM_QUEUE_H

#include "server/commands/command.h"
#include "server/commands/prepared.h"

typedef struct st_stream st_stream;

typedef struct st_stream_item {
    TAILQ_ENTRY(st_stream_item) link;
    st_stream *stream;
    st_command *command;
    bool is_call;            /* else it only waits for the calls before it */
    const char *output;      /* NULL, or a name that the call creates if it is missing, */
    const sc_layout *layout; /* and what that tensor is then like */
} st_stream_item;

/* Renews it. NULL on failure. */
st_stream *st_stream_find(st_state *state, const st_caller *caller, const char *id,
                          wire_fault *fault);

/*
 * Of `name`, which is `table` or a part of it. A missing one is as a queued call will make it. Both
 * pointers may be NULL, and without a stream a claim does in place of the lock.
 */
st_outline st_stream_outline(const st_stream *stream, st_tensor *table, const char *name);

/* The command's claims are open, and it has been admitted. */
void st_stream_join(st_stream *stream, st_stream_item *item, st_ready_queue *ready);

/* From the command's `finish`, without the lock. */
void st_stream_leave(st_stream_item *item, st_ready_queue *ready);

uint64_t st_streams_count(const st_state *state);

/* The table is from malloc, or NULL. It is cleared at the end, when no other thread is left. */
struct st_streams *st_streams_create(uint64_t seed);
void st_streams_clear(st_state *state);

#endif
