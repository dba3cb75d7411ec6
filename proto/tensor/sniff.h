/*
 * Recognises an encoded tensor among bytes that were sent as raw elements. It looks only at their
 * two ends, so it takes no time, and it also recognises JSON that a shell or a typo has damaged.
 */
#ifndef PROTO_SNIFF_H
#define PROTO_SNIFF_H

#include "proto/text/text.h"

typedef enum wire_sniffed {
    WIRE_SNIFFED_NOTHING,
    WIRE_SNIFFED_NPY,    /* one whole file */
    WIRE_SNIFFED_OBJECT, /* JSON with "data", "fill" or "random", in UTF-8 or UTF-16 */

    /* Raw bytes can look like the rest by chance. */
    WIRE_SNIFFED_ARRAY,
    WIRE_SNIFFED_BROKEN_OBJECT, /* unclosed, in a shell's quotes, or with misspelt keys */
    WIRE_SNIFFED_STRIPPED_NPY,  /* without its zero bytes, as curl -d sends it */
    WIRE_SNIFFED_NUMBERS,       /* text that ends in numbers */
    WIRE_SNIFFED_ZIP,
    WIRE_SNIFFED_GZIP,
    WIRE_SNIFFED_SAFETENSORS,
} wire_sniffed;

wire_sniffed wire_sniff(wire_span bytes);

static inline bool wire_sniffed_is_certain(wire_sniffed found)
{
    return found == WIRE_SNIFFED_NPY || found == WIRE_SNIFFED_OBJECT;
}

/* For a message, such as "a .npy file". */
const char *wire_sniffed_phrase(wire_sniffed found);

#endif
