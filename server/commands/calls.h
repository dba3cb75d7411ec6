/*
 * Operator calls, in one step or through an executor. Inline operands are decoded here, once the
 * call has been checked, and in a pool if they are large.
 */
#ifndef SERVER_COMMANDS_CALLS_H
#define SERVER_COMMANDS_CALLS_H

#include "server/commands/result.h"

/*
 * Both phases. Gives `executor` and `tensor`, which describes the result (of a view, not the whole
 * tensor), and `reader` if that is not stored or is asked for. On a stream it is ready once the
 * call is queued, and `tensor` has no `etag`.
 */
void st_call_run(st_state *state, const st_caller *caller, const st_call *call,
                 const st_launch *launch, st_result *result);

/* Phase one. Gives `executor`. */
void st_executor_create(st_state *state, const st_caller *caller, const st_call *call,
                        bool repeatable, st_result *result);

/* Phase two. Gives what st_call_run gives. */
void st_executor_run(st_state *state, const st_caller *caller, const char *id,
                     const st_launch *launch, st_result *result);

#endif
