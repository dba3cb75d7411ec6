#include "server/commands/condition.h"

#include "proto/text/text.h"

#include <string.h>

#define SEPARATORS ", \t"

/* A tag that lost its quotes to a shell counts too. */
static bool is_tag(const char *item, size_t length, const char *etag)
{
    size_t whole = strlen(etag);
    return (length == whole && memcmp(item, etag, length) == 0) ||
           (length == whole - 2 && memcmp(item, etag + 1, length) == 0);
}

static bool lists(const char *list, const char *etag, bool weak_too)
{
    for (const char *item = list; *(item += strspn(item, SEPARATORS));) {
        if (weak_too && strncmp(item, "W/", 2) == 0)
            item += 2;
        size_t length = strcspn(item, SEPARATORS);
        if ((length == 1 && *item == '*') || is_tag(item, length, etag))
            return true;
        item += length;
    }
    return false;
}

bool st_condition_holds(const st_state *state, st_condition condition, const char *name,
                        const st_tensor *tensor, bool *unmodified, wire_fault *fault)
{
    if (!condition.if_match && !condition.if_none_match)
        return true;
    if (!tensor)
        return !condition.if_match ||
               WIRE_FAIL(fault, WIRE_PRECONDITION, "If-Match",
                         "If-Match was sent, but there is no tensor named \"%s\"", name);

    st_tensor_info info;
    st_tensor_describe(state, tensor, name, &info);
    if (condition.if_match && !lists(condition.if_match, info.etag, false))
        return WIRE_FAIL(
            fault, WIRE_PRECONDITION, "If-Match", "If-Match is %s, but tensor \"%s\" has ETag %s",
            wire_excerpt_of(condition.if_match, strlen(condition.if_match)).text, name, info.etag);
    if (!condition.if_none_match || !lists(condition.if_none_match, info.etag, true))
        return true;
    if (!unmodified)
        return WIRE_FAIL(fault, WIRE_PRECONDITION, "If-None-Match",
                         "tensor \"%s\" exists with ETag %s, which If-None-Match rules out", name,
                         info.etag);
    *unmodified = true;
    return true;
}
