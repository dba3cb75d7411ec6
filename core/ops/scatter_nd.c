#include "base/layout.h"
#include "engine/program.h"
#include "ops/indexed.h"
#include "ops/registry.h"

static const sc_port inputs[] = {
    [SC_IN_TARGET] = {"input", SC_KNOWN_DTYPES, 0},
    [SC_IN_INDEX] = {"indices", SC_INTEGER_DTYPES, SC_PORT_CACHED},
    [SC_IN_VALUES] = {"updates", SC_KNOWN_DTYPES, SC_PORT_SCALAR_OK},
};

enum { REDUCE, INCLUDE_SELF, BOUNDS };
static const sc_attr attrs[] = {SC_ATTR_REDUCE, SC_ATTR_INCLUDE_SELF, SC_ATTR_BOUNDS};

static bool takes_number(const sc_signature *signature)
{
    return signature->scalars >> SC_IN_VALUES & 1;
}

static sc_status verify(const sc_signature *signature, sc_error *error)
{
    const sc_layout *updates = &signature->inputs[SC_IN_VALUES];
    sc_layout slices;
    sc_status status = sc_verify_reduction(signature, signature->attrs[REDUCE].as.integer, error);
    if (status == SC_OK)
        status = sc_infer_slices(&signature->inputs[SC_IN_TARGET], &signature->inputs[SC_IN_INDEX],
                                 SC_LEADING_TUPLES, &slices, error);
    if (status == SC_OK && takes_number(signature))
        return sc_layout_check(&slices, "updates", error);
    if (status == SC_OK && !sc_layout_same_shape(updates, &slices))
        return SC_FAIL(error, SC_ERR_INVALID, "updates",
                       "updates has shape %s, but indices.shape[:-1] + input.shape[K:] is %s",
                       sc_shape_text_of(updates->rank, updates->shape).text,
                       sc_shape_text_of(slices.rank, slices.shape).text);
    return status;
}

static sc_status tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_form form = {.reduce = signature->attrs[REDUCE].as.integer,
                    .include_self = signature->attrs[INCLUDE_SELF].as.boolean,
                    .bounds = signature->attrs[BOUNDS].as.integer};
    const sc_layout *indices = &signature->inputs[SC_IN_INDEX];
    sc_layout updates = signature->inputs[SC_IN_VALUES];
    if (takes_number(signature))
        sc_infer_slices(signature->output, indices, SC_LEADING_TUPLES, &updates, NULL);
    sc_lower_slices(&form, signature->output, indices, SC_LEADING_TUPLES, &updates);
    sc_program_tile(signature, &form, tiling);
    return SC_OK;
}

const sc_op sc_scatter_nd_op = {
    SC_ENGINE_OP("ScatterNd", SC_OP_INPLACE, inputs, attrs),
    .summary = "A copy of input in which each tuple along the last axis of indices names a slice, "
               "which takes the matching slice of updates.",
    .verify = verify,
    .infer_shape = sc_infer_like_target,
    .tiling = tile,
};
