/* A plug-in with the operators that the tests need, sound or not. */
#include <scatter/op.h>

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

SC_API sc_register_fn specimens_register;

static sc_status infer_shape(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[0];
    return SC_OK;
}

static sc_status tiling(const sc_signature *signature, sc_tiling *plan, sc_error *error)
{
    (void)error;
    plan->workspace_size = (uint64_t)signature->attrs[0].as.integer;
    return SC_OK;
}

/* Spoils all that it was given, and then fails. */
static sc_status compute(const sc_compute *call, sc_error *error)
{
    memset(call->workspace, 0xff, call->tiling->workspace_size);
    memset(call->output, 0xff, call->tiling->work);
    return SC_FAIL(error, SC_ERR_INVALID, "x", "x is not to my taste");
}

/* Keeps its worker until the test has opened and closed the FIFO that x names. */
static sc_status hold(const sc_compute *call, sc_error *error)
{
    char byte;
    int fifo = open(call->inputs[0], O_RDONLY | O_CLOEXEC);
    if (fifo < 0)
        return SC_FAIL(error, SC_ERR_INVALID, "x", "x is no FIFO");
    while (read(fifo, &byte, 1) > 0)
        continue;
    close(fifo);
    return SC_OK;
}

static const sc_port input = {.name = "x", .dtypes = SC_DTYPE_BIT(SC_INT8)};
static const sc_attr scratch = {.name = "scratch", .kind = SC_VALUE_INT, .fallback = SC_INT(0)};

#define SPECIMEN(op_name, version, function)                                                       \
    {                                                                                              \
        .abi_version = (version), .name = (op_name), .inputs = &input, .input_count = 1,           \
        .output = {.name = "y", .dtypes = SC_DTYPE_BIT(SC_INT8)}, .attrs = &scratch,               \
        .attr_count = 1, .infer_shape = infer_shape, .tiling = tiling, .compute = (function)       \
    }

static const sc_op specimens[] = {
    SPECIMEN("Fussy", SC_OP_ABI_VERSION, compute),
    SPECIMEN("Hold", SC_OP_ABI_VERSION, hold),
    SPECIMEN("Past", SC_OP_ABI_VERSION - 1, compute),
    SPECIMEN("Future", SC_OP_ABI_VERSION + 1, compute),
    SPECIMEN("Hollow", SC_OP_ABI_VERSION, NULL),
};

const sc_op *specimens_register(const char *op_type)
{
    for (size_t i = 0; i < sizeof specimens / sizeof specimens[0]; i++)
        if (strcmp(op_type, specimens[i].name) == 0)
            return &specimens[i];
    return strcmp(op_type, "Alias") == 0 ? &specimens[0] : NULL;
}
