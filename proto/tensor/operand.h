/* An operand of a call: a name, a view, a tensor written inline, or a plain number. */
#ifndef PROTO_OPERAND_H
#define PROTO_OPERAND_H

#include "proto/tensor/tensor.h"

/* What was asked of a stored tensor. All zero means the whole of it. Holds no pointers. */
typedef struct wire_view {
    bool has_dtype;
    bool has_shape;
    bool has_strides;
    sc_layout layout; /* the parts that were given */
    int64_t offset;   /* in elements of the view's dtype */
} wire_view;

typedef enum wire_operand_kind {
    WIRE_OPERAND_NAME,   /* `name`, with `view` all zero */
    WIRE_OPERAND_VIEW,   /* `name` and `view` */
    WIRE_OPERAND_INLINE, /* `tensor` */
    WIRE_OPERAND_SCALAR, /* `tensor`, 0-d: set its layout.dtype, then decode it */
} wire_operand_kind;

/* Borrows from its document. */
typedef struct wire_operand {
    wire_operand_kind kind;
    const char *name; /* has passed wire_full_name_check */
    wire_view view;
    wire_tensor tensor;
    bool is_untyped; /* a bare array, whose `tensor` has no true dtype until the call is resolved */
    size_t dtype_input; /* then: the earlier input whose dtype it takes */
} wire_operand;

/* The layout of an inline operand. If it is untyped it gets `dtype`, which is otherwise ignored. */
bool wire_operand_layout(const wire_operand *operand, sc_dtype dtype, sc_layout *layout,
                         wire_fault *fault);

/*
 * Reads input `position` of `op` from a document that was parsed for `op`. A bare array is int64 if
 * the input is an index, and otherwise takes the dtype of the first input that is no index.
 */
bool wire_input_read(const wire_document *document, const json_t *value, const sc_op *op,
                     size_t position, const wire_span *binary, wire_operand *operand,
                     wire_fault *fault);

/* A `value` that is NULL or null is WIRE_MISSING. `binary` is as for wire_tensor_read. */
bool wire_operand_read(const wire_document *document, const json_t *value, const char *field,
                       const wire_span *binary, wire_operand *operand, wire_fault *fault);

/*
 * Lays `view` over a stored, row-major tensor, and refuses it if it reaches outside. Without a
 * shape it has the tensor's, or one axis over the rest if the offset or element size differs.
 * `*byte_offset` is 0 for an empty view.
 */
bool wire_view_resolve(const wire_view *view, const sc_layout *stored, const char *field,
                       sc_layout *layout, int64_t *byte_offset, wire_fault *fault);

/* Splits a call's body by the value of WIRE_HEADER_JSON_LENGTH. If that is NULL, all is JSON. */
bool wire_frame_split(wire_span body, const char *json_length, wire_span *json, wire_span *binary,
                      wire_fault *fault);

#endif
