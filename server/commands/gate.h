/*
 * The gate between commands and the store's names. Each way to a name checks the caller's rights
 * before it looks at the store, so a refusal tells nothing of what exists. The store's own
 * functions for names are poisoned below, so a command that goes round the gate does not compile.
 * The gate also notes in the caller's receipt which rights the request has needed.
 */
#ifndef SERVER_COMMANDS_GATE_H
#define SERVER_COMMANDS_GATE_H

#include "server/commands/caller.h"
#include "server/store/claim.h"
#include "server/store/scan.h"

/* As st_claims_open, with the lock. */
bool st_gate_open(st_store *store, const st_caller *caller, st_claim_set *claims,
                  wire_fault *fault);

/*
 * As st_store_find, with the lock. A part's name finds its table. `writes` is what the command will
 * go on to do.
 */
bool st_gate_find(st_store *store, const st_caller *caller, const char *name, bool writes,
                  st_tensor **tensor, wire_fault *fault);

/* As st_store_next and st_scan_begin, but they pass over the names that the caller cannot reach. */
st_entry *st_gate_next(st_store *store, const st_caller *caller, const char *prefix,
                       const char *after);
void st_gate_scan(const st_caller *caller, st_scan *scan);

/* For an "executor" or a "stream" that `owner` made. */
bool st_gate_owns(const st_caller *caller, uint64_t owner, const char *what, wire_fault *fault);

#ifndef ST_BUILDING_GATE
#pragma GCC poison st_claims_open st_entry_open st_store_find st_store_find_id st_store_next       \
    st_scan_begin
#pragma GCC poison st_prefix_next
#endif

#endif
