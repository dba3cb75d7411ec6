/* Elements as text, exactly, and whatever the locale. */
#ifndef PROTO_NUMBER_H
#define PROTO_NUMBER_H

#include "proto/text/text.h"

typedef enum wire_number_status {
    WIRE_NUMBER_OK,
    WIRE_NUMBER_MALFORMED,
    WIRE_NUMBER_FRACTIONAL, /* for an integer type */
    WIRE_NUMBER_OUT_OF_RANGE,
} wire_number_status;

/*
 * Reads a JSON number, a bool's true or false, or NaN, Infinity or -Infinity with or without
 * quotes (or R's "Inf" and "-Inf"), rounded once to `dtype`, which is not complex. Advances
 * `*cursor` only on success. `out` may have any alignment.
 */
wire_number_status wire_number_parse(const char **cursor, const char *end, sc_dtype dtype,
                                     void *out);

/* The same for a text that must hold nothing else. */
static inline wire_number_status wire_number_parse_all(wire_span text, sc_dtype dtype, void *out)
{
    const char *end = text.at + text.size;
    wire_number_status status = wire_number_parse(&text.at, end, dtype, out);
    return status == WIRE_NUMBER_OK && text.at != end ? WIRE_NUMBER_MALFORMED : status;
}

/* The room that wire_element_print needs, which is more than it returns. */
enum { WIRE_ELEMENT_MAX = 80 };

/*
 * Writes one element as JSON, with the fewest digits that read back to the same bits: 3, 0.1, -0.0,
 * 1e+20, "NaN", true, [1,-2]. An 8-bit float gets all its digits. Returns the length, at most the
 * dtype's text_width; adds no NUL.
 */
size_t wire_element_print(sc_dtype dtype, const void *element, char *out);

typedef struct wire_number {
    char text[WIRE_ELEMENT_MAX];
} wire_number;

/* The same as a string. */
static inline wire_number wire_number_of(sc_dtype dtype, const void *element)
{
    wire_number number;
    number.text[wire_element_print(dtype, element, number.text)] = '\0';
    return number;
}

/* Adds an attribute as JSON. False, with nothing added, if it is of no kind that has a value. */
bool wire_text_value(wire_text *text, const sc_value *value);

#endif
