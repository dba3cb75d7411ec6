/*
 * The one walker of JSON text. It reads from front to back and builds no tree, so it serves for a
 * text with millions of values, and for one that is still arriving. It knows where strings, words
 * and brackets end, and leaves the grammar to its caller.
 *
 * Each wire_take function skips white space and takes something off the front of `rest`. After a
 * failure, `rest` starts at or near the fault.
 */
#ifndef PROTO_CURSOR_H
#define PROTO_CURSOR_H

#include "proto/text/text.h"

/* A quote, bracket or brace. A bracket and its brace differ in one bit. */
static inline bool wire_is_structure(char c)
{
    return ((c | 0x20) == '{') | ((c | 0x20) == '}') | (c == '"');
}

/* The first such byte, or `end`. */
const char *wire_find_structure(const char *at, const char *end);

/* Just past the string that is open at `at`, or NULL if it does not close after that. */
const char *wire_string_end(const char *at, const char *end);

static inline const char *wire_word_end(const char *at, const char *end)
{
    while (at < end && !wire_is_structure(*at) && *at != ',' && *at != ':' && !wire_is_space(*at))
        at++;
    return at;
}

/* Takes nothing if `end` is NULL. */
static inline wire_span wire_take_until(wire_span *rest, const char *end)
{
    wire_span taken = {rest->at, end ? (size_t)(end - rest->at) : 0};
    wire_span_skip(rest, taken.size);
    return taken;
}

static inline void wire_take_space(wire_span *rest)
{
    while (rest->size > 0 && wire_is_space(*rest->at))
        wire_span_skip(rest, 1);
}

static inline bool wire_take(wire_span *rest, char mark)
{
    wire_take_space(rest);
    bool is_there = rest->size > 0 && *rest->at == mark;
    wire_span_skip(rest, is_there);
    return is_there;
}

/*
 * A string with its quotes, one of {}[],: or a word, such as a number. It is empty at the end of
 * the text, and at a string that is not closed.
 */
static inline wire_span wire_take_token(wire_span *rest)
{
    wire_take_space(rest);
    const char *at = rest->at, *end = at + rest->size;
    if (at == end || *at == '"')
        return wire_take_until(rest, at < end ? wire_string_end(at, end) : NULL);
    const char *word_end = wire_word_end(at, end);
    return wire_take_until(rest, word_end > at ? word_end : at + 1);
}

/*
 * A token, or a whole array or object, whose inner brackets are only counted. It is empty if that
 * is not closed. `*deepest` gets the most levels that were open.
 */
wire_span wire_take_value(wire_span *rest, size_t *deepest);

/* `inside` is what lies between the quotes, escapes and all. */
bool wire_take_string(wire_span *rest, wire_span *inside);

static inline wire_span wire_inside(wire_span string)
{
    return (wire_span){string.at + 1, string.size - 2};
}

/* Whether the inside of a string, escapes and all, spells `word`. */
static inline bool wire_spells(wire_span inside, const char *word)
{
    for (; *word; word++) {
        const char *at = inside.at;
        if (inside.size >= 1 && at[0] == *word)
            wire_span_skip(&inside, 1);
        else if (inside.size >= 6 && memcmp(at, "\\u00", 4) == 0 &&
                 wire_hex_value(at[4]) == *word >> 4 && wire_hex_value(at[5]) == (*word & 15))
            wire_span_skip(&inside, 6);
        else
            return false;
    }
    return inside.size == 0;
}

/*
 * Writes the text of a string that was taken, and a NUL, to `out`, which has room for
 * inside.size + 1 bytes. False if it is no valid string, or holds a NUL.
 */
bool wire_unescape(wire_span inside, char *out);

#endif
