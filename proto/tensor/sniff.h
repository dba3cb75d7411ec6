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
    WIRE_SNIFFED_ARRAY,  /* a bare array; a few raw bytes can look like one by chance */
} wire_sniffed;

wire_sniffed wire_sniff(wire_span bytes);

#endif
