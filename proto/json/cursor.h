/*
 * Reads JSON from front to back without building a tree, for a text with millions of values.
 *
 * Each function skips white space and takes something off the front of `rest`. After a failure,
 * `rest` starts at or near the fault.
 */
#ifndef PROTO_CURSOR_H
#define PROTO_CURSOR_H

#include "proto/text/text.h"

/* Just past the string that opens at `at`, or NULL if it does not close. */
const char *wire_string_end(const char *at, const char *end);

bool wire_take(wire_span *rest, char mark);

/* `inside` is what lies between the quotes, escapes and all. */
bool wire_take_string(wire_span *rest, wire_span *inside);

/* A member's key, and the colon after it. */
bool wire_take_key(wire_span *rest, wire_span *inside);

/* Any value. Of its grammar, only the pairing of quotes and the count of brackets are checked. */
bool wire_take_value(wire_span *rest, wire_span *value);

/*
 * Writes the text of a string that was taken, and a NUL, to `out`, which has room for
 * inside.size + 1 bytes. False if it is no valid string, or holds a NUL.
 */
bool wire_unescape(wire_span inside, char *out);

#endif
