/*
 * Finds the payloads of a document, and the numbers whose text must be kept. It follows strings and
 * brackets and leaves the grammar to jansson, so its results are valid only if jansson then accepts
 * the envelope. It numbers values in the order of the text, as a walk of jansson's tree meets them.
 */
#ifndef PROTO_SCAN_H
#define PROTO_SCAN_H

#include "proto/json/document.h"

#define WIRE_STAND_IN "{}"

/* A value whose text is kept. */
typedef struct wire_lifted {
    wire_span source;
    size_t ordinal;     /* among all values, in the order in which they start */
    bool replaced;      /* the envelope has WIRE_STAND_IN in its place */
    const json_t *node; /* for the caller to fill */
} wire_lifted;

/* With the defaults filled in. `limits` may be NULL. */
wire_limits wire_limits_in_force(const wire_limits *limits);

/* Appends a wire_lifted to `lifted` for each such value, in order. `text` is UTF-8. `*values` gets
 * the number of all values. */
bool wire_scan(wire_span text, wire_document_kind kind, wire_ops ops, wire_limits limits,
               wire_text *lifted, size_t *values, wire_fault *fault);

/* These always return false. */
bool wire_fail_syntax(wire_fault *fault, wire_span text, size_t offset, const char *problem);
bool wire_fail_envelope(wire_fault *fault, wire_limits limits);

#endif
