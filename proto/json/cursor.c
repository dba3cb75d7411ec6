#include "proto/json/cursor.h"

#include <ctype.h>
#include <jansson.h>

const char *wire_string_end(const char *at, const char *end)
{
    while ((at = memchr(at + 1, '"', (size_t)(end - at - 1)))) {
        const char *before = at;
        while (before[-1] == '\\')
            before--;
        if ((at - before) % 2 == 0)
            return at + 1;
    }
    return NULL;
}

static bool starts_with_mark(wire_span *rest, char mark)
{
    wire_span_skip(rest, (size_t)(wire_skip_space(rest->at, rest->at + rest->size) - rest->at));
    return rest->size > 0 && *rest->at == mark;
}

bool wire_take(wire_span *rest, char mark)
{
    bool is_there = starts_with_mark(rest, mark);
    wire_span_skip(rest, is_there);
    return is_there;
}

bool wire_take_string(wire_span *rest, wire_span *inside)
{
    const char *end =
        starts_with_mark(rest, '"') ? wire_string_end(rest->at, rest->at + rest->size) : NULL;
    if (!end)
        return false;
    *inside = (wire_span){rest->at + 1, (size_t)(end - rest->at) - 2};
    wire_span_skip(rest, inside->size + 2);
    return true;
}

bool wire_take_key(wire_span *rest, wire_span *inside)
{
    return wire_take_string(rest, inside) && wire_take(rest, ':');
}

/* Just past the array or object that opens at `at`, or NULL if it does not close. */
static const char *nest_end(const char *at, const char *end)
{
    for (size_t depth = 0; at && at < end;) {
        depth += *at == '[' || *at == '{';
        if ((*at == ']' || *at == '}') && --depth == 0)
            return at + 1;
        at = *at == '"' ? wire_string_end(at, end) : at + 1;
    }
    return NULL;
}

static const char *word_end(const char *at, const char *end)
{
    while (at < end && (isalnum((unsigned char)*at) || *at == '-' || *at == '+' || *at == '.'))
        at++;
    return at;
}

bool wire_take_value(wire_span *rest, wire_span *value)
{
    const char *last = rest->at + rest->size;
    bool is_nest = starts_with_mark(rest, '[') || starts_with_mark(rest, '{');
    const char *end = is_nest                       ? nest_end(rest->at, last)
                      : starts_with_mark(rest, '"') ? wire_string_end(rest->at, last)
                                                    : word_end(rest->at, last);
    *value = (wire_span){rest->at, end ? (size_t)(end - rest->at) : 0};
    wire_span_skip(rest, value->size);
    return value->size > 0;
}

static bool is_plain(wire_span inside)
{
    for (size_t i = 0; i < inside.size; i++)
        if (inside.at[i] == '\\' || (signed char)inside.at[i] < ' ')
            return false;
    return true;
}

bool wire_unescape(wire_span inside, char *out)
{
    if (is_plain(inside)) {
        *(char *)mempcpy(out, inside.at, inside.size) = '\0';
        return true;
    }
    json_t *string = json_loadb(inside.at - 1, inside.size + 2, JSON_DECODE_ANY, NULL);
    if (!string)
        return false;
    memcpy(out, json_string_value(string), json_string_length(string) + 1);
    json_decref(string);
    return true;
}
