/*
 * A tensor in JSON, read in two steps so that the caller can find the memory in between:
 * wire_tensor_read learns the layout, and wire_tensor_decode fills sc_layout_reach of memory.
 */
#ifndef PROTO_TENSOR_H
#define PROTO_TENSOR_H

#include "proto/json/array.h"
#include "proto/tensor/random.h"

enum {
    WIRE_LARGEST_ELEMENT = 16,
    WIRE_METADATA_MAX_KEYS = 64,
    WIRE_METADATA_MAX_BYTES = 16 << 10, /* keys and values together */
};

typedef enum wire_source {
    WIRE_SOURCE_BASE64,
    WIRE_SOURCE_NUMBERS,
    WIRE_SOURCE_FILL,
    WIRE_SOURCE_RANDOM,
    WIRE_SOURCE_BYTES, /* `payload` is the tensor itself, at any alignment */
} wire_source;

/* Borrows from its document. */
typedef struct wire_tensor {
    sc_layout layout; /* row-major, unless WIRE_SOURCE_BYTES came with "strides" */
    wire_source source;
    wire_span payload;
    wire_nesting nesting; /* of WIRE_SOURCE_NUMBERS */
    wire_random random;   /* of WIRE_SOURCE_RANDOM */
    const char *label;    /* static: the payload's name in messages */
    json_t *metadata;     /* NULL, or an object of strings within the limits above */
    char field[64];       /* the operand's name in messages, or "" */
} wire_tensor;

/* Clears the tensor and sets its `field`, which may be NULL. The readers below do it themselves. */
void wire_tensor_start(wire_tensor *tensor, const char *field);

/*
 * Reads {"dtype", "shape", "data" or "fill" or "random", "metadata"}. The `name`, `bytes` and
 * `etag` of a reply are ignored, so that it can be sent again. A shape that is too large for the
 * data is refused here; the other two may have any size. `field` may be NULL. `binary` is NULL, or
 * the bytes that follow the JSON, which "bytes_at" may then point into.
 */
bool wire_tensor_read(const wire_document *document, const json_t *object, const char *field,
                      const wire_span *binary, wire_tensor *tensor, wire_fault *fault);

/* The same for protocols with other field names: `data` is a payload that must fill `layout`. */
bool wire_tensor_read_data(const wire_document *document, const json_t *data, const char *field,
                           const sc_layout *layout, wire_tensor *tensor, wire_fault *fault);

/* The same for the text of a bare array, whose nesting is its shape. */
bool wire_tensor_read_array(wire_span array, sc_dtype dtype, const char *field, wire_tensor *tensor,
                            wire_fault *fault);

/* Reads only the "fill" (by default 0) or "random" of `object`. The caller sets the layout. */
bool wire_tensor_read_filler(const wire_document *document, const json_t *object,
                             wire_tensor *tensor, wire_fault *fault);

/* Refuses a dtype that a bare array cannot have. */
bool wire_check_bare_dtype(sc_dtype dtype, wire_fault *fault);

/* wire_tensor_read, for a tensor whose base64 was taken out on the way and gave `size` bytes. */
bool wire_tensor_read_decoded(const wire_document *document, const json_t *object, uint64_t size,
                              wire_tensor *tensor, wire_fault *fault);

bool wire_read_dtype(const wire_document *document, const json_t *value, const char *field,
                     sc_dtype *dtype, wire_fault *fault);

/* Reads a stride for each axis of `layout`, whose shape is set. */
bool wire_read_strides(const wire_document *document, const json_t *strides, sc_layout *layout,
                       wire_fault *fault);

/* Takes NULL, or an object of strings within the limits above. Unboxes its values in place. */
bool wire_metadata_check(const wire_document *document, json_t *metadata, wire_fault *fault);

/* Adds checked metadata as JSON text, or nothing if it is empty. False if memory runs out. */
bool wire_metadata_write(json_t *metadata, wire_text *out, wire_fault *fault);

/* Parses and checks the JSON text of metadata, and then does the same. `limits` may be NULL. */
bool wire_metadata_rewrite(const char *text, const wire_limits *limits, wire_text *out,
                           wire_fault *fault);

/* True for a fill whose bits are all zero: fresh pages hold it already. */
bool wire_tensor_is_zeros(const wire_tensor *tensor);

/* Fills `size` bytes with a pattern, which is one element or all of them. */
void wire_repeat(wire_span pattern, void *out, int64_t size);

/* Allocates nothing. `out` may have any alignment, and holds garbage after a failure. */
bool wire_tensor_decode(const wire_tensor *tensor, void *out, wire_fault *fault);

#endif
