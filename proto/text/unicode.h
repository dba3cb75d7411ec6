/* Text as editors and shells save it. */
#ifndef PROTO_UNICODE_H
#define PROTO_UNICODE_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

#define WIRE_UTF8_MARK "\xef\xbb\xbf"

/* The ASCII in a text, read where it lies: character i is first[i * width]. */
typedef struct wire_ascii {
    const char *first;
    size_t count;
    size_t width; /* 2 in UTF-16 */
    bool has_mark;
} wire_ascii;

/* UTF-16 is known by its byte order mark, or by the zero half of a first character. */
wire_ascii wire_ascii_of(wire_span text);

/* For a text that comes in pieces. Starts as all zero. */
typedef struct wire_decoder {
    const char *encoding; /* NULL for UTF-8 */
    uint64_t size;        /* of what has been taken */
} wire_decoder;

/*
 * Takes bytes off `piece`, and appends them to `out` as UTF-8, without a byte order mark. A part of
 * a character may be left, for the start of the next piece. The first has 16 bytes, or is the last.
 */
bool wire_decode_piece(wire_decoder *decoder, wire_span *piece, bool is_last, wire_text *out,
                       wire_fault *fault);

/* Points `text` at UTF-8 without a byte order mark. UTF-16 is converted into the empty `converted`.
 */
bool wire_decode_text(wire_span *text, wire_text *converted, wire_fault *fault);

/* The same, but refuses a NUL in UTF-16, which is how UTF-32 and binary files show. */
bool wire_to_utf8(wire_span *text, wire_text *converted, wire_fault *fault);

#endif
