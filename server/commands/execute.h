/*
 * Phase two of one call, for a command that holds its claims. It goes in steps, so that a batch
 * (batch.h) can take each step for all of its calls before the next:
 *
 *   foresee -> begin -> reserve -> sc_runs_check -> add_output -> sc_runs_apply -> apply -> end
 *
 * The transaction gets a change for each tensor that the call writes. The kernel announces each
 * range before it writes there, which tells the log what to record and readers what to copy. Spare
 * pages are announced whole, when they replace a tensor's. A call on a table with parts has steps
 * of its own within these (table_run.h).
 */
#ifndef SERVER_COMMANDS_EXECUTE_H
#define SERVER_COMMANDS_EXECUTE_H

#include "server/commands/command.h"
#include "server/commands/table_run.h"

/* A prepared call, and the granted claims on the names that it uses. */
typedef struct st_execution {
    st_command *command; /* whose result takes any fault */
    st_result *result;   /* of this call: the command's, or one of its items */
    st_prepared *prepared;
    st_claim *claims[ST_MAX_SLOTS]; /* NULL for a slot that has no name */
    st_claim *workspace;            /* NULL: from the budget */
    int64_t workspace_offset;
    bool read_stored;
    sc_run *run; /* all zero, until `reserve` fills it */

    /* Private. */
    st_table_run *table; /* or NULL */
    st_change *replaced; /* NULL, or the overwrite of an `out` that is computed in spare pages */
    st_buffer scratch, created, cache;
} st_execution;

/* What some calls will take. Start with all zero. */
typedef struct st_effort {
    double steps;
    uint64_t work;   /* as --max-work counts it */
    uint64_t loaded; /* bytes */
    bool is_parallel, has_plugin;
} st_effort;

/* For the command's `place`: adds to `effort`, and says what the call will log. */
void st_execution_foresee(const st_execution *execution, st_effort *effort);

/* Chooses the pool. Clears the command's `may_block` if it may take over a few milliseconds. */
st_pool st_effort_place(const st_effort *effort, st_command *command);

/* Once the inline operands are loaded. It adds no change, and settles the result's layout. */
bool st_execution_begin(st_execution *execution);

/* Takes all the memory and room that the kernel needs. Unless it `is_alone`, its writes wait. */
bool st_execution_reserve(st_execution *execution, bool is_alone);

/* Once the kernel has succeeded or waits. Adds the tensor that the call creates, if it does. */
bool st_execution_add_output(st_execution *execution);

/* The writes that follow the kernel's, before the commit. */
void st_execution_apply(st_execution *execution);

/* However far it has come. Sets the kernel's time and, if all went well, fills the `reader`. */
void st_execution_end(st_execution *execution);

#endif
