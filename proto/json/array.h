/* JSON arrays of numbers, flat or nested. */
#ifndef PROTO_ARRAY_H
#define PROTO_ARRAY_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

/* The lengths of arrays within arrays. A complex number is one level more; a plain number, none. */
typedef struct wire_nesting {
    int depth;
    int64_t lengths[SC_MAX_RANK + 1];
} wire_nesting;

/*
 * Measures the first array at each level of `text`, which starts with '['. On success their product
 * is no more than the size of the text. `label` names it in messages, and is the fault's field.
 */
bool wire_array_measure(wire_span text, sc_dtype dtype, const char *label, wire_nesting *nesting,
                        wire_fault *fault);

/* Refuses all that departs from `nesting`. `dtype` is not complex. A NULL `out` only checks. */
bool wire_array_decode(wire_span text, const wire_nesting *nesting, sc_dtype dtype,
                       const char *label, void *out, wire_fault *fault);

#endif
