#include "engine/program.h"
#include "ops/indexed.h"
#include "ops/registry.h"

static const sc_port inputs[] = {
    [SC_IN_TARGET] = {"self", SC_KNOWN_DTYPES, 0},
    [SC_IN_INDEX] = {"index", SC_INTEGER_DTYPES, SC_PORT_CACHED},
};

enum { DIM, BOUNDS };
static const sc_attr attrs[] = {SC_ATTR_DIM, SC_ATTR_BOUNDS};

static sc_status verify(const sc_signature *signature, sc_error *error)
{
    return sc_verify_along(&signature->inputs[SC_IN_TARGET], signature->attrs[DIM].as.integer,
                           &signature->inputs[SC_IN_INDEX], error);
}

static sc_status infer_shape(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[SC_IN_INDEX];
    output->dtype = signature->inputs[SC_IN_TARGET].dtype;
    return SC_OK;
}

static sc_status tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_form form = {.gathers = true, .bounds = signature->attrs[BOUNDS].as.integer};
    sc_lower_along(&form, &signature->inputs[SC_IN_TARGET], signature->attrs[DIM].as.integer,
                   &signature->inputs[SC_IN_INDEX], signature->output);
    sc_program_tile(signature, &form, tiling);
    return SC_OK;
}

const sc_op sc_gather_op = {
    SC_ENGINE_OP("Gather", 0, inputs, attrs),
    .summary = "For each position p of index, the cell of self at p with coordinate dim replaced "
               "by index[p].",
    .verify = verify,
    .infer_shape = infer_shape,
    .tiling = tile,
};
