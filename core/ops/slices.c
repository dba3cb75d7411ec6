#include "ops/slices.h"

#include "engine/program.h"

static const sc_port inputs[] = {
    [SC_IN_TARGET] = {.name = "input"},
    [SC_IN_INDEX] = {.name = "indices"},
    [SC_IN_VALUES] = {.name = "updates"},
};

enum { BATCH, AXIS, TUPLES, REDUCE, BOUNDS };

sc_status sc_set_slicing_attrs(sc_value attrs[SC_SLICING_ATTRS], sc_slicing slicing,
                               sc_reduce reduce, sc_bounds bounds)
{
    attrs[BATCH] = (sc_value)SC_INT(slicing.batch);
    attrs[AXIS] = (sc_value)SC_INT(slicing.axis);
    attrs[TUPLES] = (sc_value)SC_BOOLEAN(slicing.tuples);
    attrs[REDUCE] = (sc_value)SC_INT(reduce);
    attrs[BOUNDS] = (sc_value)SC_INT(bounds);
    return SC_OK;
}

static sc_slicing slicing_of(const sc_signature *signature)
{
    const sc_value *attrs = signature->attrs;
    return (sc_slicing){(int)attrs[BATCH].as.integer, (int)attrs[AXIS].as.integer,
                        attrs[TUPLES].as.boolean};
}

static sc_status infer_taken(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    return sc_infer_slices(&signature->inputs[SC_IN_TARGET], &signature->inputs[SC_IN_INDEX],
                           slicing_of(signature), output, error);
}

static sc_status verify_put(const sc_signature *signature, sc_error *error)
{
    return sc_verify_reduction(signature, signature->attrs[REDUCE].as.integer, error);
}

static sc_status tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    bool gathers = signature->op == &sc_take_op;
    sc_form form = {.gathers = gathers,
                    .reduce = signature->attrs[REDUCE].as.integer,
                    .include_self = true,
                    .bounds = signature->attrs[BOUNDS].as.integer};
    sc_lower_slices(&form, gathers ? &signature->inputs[SC_IN_TARGET] : signature->output,
                    &signature->inputs[SC_IN_INDEX], slicing_of(signature),
                    gathers ? signature->output : &signature->inputs[SC_IN_VALUES]);
    sc_program_tile(signature, &form, tiling);
    return SC_OK;
}

const sc_op sc_take_op = {
    .inputs = inputs,
    .input_count = 2,
    .infer_shape = infer_taken,
    .tiling = tile,
    .compute = sc_program_run,
};

const sc_op sc_put_op = {
    .inputs = inputs,
    .input_count = 3,
    .verify = verify_put,
    .infer_shape = sc_infer_like_target,
    .tiling = tile,
    .compute = sc_program_run,
};
