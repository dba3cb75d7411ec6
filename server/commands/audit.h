/* Who did it. What a command did is read from its write claims, so no command can leave it out. */
#ifndef SERVER_COMMANDS_AUDIT_H
#define SERVER_COMMANDS_AUDIT_H

#include "server/commands/caller.h"
#include "server/store/claim.h"

/* What each claimed name held before the command ran. */
typedef struct st_audit {
    uintptr_t tensors[ST_MAX_CLAIMS]; /* only to compare, since the tensor may be freed */
    bool durable[ST_MAX_CLAIMS];
} st_audit;

/* These two go around a command's work, while its claims are granted. */
void st_audit_begin(st_audit *audit, const st_claim_set *claims);

/* Logs each tensor without a ttl that has come, gone, moved or been replaced. `verb` may be NULL.
 */
void st_audit_end(const st_audit *audit, const st_claim_set *claims, const st_caller *caller,
                  const char *verb);

/* Fills in caller->written, if there is one. */
void st_audit_list_writes(const st_claim_set *claims, const st_caller *caller);

#endif
