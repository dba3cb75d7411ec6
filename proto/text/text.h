/* Byte strings: borrowed, growing, and escaped for JSON. */
#ifndef PROTO_TEXT_H
#define PROTO_TEXT_H

#include <scatter/types.h>

#include <string.h>

/* Borrowed bytes, with no NUL at the end. */
typedef struct wire_span {
    const char *at;
    size_t size;
} wire_span;

static inline wire_span wire_span_of(const char *string)
{
    return (wire_span){string, strlen(string)};
}

static inline void wire_span_skip(wire_span *span, size_t count)
{
    span->at += count;
    span->size -= count;
}

static inline bool wire_starts_with(wire_span span, const char *prefix)
{
    return span.size >= strlen(prefix) && memcmp(span.at, prefix, strlen(prefix)) == 0;
}

/* JSON's white space. */
static inline bool wire_is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static inline const char *wire_skip_space(const char *at, const char *end)
{
    while (at < end && wire_is_space(*at))
        at++;
    return at;
}

static inline bool wire_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* -1 for what is not a hexadecimal digit. */
static inline int wire_hex_value(char c)
{
    int letter = (c | 0x20) - 'a';
    return wire_is_digit(c) ? c - '0' : letter >= 0 && letter < 6 ? letter + 10 : -1;
}

/* A length that is not known in advance. */
#define WIRE_UNKNOWN_SIZE UINT64_MAX

/*
 * A growing buffer, NUL-terminated once it holds anything. Start with {.allocator = ...}. When
 * memory runs out, `failed` is set and later additions do nothing, so one test at the end will do.
 */
typedef struct wire_text {
    const sc_allocator *allocator;
    char *at;
    size_t size;
    size_t capacity;
    bool failed;
} wire_text;

/* Makes room for `more` bytes at text->at + text->size. */
bool wire_text_reserve(wire_text *text, size_t more);
void wire_text_append(wire_text *text, const void *bytes, size_t size);
void wire_text_add(wire_text *text, const char *string);
__attribute__((format(printf, 2, 3))) void wire_text_printf(wire_text *text, const char *format,
                                                            ...);

/* Adds a JSON string, quotes included, as wire_quote writes it. */
void wire_text_quote(wire_text *text, const char *string);

/* Several times as fast as printf. */
void wire_text_integer(wire_text *text, int64_t number);

/* Adds "[2,3]". */
void wire_text_integers(wire_text *text, const int64_t *items, size_t count);

/* Leaves it empty and ready for use. */
void wire_text_release(wire_text *text);

/* The length of the well-formed multi-byte sequence that `bytes` starts with, or 0. */
size_t wire_utf8_length(const char *bytes, size_t size);

#define WIRE_QUOTED_MAX(size) (6 * (size) + 2)

/*
 * Writes any bytes as a JSON string of valid UTF-8, with U+FFFD for each byte that is not. `out`
 * has room for WIRE_QUOTED_MAX(size). Returns the length; adds no NUL.
 */
size_t wire_quote(char *out, const char *bytes, size_t size);

typedef struct wire_excerpt {
    char text[48];
} wire_excerpt;

/* The start of someone's text, for a message: control bytes become '?', and a cut gets "...". */
wire_excerpt wire_excerpt_of(const char *bytes, size_t size);

static inline wire_excerpt wire_shown(const char *string)
{
    return wire_excerpt_of(string, strlen(string));
}

#endif
