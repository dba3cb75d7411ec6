#include "proto/text/fault.h"

#include "base/names.h"
#include "proto/text/text.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    unsigned http;
    sc_status code;
} causes[] = {
    [WIRE_OK] = {200, SC_OK},
    [WIRE_MISSING] = {400, SC_ERR_MISSING},
    [WIRE_INVALID] = {400, SC_ERR_INVALID},
    [WIRE_UNAUTHORIZED] = {401, SC_ERR_RESOURCE},
    [WIRE_FORBIDDEN] = {403, SC_ERR_RESOURCE},
    [WIRE_NOT_FOUND] = {404, SC_ERR_MISSING},
    [WIRE_WRONG_METHOD] = {405, SC_ERR_INVALID},
    [WIRE_CONFLICT] = {409, SC_ERR_INVALID},
    [WIRE_PRECONDITION] = {412, SC_ERR_INVALID},
    [WIRE_TOO_LARGE] = {413, SC_ERR_INVALID},
    [WIRE_UNSUPPORTED] = {415, SC_ERR_INVALID},
    [WIRE_BAD_RANGE] = {416, SC_ERR_INVALID},
    [WIRE_KEY_REUSED] = {422, SC_ERR_INVALID},
    [WIRE_BUG] = {500, SC_ERR_INTERNAL},
    [WIRE_UNAVAILABLE] = {503, SC_ERR_RESOURCE},
    [WIRE_NO_SPACE] = {507, SC_ERR_RESOURCE},
};

unsigned wire_cause_http(wire_cause cause)
{
    return causes[cause].http;
}

sc_status wire_cause_code(wire_cause cause)
{
    return causes[cause].code;
}

void wire_fault_set(wire_fault *fault, wire_cause cause, const char *field, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fault->cause = cause;
    fault->item = 0;
    snprintf(fault->field, sizeof fault->field, "%s", field ? field : "");
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
}

bool wire_fail_with(wire_fault *fault, const sc_error *error)
{
    wire_cause cause = error->status == SC_ERR_MISSING    ? WIRE_MISSING
                       : error->status == SC_ERR_INVALID  ? WIRE_INVALID
                       : error->status == SC_ERR_RESOURCE ? WIRE_NO_SPACE
                                                          : WIRE_BUG;
    return WIRE_FAIL(fault, cause, error->field, "%s", error->message);
}

bool wire_fail_within(wire_fault *fault, const char *field)
{
    if (!field || !*field)
        return false;
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, inner.cause, field, "%s: %s", field, inner.message);
}

bool wire_fail_hinting(wire_fault *fault, const char *what, const char *given, const char *hint,
                       const char *const *known, size_t count)
{
    wire_excerpt shown = wire_shown(given);
    if (hint)
        return WIRE_FAIL(fault, WIRE_INVALID, given, "unknown %s \"%s\"; did you mean \"%s\"?",
                         what, shown.text, hint);

    char list[320] = "none";
    for (size_t i = 0, used = 0; i < count && used < sizeof list; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", known[i]);
    return WIRE_FAIL(fault, WIRE_INVALID, given, "unknown %s \"%s\"; known here: %s", what,
                     shown.text, list);
}

bool wire_fail_unknown(wire_fault *fault, const char *what, const char *given,
                       const char *const *known, size_t count)
{
    return wire_fail_hinting(fault, what, given, sc_nearest_name(given, known, count), known,
                             count);
}
