/* Writes a tensor in any format, piece by piece. One thread at a time may use an encoder. */
#ifndef PROTO_ENCODER_H
#define PROTO_ENCODER_H

#include "proto/tensor/keyed.h"
#include "proto/tensor/params.h"
#include "proto/text/text.h"

/* Copies `size` of the tensor's bytes, from `offset`, to `out`. False cuts the output short. */
typedef bool wire_read_fn(void *context, uint64_t offset, void *out, size_t size);

/* What a stored tensor's description says beyond its layout. All zero is nothing. */
typedef struct wire_traits {
    unsigned parts; /* a bit for each wire_part */
    wire_keyed keyed;
} wire_traits;

/*
 * The JSON formats give BEFORE{"name":..,"dtype":..,"shape":..,"bytes":..,"metadata":..,"data":..}
 * AFTER, with `bytes` only beside a name or in place of `data`. Any of the strings may be NULL;
 * they are copied, and npy and raw ignore them, except that raw with `data_only` follows BEFORE.
 */
typedef struct wire_encoding {
    wire_format format;
    sc_layout layout; /* the strides are ignored: the bytes are row-major */
    const char *name;
    const char *metadata; /* the JSON text of an object */
    const char *before;   /* such as {"output": */
    const char *after;
    bool data_only; /* nothing but the value of "data" between `before` and `after` */

    /* The bytes, borrowed until the encoder is destroyed: at `data`, unless there is a `read`. */
    const void *data;
    wire_read_fn *read; /* asked for each byte once, in order */
    void *context;

    wire_traits traits; /* only `meta` has them */
} wire_encoding;

/* Adds the JSON object as far as the value of "data", or for `meta` up to the closing brace. */
void wire_write_members(wire_text *text, const wire_encoding *encoding);

typedef struct wire_encoder wire_encoder;

/* `allocator` is borrowed. Nothing is allocated after this call. NULL on failure. */
wire_encoder *wire_encoder_create(const wire_encoding *encoding, const sc_allocator *allocator,
                                  wire_fault *fault);

/* Accepts NULL. */
void wire_encoder_destroy(wire_encoder *encoder);

/* Of the whole output; WIRE_UNKNOWN_SIZE for `values`. */
uint64_t wire_encoder_size(const wire_encoder *encoder);

/* No less than the size of the whole output, in every format. */
uint64_t wire_encoder_bound(const wire_encoder *encoder);

/* Fills `out` and returns `capacity`, or less at the end (then 0), or -1 if `read` failed. */
int64_t wire_encoder_pull(wire_encoder *encoder, void *out, size_t capacity);

#endif
