/* Who did it: a transaction's changes, printed. Every command commits one, so none is left out. */
#ifndef SERVER_COMMANDS_AUDIT_H
#define SERVER_COMMANDS_AUDIT_H

#include "server/commands/caller.h"
#include "server/store/transaction.h"

/* After the commit: logs each tensor without a ttl that has come, gone, moved or been replaced. */
void st_audit(const st_transaction *transaction, const st_caller *caller);

/* Fills in caller->written, if there is one. */
void st_audit_list_writes(const st_claim_set *claims, const st_caller *caller);

#endif
