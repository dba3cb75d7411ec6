#include "engine/program.h"
#include "ops/indexed.h"
#include "ops/registry.h"

static const sc_port inputs[] = {
    [SC_IN_TARGET] = {"input", SC_KNOWN_DTYPES, 0},
    [SC_IN_INDEX] = {"indices", SC_INTEGER_DTYPES, SC_PORT_CACHED},
};

enum { BOUNDS };
static const sc_attr attrs[] = {SC_ATTR_BOUNDS};

static sc_status infer_shape(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    return sc_infer_slices(&signature->inputs[SC_IN_TARGET], &signature->inputs[SC_IN_INDEX],
                           SC_LEADING_TUPLES, output, error);
}

static sc_status tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_form form = {.gathers = true, .bounds = signature->attrs[BOUNDS].as.integer};
    sc_lower_slices(&form, &signature->inputs[SC_IN_TARGET], &signature->inputs[SC_IN_INDEX],
                    SC_LEADING_TUPLES, signature->output);
    sc_program_tile(signature, &form, tiling);
    return SC_OK;
}

const sc_op sc_gather_nd_op = {
    SC_ENGINE_OP("GatherNd", 0, inputs, attrs),
    .summary = "The slices of input that the tuples along the last axis of indices name.",
    .infer_shape = infer_shape,
    .tiling = tile,
};
