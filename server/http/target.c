#include "server/http/target.h"

#include "proto/text/text.h"

#include <string.h>
#include <strings.h>

/* Decodes in place. `plus` is what a plus sign stands for. */
static bool percent_decode(char *text, char plus, wire_fault *fault)
{
    char *out = text;
    for (const char *at = text; *at; at++) {
        if (*at != '%') {
            *out++ = (char)(*at == '+' ? plus : *at);
            continue;
        }
        int high = wire_hex_value(at[1]);
        int low = high < 0 ? -1 : wire_hex_value(at[2]);
        if (low < 0 || high + low == 0)
            return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                             "the URL has \"%.3s\", but an escape is %%01 to %%FF", at);
        *out++ = (char)(high * 16 + low);
        at += 2;
    }
    *out = '\0';
    return true;
}

static bool parse_path(http_target *target, char *path, wire_fault *fault)
{
    if (*path++ != '/')
        return WIRE_FAIL(fault, WIRE_NOT_FOUND, NULL, "the URL's path must start with a slash");
    while (path) {
        if (target->segment_count == TARGET_MAX_SEGMENTS)
            return WIRE_FAIL(fault, WIRE_NOT_FOUND, NULL, "no route has more than %d segments",
                             TARGET_MAX_SEGMENTS);
        char *segment = strsep(&path, "/");
        if (!percent_decode(segment, '+', fault))
            return false;
        target->segments[target->segment_count++] = segment;
    }
    return true;
}

static bool parse_query(http_target *target, char *query, wire_fault *fault)
{
    while (query) {
        char *value = strsep(&query, "&");
        if (*value == '\0')
            continue;
        char *name = strsep(&value, "=");
        if (!percent_decode(name, ' ', fault) || (value && !percent_decode(value, ' ', fault)))
            return false;
        if (target_parameter(target, name))
            return WIRE_FAIL(fault, WIRE_INVALID, name, "the query parameter \"%s\" is given twice",
                             name);
        if (target->parameter_count == TARGET_MAX_PARAMETERS)
            return WIRE_FAIL(fault, WIRE_INVALID, name,
                             "no route takes more than %d query parameters", TARGET_MAX_PARAMETERS);
        target->parameters[target->parameter_count++] = (http_parameter){name, value ? value : ""};
    }
    return true;
}

/* A proxy may send "http://host/path". */
static char *skip_authority(char *text)
{
    if (strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0)
        return text;
    char *host = strchr(text, '/') + 2;
    return host + strcspn(host, "/?");
}

bool target_parse(http_target *target, char *text, wire_fault *fault)
{
    target->segment_count = 0;
    target->parameter_count = 0;
    char *query = skip_authority(text);
    char *path = strsep(&query, "?");
    return parse_path(target, path, fault) && parse_query(target, query, fault);
}

const char *target_parameter(const http_target *target, const char *name)
{
    for (size_t i = 0; i < target->parameter_count; i++)
        if (strcmp(target->parameters[i].name, name) == 0)
            return target->parameters[i].value;
    return NULL;
}

bool target_check_parameters(const http_target *target, const char *const *known, wire_fault *fault)
{
    for (size_t i = 0; i < target->parameter_count; i++) {
        const char *name = target->parameters[i].name;
        size_t at = 0;
        while (known[at] && strcmp(known[at], name) != 0)
            at++;
        if (!known[at])
            return wire_fail_unknown(fault, "query parameter", name, known, at);
    }
    return true;
}
