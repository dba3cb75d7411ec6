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

/* The room that wire_element_print needs, which is more than it returns. */
enum { WIRE_ELEMENT_MAX = 80 };

/*
 * Writes one element as JSON, with the fewest digits that read back to the same bits: 3, 0.1, -0.0,
 * 1e+20, "NaN", true, [1,-2]. An 8-bit float gets all its digits. Returns the length, at most the
 * dtype's text_width; adds no NUL.
 */
size_t wire_element_print(sc_dtype dtype, const void *element, char *out);

#endif
