#include "server/commands/audit.h"

#include "base/checked.h"

#include <string.h>

void st_audit_begin(st_audit *audit, const st_claim_set *claims)
{
    for (unsigned i = 0; i < claims->count; i++) {
        const st_tensor *tensor = claims->items[i].entry->tensor;
        audit->tensors[i] = (uintptr_t)tensor;
        audit->durable[i] = st_tensor_is_durable(tensor);
    }
}

static void report(const st_caller *caller, const char *event, const char *name, const char *to)
{
    const log_field fields[] = {
        {"tensor", .text = name},
        {"to", .text = to},
        {"id", .text = caller->request_id},
        {"token", .text = caller->rights.name[0] ? caller->rights.name : NULL},
        {"client", .text = caller->address},
    };
    log_record(caller->log, LOG_INFO, event, fields, SC_COUNT_OF(fields));
}

/* The claimed name that now has this tensor, or NULL. */
static const char *name_of(const st_claim_set *claims, uintptr_t tensor)
{
    for (unsigned i = 0; tensor && i < claims->count; i++)
        if ((uintptr_t)claims->items[i].entry->tensor == tensor)
            return claims->items[i].name;
    return NULL;
}

void st_audit_end(const st_audit *audit, const st_claim_set *claims, const st_caller *caller,
                  const char *verb)
{
    const char *renamed_to = NULL;
    for (unsigned i = 0; caller->log && i < claims->count; i++) {
        const st_claim *claim = &claims->items[i];
        const st_tensor *now = claim->entry->tensor;
        bool has_come = st_tensor_is_durable(now) && claim->name != renamed_to;
        if ((uintptr_t)now == audit->tensors[i] || !(audit->durable[i] || has_come))
            continue;
        renamed_to = name_of(claims, audit->tensors[i]);
        const char *event = !now                 ? (renamed_to ? "renamed" : "deleted")
                            : !audit->tensors[i] ? "created"
                            : verb               ? verb
                                                 : "replaced";
        report(caller, event, claim->name, renamed_to);
    }
}

/* A tensor's name needs no escapes. */
void st_audit_list_writes(const st_claim_set *claims, const st_caller *caller)
{
    if (!caller->written)
        return;
    char *start = caller->written->text;
    char *at = start;
    for (const st_claim *claim = claims->items; claim < claims->items + claims->count; claim++)
        if (claim->writes)
            at = stpcpy(stpcpy(stpcpy(at, at == start ? "[\"" : ",\""), claim->name), "\"");
    if (at > start)
        memcpy(at, "]", 2);
}
