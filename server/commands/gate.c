#define ST_BUILDING_GATE
#include "server/commands/gate.h"

#include "proto/text/text.h"

#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool st_caller_may_use(const st_caller *caller, const char *name, bool writes, wire_fault *fault)
{
    const st_rights *rights = &caller->rights;
    if (!starts_with(name, rights->prefix))
        return WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                         "token \"%s\" reaches only names that start with \"%s\", not \"%s\"",
                         rights->name, rights->prefix, wire_shown(name).text);
    return !writes || !rights->read_only ||
           WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                     "token \"%s\" may only read, but this would write to a tensor", rights->name);
}

bool st_gate_open(st_store *store, const st_caller *caller, st_claim_set *claims, wire_fault *fault)
{
    for (const st_claim *claim = claims->items; claim < claims->items + claims->count; claim++)
        if (!st_caller_may_use(caller, claim->name, claim->writes, fault))
            return false;
    return st_claims_open(store, claims, fault);
}

bool st_gate_find(st_store *store, const st_caller *caller, const char *name, bool writes,
                  st_tensor **tensor, wire_fault *fault)
{
    bool allowed = st_caller_may_use(caller, name, writes, fault);
    *tensor = allowed ? st_store_find(store, name) : NULL;
    return allowed;
}

/* The prefix of the names that have both this one and the caller's. */
static const char *narrow(const st_caller *caller, const char *prefix)
{
    static const char of_no_name[] = "/";
    const char *own = caller->rights.prefix;
    return starts_with(prefix, own) ? prefix : starts_with(own, prefix) ? own : of_no_name;
}

st_entry *st_gate_next(st_store *store, const st_caller *caller, const char *prefix,
                       const char *after)
{
    return st_store_next(store, narrow(caller, prefix), after);
}

void st_gate_scan(const st_caller *caller, st_scan *scan)
{
    scan->prefix = narrow(caller, scan->prefix);
    st_scan_begin(scan);
}

bool st_gate_owns(const st_caller *caller, uint64_t owner, const char *what, wire_fault *fault)
{
    const st_rights *rights = &caller->rights;
    return rights->owner == 0 || rights->owner == owner ||
           WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL, "that %s belongs to another token than \"%s\"",
                     what, rights->name);
}

bool st_gate_writes_all(const st_caller *caller, const char *what, wire_fault *fault)
{
    const st_rights *rights = &caller->rights;
    return (!rights->read_only && !rights->prefix[0]) ||
           WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                     "%s needs a token that may write every tensor, which \"%s\" may not", what,
                     rights->name);
}
