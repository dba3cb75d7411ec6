#include "proto/json/cursor.h"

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

/* Compilers turn the test of a block into a few vector instructions. */
const char *wire_find_structure(const char *at, const char *end)
{
    enum { BLOCK = 32 };
    at += at < end && *at == ','; /* between two rows */
    if (at < end && wire_is_structure(*at))
        return at;
    for (; end - at >= BLOCK; at += BLOCK) {
        uint8_t found = 0;
        for (int i = 0; i < BLOCK; i++)
            found |= wire_is_structure(at[i]);
        if (found)
            break;
    }
    while (at < end && !wire_is_structure(*at))
        at++;
    return at;
}

static const char *nest_end(const char *at, const char *end, size_t *deepest)
{
    char closer = *at == '[' ? ']' : '}';
    for (size_t depth = 0; at && (at = wire_find_structure(at, end)) < end;) {
        if (*at == '"') {
            at = wire_string_end(at, end);
        } else if ((*at++ | 0x20) == '{') {
            if (++depth > *deepest)
                *deepest = depth;
        } else if (--depth == 0) {
            return at[-1] == closer ? at : NULL;
        }
    }
    return NULL;
}

wire_span wire_take_value(wire_span *rest, size_t *deepest)
{
    *deepest = 0;
    wire_take_space(rest);
    if (rest->size == 0 || (*rest->at != '[' && *rest->at != '{'))
        return wire_take_token(rest);
    return wire_take_until(rest, nest_end(rest->at, rest->at + rest->size, deepest));
}

bool wire_take_string(wire_span *rest, wire_span *inside)
{
    wire_take_space(rest);
    wire_span string = wire_starts_with(*rest, "\"") ? wire_take_token(rest) : (wire_span){0};
    if (string.size > 0)
        *inside = wire_inside(string);
    return string.size > 0;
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
