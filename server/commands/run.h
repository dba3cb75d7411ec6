/*
 * One run of a lone call, as a list of one item (items.h). Beyond what a batch's calls can do, it
 * may have been planned earlier, in which case its operands are checked against that plan. It may
 * have a stored workspace, and on a stream it first waits its turn there.
 */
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
