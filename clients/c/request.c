#include "request.h"

#include "base/checked.h"
#include "base/sized.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

scd_request scd_request_to(const char *method, const char *path)
{
    scd_request request = {.method = method, .mutates = strcmp(method, "GET") != 0};
    wire_text_add(&request.target, path);
    return request;
}

void scd_request_release(scd_request *request)
{
    wire_text_release(&request->target);
    wire_text_release(&request->json);
    wire_text_release(&request->parts);
    curl_slist_free_all(request->headers);
    request->headers = NULL;
}

void scd_refuse(scd_request *request, wire_cause cause, const char *field, const char *format, ...)
{
    if (request->fault.cause != WIRE_OK)
        return;
    char message[sizeof request->fault.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    wire_fault_set(&request->fault, cause, field, "%s", message);
}

bool scd_request_require(scd_request *request, const void *argument, const char *name)
{
    if (!argument)
        scd_refuse(request, WIRE_MISSING, name, "%s is NULL, but is required", name);
    return argument != NULL;
}

void scd_request_forbid(scd_request *request, bool is_set, const char *name, const char *rule)
{
    if (is_set)
        scd_refuse(request, WIRE_INVALID, name, "the options have %s, which %s", name, rule);
}

void scd_request_copy(scd_request *request, void *copy, size_t copy_size, const void *given,
                      const char *type)
{
    sc_error error;
    if (!given)
        return;
    if (sc_check_size(given, copy_size, type, &error) == SC_OK)
        memcpy(copy, given, copy_size);
    else
        scd_refuse(request, WIRE_INVALID, error.field, "%s", error.message);
}

static void add_escaped(wire_text *target, const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    target->failed |= !escaped;
    wire_text_add(target, escaped ? escaped : "");
    curl_free(escaped);
}

void scd_request_segment(scd_request *request, const char *segment)
{
    wire_text_add(&request->target, "/");
    add_escaped(&request->target, segment);
}

void scd_request_query(scd_request *request, const char *name, const char *value)
{
    wire_text *target = &request->target;
    if (!value || target->failed)
        return;
    wire_text_printf(target, "%c%s=", strchr(target->at, '?') ? '&' : '?', name);
    add_escaped(target, value);
}

bool scd_request_check_header(scd_request *request, const char *name, const char *value)
{
    bool plain = value[strspn(value, " ")] != '\0';
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        plain &= *at >= ' ' && *at != 0x7f;
    return plain || SCD_REFUSE(request, WIRE_INVALID, name,
                               "%s must not be blank or hold control characters", name);
}

void scd_request_header(scd_request *request, const char *name, const char *value)
{
    if (!value || !scd_request_check_header(request, name, value))
        return;
    wire_text line = {0};
    wire_text_printf(&line, "%s: %s", name, value);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(request->headers, line.at);
    wire_text_release(&line);
    if (longer)
        request->headers = longer;
    else
        scd_refuse(request, WIRE_NO_SPACE, NULL, "out of memory");
}

void scd_request_attach(scd_request *request, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    request->part_bytes = sc_saturating_add(request->part_bytes, size);
    wire_text_append(&request->parts, &(wire_span){bytes, size}, sizeof(wire_span));
    if (request->parts.failed || request->part_bytes > INT64_MAX / 2)
        scd_refuse(request, WIRE_INVALID, NULL, "the request's data is too large to send");
    else
        request->part_count++;
}
