/* The small texts that travel in paths, queries and headers. */
#ifndef PROTO_PARAMS_H
#define PROTO_PARAMS_H

#include "proto/tensor/name.h"

#define WIRE_HEADER_DTYPE "Scatterd-Dtype"
#define WIRE_HEADER_SHAPE "Scatterd-Shape"
#define WIRE_HEADER_JSON_LENGTH "Inference-Header-Content-Length"

typedef enum wire_format {
    WIRE_FORMAT_BASE64,
    WIRE_FORMAT_VALUES,
    WIRE_FORMAT_META,
    WIRE_FORMAT_NPY,
    WIRE_FORMAT_RAW,
} wire_format;

bool wire_format_parse(const char *text, wire_format *format, wire_fault *fault);
const char *wire_format_media_type(wire_format format);

/* sc_dtype_parse, with a message. */
bool wire_dtype_parse(const char *text, const char *field, sc_dtype *dtype, wire_fault *fault);

/* sc_layout_init, with a fault that blames "shape". */
bool wire_layout_make(sc_dtype dtype, int rank, const int64_t *shape, sc_layout *layout,
                      wire_fault *fault);

/* A row-major layout from "float32" and "2,3" (or "[2, 3]"; "" for 0-d). */
bool wire_layout_parse(const char *dtype, const char *shape, sc_layout *layout, wire_fault *fault);

typedef struct wire_shape_param {
    char text[SC_MAX_RANK * 21];
} wire_shape_param;

/* "2,3", for ?shape= and Scatterd-Shape. */
wire_shape_param wire_shape_param_of(const sc_layout *layout);

#endif
