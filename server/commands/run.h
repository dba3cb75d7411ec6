/* One run of a call: binds its names to tensors, waits its turn and executes. */
#ifndef STATE_RUN_H
#define STATE_RUN_H

#include "server/commands/executor.h"

/* Exactly one is set. The run takes over the program, or ends the executor's acquired run. */
typedef struct st_source {
    const st_call *call; /* planned when its turn comes; not for a stream */
    st_program *program;
    st_executor *executor;
} st_source;

/* Completes `result`, which has begun, now or later. */
void st_run_start(st_state *state, st_source source, const st_launch *launch, st_result *result);

#endif
