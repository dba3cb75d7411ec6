#define ST_BUILDING_GATE
#include "server/commands/gate.h"

#include "proto/text/text.h"

#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The names that both start with `prefix` and are within the caller's reach. */
static st_prefix narrow(const st_caller *caller, const char *prefix)
{
    static const char of_no_name[] = "/";
    const char *own = caller->rights.prefix;
    const char *text = starts_with(prefix, own)   ? prefix
                       : starts_with(own, prefix) ? own
                                                  : of_no_name;
    return (st_prefix){text, .word_end = caller->rights.whole_word ? strlen(own) : 0};
}

bool st_caller_may_use(const st_caller *caller, const char *name, bool writes, wire_fault *fault)
{
    const st_rights *rights = &caller->rights;
    if (!st_prefix_covers(narrow(caller, ""), name))
        return WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                         "token \"%s\" reaches only names that start with \"%s\"%s, not \"%s\"",
                         rights->name, rights->prefix,
                         rights->whole_word ? " and then end, or go on with '.', '_' or '-'" : "",
                         wire_shown(name).text);
    if (writes && rights->read_only)
        return WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                         "token \"%s\" may only read, but this would write to a tensor",
                         rights->name);
    return !writes || !caller->asks_follower || st_fail_follower(fault);
}

bool st_fail_follower(wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_CONFLICT, NULL,
                     "this daemon is a follower, which only reads: send writes to its leader");
}

/* No name has this. In a receipt's scope it stands for names that differ in a letter or a digit. */
#define ANY_WORD "~"

/* Cuts the scope down to what it has in common with `name`. Full access is never narrowed. */
static void note_use(const st_caller *caller, const char *name, bool writes)
{
    st_receipt *receipt = caller->rights.owner ? caller->receipt : NULL;
    if (!receipt)
        return;
    receipt->writes |= writes;
    char *scope = receipt->scope;
    if (!scope[0])
        memccpy(scope, name, '\0', WIRE_NAME_MAX + 1);
    for (; *scope && *scope == *name; name++)
        scope++;
    stpcpy(scope, st_ends_word(*scope) && st_ends_word(*name) ? "" : ANY_WORD);
}

static bool let_in(const st_caller *caller, const char *name, bool writes, wire_fault *fault)
{
    bool allowed = st_caller_may_use(caller, name, writes, fault);
    if (allowed)
        note_use(caller, name, writes);
    return allowed;
}

bool st_gate_open(st_store *store, const st_caller *caller, st_claim_set *claims, wire_fault *fault)
{
    for (const st_claim *claim = claims->first; claim; claim = claim->next)
        if (!let_in(caller, claim->name, claim->writes, fault))
            return false;
    return st_claims_open(store, claims, fault);
}

bool st_gate_find(st_store *store, const st_caller *caller, const char *name, bool writes,
                  st_tensor **tensor, wire_fault *fault)
{
    wire_name table = wire_table_name(name);
    bool allowed = let_in(caller, table.text, writes, fault);
    *tensor = allowed ? st_store_find(store, table.text) : NULL;
    return allowed;
}

st_entry *st_gate_next(st_store *store, const st_caller *caller, const char *prefix,
                       const char *after)
{
    return st_prefix_next(store, narrow(caller, prefix), after);
}

void st_gate_scan(const st_caller *caller, st_scan *scan)
{
    st_prefix prefix = narrow(caller, scan->prefix);
    scan->prefix = prefix.text;
    scan->word_end = prefix.word_end;
    st_scan_begin(scan);
}

bool st_gate_owns(const st_caller *caller, uint64_t owner, const char *what, wire_fault *fault)
{
    const st_rights *rights = &caller->rights;
    return rights->owner == 0 || rights->owner == owner ||
           WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL, "that %s belongs to another token than \"%s\"",
                     what, rights->name);
}

bool st_caller_may_use_all(const st_caller *caller, bool writes, const char *what,
                           wire_fault *fault)
{
    const st_rights *rights = &caller->rights;
    note_use(caller, ANY_WORD, writes);
    return (!(writes && rights->read_only) && !rights->prefix[0]) ||
           WIRE_FAIL(fault, WIRE_FORBIDDEN, NULL,
                     "%s needs a token that may %s every tensor, which \"%s\" may not", what,
                     writes ? "write" : "read", rights->name);
}
