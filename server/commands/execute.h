/* Phase two, for a caller that holds the claims. */
#ifndef SERVER_COMMANDS_EXECUTE_H
#define SERVER_COMMANDS_EXECUTE_H

#include "server/commands/prepared.h"
#include "server/store/claim.h"

/* A prepared call, and the granted claims on the names that it uses. */
typedef struct st_execution {
    st_prepared *prepared;
    st_claim *const *claims;   /* for each slot; NULL for one without a name */
    const st_claim *workspace; /* NULL: from the budget */
    int64_t workspace_offset;
    bool read_stored;
    const st_receipt *receipt; /* NULL without an idempotency key */
} st_execution;

/* Where it is to run. Clears `may_block` if it may take more than a few milliseconds. */
st_pool st_execution_pool(const st_execution *execution, bool *may_block);

/* Fills in `tensor`, `reader`, `created` and the kernel's time, or else the fault. */
bool st_execute(const st_execution *execution, st_result *result);

#endif
