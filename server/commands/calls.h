/*
 * Operator calls, in one step or through an executor. Inline operands are decoded here, once the
 * call has been checked, and on a worker if they are large.
 */
#ifndef STATE_CALLS_H
#define STATE_CALLS_H

#include "proto/tensor/operand.h"
#include "server/commands/result.h"
#include "server/commands/state.h"

/* What phase one is told. */
typedef struct st_call {
    const sc_op *op;
    wire_operand inputs[SC_MAX_INPUTS]; /* in the prototype's order */
    sc_arg args[SC_MAX_ATTRS];
    size_t arg_count;
    wire_operand out; /* a name or a view; all zero if there is none */
    bool inplace;
    double ttl; /* seconds, for an `out` that is created; 0 for none */
} st_call;

/* What phase two is told. All zero is fine. */
typedef struct st_launch {
    wire_operand workspace; /* a name or a view; all zero if there is none */
    bool has_workspace_size;
    uint64_t workspace_size;
    const char *stream; /* its id, or NULL */
    bool read_stored;   /* the reply will hold the result's bytes even if it is stored */
} st_launch;

/*
 * Both phases. Gives `executor` and `tensor`, which describes the result (of a view, not the whole
 * tensor), and `reader` if that is not stored or is asked for. On a stream it is ready once the
 * call is queued, and `tensor` has no `etag`.
 */
void st_call_run(st_state *state, const st_call *call, const st_launch *launch, st_result *result);

/* Phase one. Gives `executor`. */
void st_executor_create(st_state *state, const st_call *call, bool repeatable, st_result *result);

/* Phase two. Gives what st_call_run gives. */
void st_executor_run(st_state *state, const char *id, const st_launch *launch, st_result *result);

/* A spent executor is WIRE_CONFLICT to these as well. One that is dropped finishes its runs. */
bool st_executor_describe(st_state *state, const char *id, st_executor_info *info,
                          wire_fault *fault);
bool st_executor_delete(st_state *state, const char *id, wire_fault *fault);

#endif
