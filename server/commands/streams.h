/* Ordered queues of calls. A call joins one through st_launch.stream. */
#ifndef SERVER_COMMANDS_STREAMS_H
#define SERVER_COMMANDS_STREAMS_H

#include "server/commands/result.h"

typedef struct st_stream_info {
    uint64_t queued; /* calls that have not finished */
    bool failed;     /* calls are being skipped until the next synchronize */
} st_stream_info;

bool st_stream_create(st_state *state, const st_caller *caller, st_id *id, wire_fault *fault);

/* Renews it, and leaves a failure for st_stream_synchronize. */
bool st_stream_describe(st_state *state, const st_caller *caller, const char *id,
                        st_stream_info *info, wire_fault *fault);

/* Ready once the calls queued so far are done. Reports the first failure among them, once. */
void st_stream_synchronize(st_state *state, const st_caller *caller, const char *id,
                           st_result *result);

/* The id is unknown from now on. Ready once the calls queued so far are done. */
void st_stream_delete(st_state *state, const st_caller *caller, const char *id, st_result *result);

#endif
