/*
 * What kind of file some bytes are. Every guess at a format is made here, from one table of magic
 * numbers and a look at text.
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
    WIRE_SNIFFED_PICKLE,
    WIRE_SNIFFED_LFS_POINTER,
} wire_sniffed;

/*
 * For a file that should describe itself, by its first 12 bytes or more. Text that is blank so far,
 * or has a byte order mark and then no bracket, counts as WIRE_SNIFFED_BROKEN_OBJECT.
 */
wire_sniffed wire_sniff_start(wire_span start);

/*
 * For all of what was sent as raw elements, so it asks for more evidence. It looks only at the two
 * ends, which takes no time, and also recognises JSON that a shell or a typo has damaged.
 */
wire_sniffed wire_sniff(wire_span bytes);

static inline bool wire_sniffed_is_certain(wire_sniffed found)
{
    return found == WIRE_SNIFFED_NPY || found == WIRE_SNIFFED_OBJECT;
}

/* For a message, such as "a .npy file". */
const char *wire_sniffed_phrase(wire_sniffed found);

#endif
