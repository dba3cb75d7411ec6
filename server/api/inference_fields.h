/* Reads an Open Inference request into the fields of a call. It knows nothing of HTTP. */
#ifndef SERVER_API_INFERENCE_FIELDS_H
#define SERVER_API_INFERENCE_FIELDS_H

#include "server/api/fields.h"

/* What a request says beyond the call. Borrows from the document. */
typedef struct inference_options {
    const char *id;    /* or NULL */
    const char *key;   /* the idempotency_key parameter, or NULL */
    bool wants_output; /* "outputs" names it */
    bool binary_output;
} inference_options;

/* In place of fields_read, for a WIRE_DOCUMENT_INFERENCE. */
bool inference_read(call_fields *fields, inference_options *options, wire_fault *fault);

#endif
