/* Phase two, for a caller that holds the claims. */
#ifndef STATE_EXECUTE_H
#define STATE_EXECUTE_H

#include "server/commands/prepared.h"
#include "server/store/store.h"

/* A program, and the tensors that its names stand for this time. */
typedef struct st_execution {
    st_program *program;
    st_tensor *tensors[ST_MAX_SLOTS]; /* NULL if inline, or an output that does not exist */
    st_entry *destination;            /* NULL if the result is not stored */
    st_tensor *workspace;             /* NULL: from the budget */
    int64_t workspace_offset;
    bool read_stored;
} st_execution;

/* Whether it costs little more than handing it to a worker would. */
bool st_execution_is_brief(const st_execution *execution);

/* Fills in `tensor`, `reader`, `created` and the kernel's time, or else the fault. */
bool st_execute(const st_execution *execution, st_result *result);

#endif
