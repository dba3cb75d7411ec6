/* One run of a call: claims its operands, checks them against the plan, and executes. */
#ifndef SERVER_COMMANDS_RUN_H
#define SERVER_COMMANDS_RUN_H

#include "server/commands/executor.h"
#include "server/commands/prepared.h"

/* Exactly one is set. When the run ends, it destroys `prepared` or releases `executor`. */
typedef struct st_source {
    const st_call *call; /* planned once its claims are granted; not for a stream */
    st_prepared *prepared;
    st_executor *executor;
} st_source;

/* Completes `result`, which has begun, now or later. */
void st_run_start(st_state *state, st_source source, const st_launch *launch, st_result *result);

#endif
