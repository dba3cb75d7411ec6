/*
 * Phase two of a call on a table (table_use.h), around the kernel:
 *
 *   begin -> reserve -> bind -> (the kernel checks, and writes) -> apply -> commit -> end
 *
 * On a keyed table, `begin` turns the ids into rows and chooses the rows that are to go. `reserve`
 * stages new rows after the table's end, where nobody sees them. The kernel then runs as on a dense
 * table, and `apply` notes the write and takes the victims out. So a call that is refused, at any
 * step, has inserted and evicted nothing.
 */
#ifndef SERVER_COMMANDS_TABLE_RUN_H
#define SERVER_COMMANDS_TABLE_RUN_H

#include "server/commands/prepared.h"
#include "server/store/transaction.h"

typedef struct st_table_run st_table_run;

/* For the command's `place`: what a call on a keyed table adds to the kernel's work, at most. */
typedef struct st_table_cost {
    uint64_t ids;
    uint64_t scanned, written; /* bytes */
} st_table_cost;

st_table_cost st_table_foresee(const st_prepared *prepared, st_tensor *table);

/* `inputs` are the operands' bytes. It adds no change. End `*run` also on failure. */
bool st_table_begin(const st_prepared *prepared, st_tensor *table, const void *const *inputs,
                    st_table_run **run, wire_fault *fault);

/* The table's layout once the call is done. */
sc_layout st_table_outcome(const st_table_run *run);

/* The plan for this run. */
const sc_plan *st_table_plan(const st_table_run *run);

/* Adds all changes but the kernel's overwrites, which come after. The table's bytes may move. */
bool st_table_reserve(st_table_run *run, st_transaction *transaction, st_claim *claim,
                      wire_fault *fault);

/* Puts the rows in the place of the ids. */
void st_table_bind(const st_table_run *run, sc_binding *binding);

/* Once the kernel has written. It cannot fail. */
void st_table_apply(st_table_run *run);

/* Accepts NULL. With the claims still held. */
void st_table_end(st_table_run *run);

#endif
