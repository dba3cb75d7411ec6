/* Executors: prepared calls that wait for phase two. The store's lock guards their table. */
#ifndef SERVER_COMMANDS_EXECUTOR_H
#define SERVER_COMMANDS_EXECUTOR_H

#include "server/commands/result.h"

/* A spent executor gives WIRE_CONFLICT. A deleted one still finishes the runs it has begun. */
bool st_executor_describe(st_state *state, const st_caller *caller, const char *id,
                          st_executor_info *info, wire_fault *fault);
bool st_executor_delete(st_state *state, const st_caller *caller, const char *id,
                        wire_fault *fault);

/* The rest is for other commands. Each function takes the lock itself, unless stated. */

typedef struct st_executor st_executor;
typedef struct st_prepared st_prepared;

/* Takes over `prepared`, also on failure. */
bool st_executor_add(st_prepared *prepared, const st_caller *caller, bool repeatable,
                     st_executor_info *info, wire_fault *fault);

/* Starts a run, which a single-use executor allows one of at a time. NULL on failure. */
st_executor *st_executor_acquire(st_state *state, const st_caller *caller, const char *id,
                                 st_executor_info *info, wire_fault *fault);

st_prepared *st_executor_prepared(const st_executor *executor);

/* With the lock. Uses up a single-use executor, once a run of it can no longer be refused. */
void st_executor_spend(st_state *state, st_executor *executor);

/* Ends a run, first spending the executor if it `succeeded`. */
void st_executor_release(st_state *state, st_executor *executor, bool succeeded);

/* With the lock. */
uint64_t st_executors_count(const st_state *state);

/* The table is from malloc, or NULL. It is cleared at the end, when no other thread is left. */
struct st_executors *st_executors_create(uint64_t seed);
void st_executors_clear(st_state *state);

#endif
