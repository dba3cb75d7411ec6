/* The table of executors. These take the state's lock themselves, unless stated. */
#ifndef STATE_EXECUTOR_H
#define STATE_EXECUTOR_H

#include "server/commands/prepared.h"

typedef struct st_executor {
    st_node node;
    st_lease lease;
    st_id id;
    st_program *program;
    bool repeatable;
    size_t runs; /* under way or queued */
    bool listed; /* once it is not, the last run frees it */
} st_executor;

/* Takes over `program`, also on failure. */
bool st_executor_add(st_program *program, bool repeatable, st_executor_info *info,
                     wire_fault *fault);

/* Starts a run, which a single-use executor allows one of at a time. NULL on failure. */
st_executor *st_executor_acquire(st_state *state, const char *id, st_executor_info *info,
                                 wire_fault *fault);

/* With the lock: a run has been accepted for good, which uses up a single-use executor. */
void st_executor_spend(st_state *state, st_executor *executor);

/* Ends a run, first spending the executor if it `succeeded`. */
void st_executor_release(st_state *state, st_executor *executor, bool succeeded);

/* At the start and the end, when there is no other thread. */
bool st_executors_init(st_state *state);
void st_executors_clear(st_state *state);

#endif
