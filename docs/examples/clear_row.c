/* A plug-in with SC_OP_DIRECT: it zeroes one row of a stored table, whatever the size of that. */
#include <scatter/op.h>

static sc_status verify(const sc_signature *signature, sc_error *error)
{
    const sc_layout *x = &signature->inputs[0];
    int64_t row = signature->attrs[0].as.integer;
    if (x->rank != 2 || row < 0 || row >= x->shape[0])
        return SC_FAIL(error, SC_ERR_INVALID, "row", "x must be a matrix that has this row");
    return SC_OK;
}

static sc_status infer_shape(const sc_signature *signature, sc_layout *y, sc_error *error)
{
    *y = signature->inputs[0];
    return SC_OK;
}

static sc_status tiling(const sc_signature *signature, sc_tiling *plan, sc_error *error)
{
    plan->work = signature->inputs[0].shape[1];
    plan->cores = 1;
    return SC_OK;
}

static sc_status compute(const sc_compute *call, sc_error *error)
{
    const sc_layout *x = &call->signature->inputs[0];
    float *cells = call->written[0];
    int64_t first = call->signature->attrs[0].as.integer * x->strides[0];
    for (int64_t i = 0; call->will_write && i < x->shape[1]; i++)
        call->will_write(call->written_contexts[0], (first + i * x->strides[1]) * sizeof(float),
                         sizeof(float));
    for (int64_t i = 0; i < x->shape[1]; i++)
        cells[first + i * x->strides[1]] = 0;
    return SC_OK;
}

static const sc_port inputs[] = {{"x", SC_DTYPE_BIT(SC_FLOAT32), SC_PORT_WRITTEN}};
static const sc_attr attrs[] = {{"row", SC_VALUE_INT}};

static const sc_op clear_row = {
    .abi_version = SC_OP_ABI_VERSION,
    .flags = SC_OP_DIRECT | SC_OP_INPLACE,
    .name = "ClearRow",
    .inputs = inputs,
    .input_count = 1,
    .attrs = attrs,
    .attr_count = 1,
    .output = {"y", SC_DTYPE_BIT(SC_FLOAT32)},
    .verify = verify,
    .infer_shape = infer_shape,
    .tiling = tiling,
    .compute = compute,
};

SC_API const sc_op *clear_row_register(const char *op_type)
{
    return &clear_row;
}
