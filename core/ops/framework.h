/*
 * An operator of another framework has that framework's prototype. It translates each call for a
 * built-in operator, and rewords that operator's messages.
 */
#ifndef OPS_FRAMEWORK_H
#define OPS_FRAMEWORK_H

#include "engine/program.h"
#include "ops/slices.h"

enum { SC_BASE_INPUTS = 3, SC_BASE_ATTRS = SC_SLICING_ATTRS, SC_MOST_WORDS = 5 };

/* Where an input of the built-in operator comes from, if not from one of the call's own. */
enum {
    SC_FROM_ZERO = -1,    /* one zero, which the layout broadcasts */
    SC_FROM_PREPARE = -2, /* the workspace, where `prepare` puts it; one input at most */
};

/* A call as the built-in operator sees it. It starts with the call's own inputs, in their order. */
typedef struct sc_translation {
    sc_signature signature;
    sc_layout inputs[SC_BASE_INPUTS];
    int sources[SC_BASE_INPUTS]; /* the position of the call's input, or SC_FROM_* */
    sc_value attrs[SC_BASE_ATTRS];
} sc_translation;

typedef struct sc_framework {
    sc_op op;
    const sc_op *base;
    /* Checks the framework's own rules, sets the attributes and adjusts the inputs. */
    sc_status (*translate)(const sc_signature *given, sc_translation *call, sc_error *error);
    const char *words[SC_MOST_WORDS][2]; /* in a message, the base's and the framework's */
    /* Optional: runs first in phase two, and may refuse. It fills the input at `prepared`, if any.
     */
    sc_status (*prepare)(const sc_compute *given, const sc_compute *call, void *prepared,
                         sc_error *error);
} sc_framework;

/* Each table ends with a row that has no base. */
extern const sc_framework sc_onnx_ops[], sc_tensorflow_ops[];

/* Sets `reduce`, `include_self` and `bounds`, which end the attributes of both scatters. */
sc_status sc_set_scatter_attrs(sc_value *attrs, int64_t reduce, int64_t bounds);

/* Checks the attribute `axis` against the rank of the first input, and makes it non-negative. */
sc_status sc_read_axis(const sc_signature *given, int64_t value, int *axis, sc_error *error);

/* Checks that the first two inputs start with the same `count` sizes. Both have that many. */
sc_status sc_verify_batch(const sc_signature *given, int count, sc_error *error);

sc_status sc_framework_verify(const sc_signature *signature, sc_error *error);
sc_status sc_framework_infer(const sc_signature *signature, sc_layout *output, sc_error *error);
sc_status sc_framework_tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error);
sc_status sc_framework_compute(const sc_compute *given, sc_error *error);

/* clang-format off */
#define SC_TENSOR_PORT(name) {name, SC_KNOWN_DTYPES, 0}
#define SC_INDEX_PORT(name) {name, SC_INTEGER_DTYPES, SC_PORT_CACHED}
#define SC_INT_ATTR(name, fallback) {name, SC_VALUE_INT, SC_INT(fallback), NULL}

#define SC_FRAMEWORK_OP(op_name, op_flags, ports, attributes, text)                                \
    {SC_BUILT_IN(op_name, op_flags, ports, attributes), .summary = (text),                         \
     .output = SC_TENSOR_PORT("out"), .state_size = sizeof(sc_program),                            \
     .verify = sc_framework_verify, .infer_shape = sc_framework_infer,                             \
     .tiling = sc_framework_tile, .compute = sc_framework_compute}
/* clang-format on */

#endif
