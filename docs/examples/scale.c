/* A plug-in: Scale multiplies a float32 tensor by a factor. */
#include <scatter/op.h>
#include <string.h>

enum { PIECE = 1 << 16 };

static sc_status verify(const sc_signature *signature, sc_error *error)
{
    if (signature->attrs[0].as.real == 0)
        return SC_FAIL(error, SC_ERR_INVALID, "factor", "factor is 0, but must not be");
    return SC_OK;
}

static sc_status infer_shape(const sc_signature *signature, sc_layout *y, sc_error *error)
{
    *y = signature->inputs[0];
    return SC_OK;
}

static size_t count_of(const sc_layout *layout)
{
    size_t count = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        count *= layout->shape[axis];
    return count;
}

static void scale_piece(void *argument, size_t task, unsigned slot)
{
    const sc_compute *call = argument;
    const float *x = call->inputs[0];
    float *y = call->output;
    float factor = call->signature->attrs[0].as.real;
    size_t count = count_of(call->signature->output);
    for (size_t i = task * PIECE; i < count && i < (task + 1) * PIECE; i++)
        y[i] = x[i] * factor;
}

static sc_status compute(const sc_compute *call, sc_error *error)
{
    size_t tasks = (count_of(call->signature->output) + PIECE - 1) / PIECE;
    call->parallel_for(call, tasks, scale_piece, (void *)call);
    return SC_OK;
}

static const sc_port inputs[] = {{"x", SC_DTYPE_BIT(SC_FLOAT32)}};
static const sc_attr attrs[] = {{"factor", SC_VALUE_FLOAT, SC_FLOAT(2)}};

static const sc_op scale = {
    .abi_version = SC_OP_ABI_VERSION,
    .flags = SC_OP_INPLACE,
    .name = "Scale",
    .summary = "x times factor.",
    .inputs = inputs,
    .input_count = 1,
    .attrs = attrs,
    .attr_count = 1,
    .output = {"y", SC_DTYPE_BIT(SC_FLOAT32)},
    .verify = verify,
    .infer_shape = infer_shape,
    .compute = compute,
};

SC_API const sc_op *scale_register(const char *op_type)
{
    return strcmp(op_type, "Scale") == 0 ? &scale : NULL;
}
