/* Base64 in a stream, with AVX2 where the processor has it and $SCATTER_ISA is not "portable". */
#ifndef PROTO_BASE64_H
#define PROTO_BASE64_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

static inline uint64_t wire_base64_size(uint64_t bytes)
{
    return (bytes + 2) / 3 * 4;
}

/* Writes wire_base64_size(size) characters. All pieces but the last must be multiples of 3. */
void wire_base64_encode(const void *bytes, size_t size, char *out);

typedef enum wire_base64_status {
    WIRE_BASE64_MORE,    /* all the text was taken */
    WIRE_BASE64_CLOSED,  /* the closing quote was taken */
    WIRE_BASE64_FULL,    /* the next byte does not fit; call again with more room */
    WIRE_BASE64_INVALID, /* see `problem` */
} wire_base64_status;

/*
 * Decodes the inside of a JSON string: either alphabet, padded or not, with white space and JSON
 * escapes anywhere. Start with all zero.
 */
typedef struct wire_base64_decoder {
    uint64_t taken;      /* characters so far */
    uint64_t written;    /* bytes so far */
    const char *problem; /* static; what is wrong with the character after those taken */

    uint32_t bits;
    uint8_t bit_count;
    uint8_t padding;
    uint8_t escape_length;
    uint16_t escaped;
} wire_base64_decoder;

/*
 * Advances `text`. `out` is the start of the whole output, and has `capacity` bytes, all of which
 * past `written` may be overwritten. If it is NULL, the bytes are only counted.
 */
wire_base64_status wire_base64_decode(wire_base64_decoder *decoder, wire_span *text, void *out,
                                      size_t capacity);

/* Describes WIRE_BASE64_INVALID, given the text as the decoder left it. Always returns false. */
bool wire_base64_fail(const wire_base64_decoder *decoder, wire_span text, wire_fault *fault);

#endif
