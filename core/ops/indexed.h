/* What the built-in operators share: attributes, shape rules and lowering. */
#ifndef OPS_INDEXED_H
#define OPS_INDEXED_H

#include "base/dtype.h"
#include "engine/problem.h"

extern const sc_choice sc_reduce_choices[], sc_bounds_choices[];

/* clang-format off */
#define SC_ATTR_DIM {"dim", SC_VALUE_INT, {SC_VALUE_NONE, {0}}, NULL}
#define SC_ATTR_REDUCE {"reduce", SC_VALUE_INT, SC_INT(SC_REDUCE_NONE), sc_reduce_choices}
#define SC_ATTR_INCLUDE_SELF {"include_self", SC_VALUE_BOOL, SC_BOOLEAN(true), NULL}
#define SC_ATTR_BOUNDS {"bounds", SC_VALUE_INT, SC_INT(SC_BOUNDS_STRICT), sc_bounds_choices}

/* What the definition of every built-in operator has, from its arrays of ports and attributes. */
#define SC_BUILT_IN(op_name, op_flags, ports, attributes)                                          \
    .abi_version = SC_OP_ABI_VERSION, .name = (op_name), .flags = SC_OP_DIRECT | SC_OP_PAUSES | (op_flags),       \
    .inputs = (ports), .input_count = SC_COUNT_OF(ports),                                          \
    .attrs = (attributes), .attr_count = SC_COUNT_OF(attributes)

/* The same for one that the engine runs from start to end. */
#define SC_ENGINE_OP(op_name, op_flags, ports, attributes)                                         \
    SC_BUILT_IN(op_name, op_flags, ports, attributes), .output = {"out", SC_KNOWN_DTYPES, 0},      \
    .state_size = sizeof(sc_program), .compute = sc_program_run
/* clang-format on */

sc_status sc_verify_defined(sc_reduce reduce, sc_dtype dtype, sc_error *error);

/* The updates have the target's dtype, and the reduction is defined for it. */
sc_status sc_verify_reduction(const sc_signature *signature, sc_reduce reduce, sc_error *error);

/* A scatter's result has its target's dtype and shape. */
sc_status sc_infer_like_target(const sc_signature *signature, sc_layout *output, sc_error *error);

/* Scatter and Gather: one index for each position, along `dim`. A 0-d tensor counts as [1]. */

sc_layout sc_at_least_1d(const sc_layout *layout);

/* Checks `dim`, and unless the index is empty its rank and sizes against `self`. */
sc_status sc_verify_along(const sc_layout *self, int64_t dim, const sc_layout *index,
                          sc_error *error);

/* `values` is NULL for a plain number. */
void sc_lower_along(sc_form *form, const sc_layout *self, int64_t dim, const sc_layout *index,
                    const sc_layout *values);

/*
 * The operators whose index names whole slices. These are the axes of their operands:
 *
 *     input     batch, outer, indexed, inner
 *     indices   batch, positions, and with `tuples` one that holds a coordinate for each indexed
 * axis slices    batch, outer, positions, inner
 */
typedef struct sc_slicing {
    int batch;   /* how many axes the input and the index share */
    int axis;    /* the first indexed axis */
    bool tuples; /* otherwise just one axis is indexed */
} sc_slicing;

/* That of ScatterNd and GatherNd. */
#define SC_LEADING_TUPLES ((sc_slicing){.tuples = true})

/* Gives the dtype and shape of all the slices that the index names, with strides of 0. */
sc_status sc_infer_slices(const sc_layout *input, const sc_layout *indices, sc_slicing slicing,
                          sc_layout *slices, sc_error *error);

void sc_lower_slices(sc_form *form, const sc_layout *input, const sc_layout *indices,
                     sc_slicing slicing, const sc_layout *slices);

#endif
