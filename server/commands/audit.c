#include "server/commands/audit.h"

#include "base/checked.h"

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

void st_audit(const st_transaction *transaction, const st_caller *caller)
{
    for (const st_change *each = transaction->first; each && caller->log; each = each->next) {
        if (!st_change_is_durable(each) || each->kind == ST_CHANGE_OVERWRITE || each->is_implied)
            continue;
        wire_name full = wire_full_name(each->entry->name, each->part);
        const char *name = full.text;
        if (each->source && (each->id || each->old_id))
            report(caller, "renamed", each->source->name, name);
        if (each->kind == ST_CHANGE_REMOVE)
            report(caller, "deleted", name, NULL);
        else if (each->kind == ST_CHANGE_RESIZE)
            report(caller, "resized", name, NULL);
        else if (each->kind == ST_CHANGE_PUT || each->displaced_id)
            report(caller, each->replaces ? "replaced" : "created", name, NULL);
    }
}

/* A tensor's name needs no escapes. */
void st_audit_list_writes(const st_claim_set *claims, const st_caller *caller)
{
    wire_text *list = caller->written;
    const st_claim *last = NULL;
    for (const st_claim *claim = claims->first; list && claim; claim = claim->next) {
        if (!claim->writes)
            continue;
        bool goes_on = last && last->item == claim->item;
        if (last && !goes_on)
            wire_text_append(list, "]", sizeof "]");
        wire_text_printf(list, "%c\"%s\"", goes_on ? ',' : '[', claim->name);
        last = claim;
    }
    if (last)
        wire_text_add(list, "]");
}
