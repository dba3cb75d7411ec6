/*
 * ONNX's and TensorFlow's operators. Each has the framework's own prototype, and hands its calls
 * to a built-in operator.
 */
#include "base/layout.h"
#include "engine/program.h"
#include "ops/indexed.h"
#include "ops/registry.h"

#include <string.h>

enum { MOST_INPUTS = 3, MOST_ATTRS = 4, MOST_WORDS = 5 };

/* A call as the built-in operator sees it. */
typedef struct translation {
    sc_signature signature;
    sc_layout inputs[MOST_INPUTS];
    sc_value attrs[MOST_ATTRS];
    bool onto_zeros; /* the target is not among the framework's inputs */
} translation;

typedef struct framework {
    sc_op op;
    const sc_op *base;
    /* Sets the attributes, and adjusts the inputs, which arrive as they were given. */
    sc_status (*translate)(const sc_value *attrs, translation *call, sc_error *error);
    const char *words[MOST_WORDS][2]; /* in a message, the base's and the framework's */
} framework;

/* Messages */

static void add_word(const framework *row, const char *word, size_t length, char *out, size_t size)
{
    for (size_t i = 0; i < MOST_WORDS && row->words[i][0]; i++) {
        if (strlen(row->words[i][0]) == length && memcmp(row->words[i][0], word, length) == 0) {
            word = row->words[i][1];
            length = strlen(word);
            break;
        }
    }
    size_t used = strlen(out);
    snprintf(out + used, size - used, "%.*s", (int)length, word);
}

static void reword(const framework *row, const char *text, char *out, size_t size)
{
    out[0] = '\0';
    for (size_t length; *text; text += length) {
        length = sc_max(1, (int64_t)strspn(text, "abcdefghijklmnopqrstuvwxyz_"));
        add_word(row, text, length, out, size);
    }
}

static sc_status in_own_words(const framework *row, sc_status status, sc_error *error)
{
    if (status == SC_OK || !error)
        return status;
    sc_error said = *error;
    char *advice = strstr(said.message, "; a negative index needs bounds");
    if (advice)
        *advice = '\0';
    reword(row, said.field, error->field, sizeof error->field);
    reword(row, said.message, error->message, sizeof error->message);
    return status;
}

/* Handing over. Only `verify` can meet a call that does not translate. */

static const framework *row_of(const sc_signature *signature)
{
    return (const framework *)signature->op;
}

static sc_status translate(const sc_signature *signature, translation *call, sc_error *error)
{
    const framework *row = row_of(signature);
    *call = (translation){.signature = *signature};
    memcpy(call->inputs, signature->inputs, row->op.input_count * sizeof *call->inputs);
    call->signature.op = row->base;
    call->signature.inputs = call->inputs;
    call->signature.attrs = call->attrs;
    return row->translate(signature->attrs, call, error);
}

static sc_status verify(const sc_signature *signature, sc_error *error)
{
    const framework *row = row_of(signature);
    translation call;
    sc_status status = translate(signature, &call, error);
    return status != SC_OK ? status
                           : in_own_words(row, row->base->verify(&call.signature, error), error);
}

static sc_status infer_shape(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    const framework *row = row_of(signature);
    translation call;
    translate(signature, &call, NULL);
    return in_own_words(row, row->base->infer_shape(&call.signature, output, error), error);
}

static sc_status tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    const framework *row = row_of(signature);
    translation call;
    translate(signature, &call, NULL);
    return in_own_words(row, row->base->tiling(&call.signature, tiling, error), error);
}

static sc_status compute(const sc_compute *given, sc_error *error)
{
    static const double zero[2];
    const framework *row = row_of(given->signature);
    const void *onto_zeros[MOST_INPUTS] = {zero, given->inputs[0], given->inputs[1]};
    translation call;
    translate(given->signature, &call, NULL);
    sc_compute translated = *given;
    translated.signature = &call.signature;
    if (call.onto_zeros)
        translated.inputs = onto_zeros;
    return in_own_words(row, row->base->compute(&translated, error), error);
}

/* Sets `reduce`, `include_self` and `bounds`, which end the attributes of both scatters. */
static sc_status set_scatter_attrs(sc_value *attrs, int64_t reduce, int64_t bounds)
{
    attrs[0] = (sc_value)SC_INT(reduce);
    attrs[1] = (sc_value)SC_BOOLEAN(true);
    attrs[2] = (sc_value)SC_INT(bounds);
    return SC_OK;
}

/* clang-format off */
#define TENSOR(name) {name, SC_KNOWN_DTYPES, 0}
#define INDICES {"indices", SC_INTEGER_DTYPES, SC_PORT_CACHED}
#define AXIS {"axis", SC_VALUE_INT, SC_INT(0), NULL}
#define REDUCTION {"reduction", SC_VALUE_INT, SC_INT(SC_REDUCE_NONE), onnx_reductions}
#define POLICY {"bad_indices_policy", SC_VALUE_INT, SC_INT(SC_BOUNDS_STRICT), tf_policies}
/* clang-format on */

/* ONNX */

static const sc_choice onnx_reductions[] = {
    {"none", SC_REDUCE_NONE},
    {"add", SC_REDUCE_ADD},
    {"mul", SC_REDUCE_MUL},
    {"max", SC_REDUCE_MAX},
    {"min", SC_REDUCE_MIN},
    {"mean", SC_REDUCE_MEAN},
    {NULL, 0},
};

static const sc_port onnx_scatter_inputs[] = {TENSOR("data"), INDICES, TENSOR("updates")};
static const sc_port onnx_gather_inputs[] = {TENSOR("data"), INDICES};
static const sc_attr onnx_axis_and_reduction[] = {AXIS, REDUCTION};
static const sc_attr onnx_reduction[] = {REDUCTION};
static const sc_attr onnx_axis[] = {AXIS};

static sc_status onnx_scatter_elements(const sc_value *attrs, translation *call, sc_error *error)
{
    const sc_layout *indices = &call->inputs[SC_IN_INDEX], *updates = &call->inputs[SC_IN_VALUES];
    if (!sc_layout_same_shape(updates, indices))
        return SC_FAIL(error, SC_ERR_INVALID, "updates",
                       "updates has shape %s, but it must have the shape of indices, %s",
                       sc_shape_text_of(updates->rank, updates->shape).text,
                       sc_shape_text_of(indices->rank, indices->shape).text);
    call->attrs[0] = attrs[0];
    return set_scatter_attrs(call->attrs + 1, attrs[1].as.integer, SC_BOUNDS_WRAP);
}

static sc_status onnx_scatter_nd(const sc_value *attrs, translation *call, sc_error *error)
{
    (void)error;
    return set_scatter_attrs(call->attrs, attrs[0].as.integer, SC_BOUNDS_WRAP);
}

static sc_status onnx_gather_elements(const sc_value *attrs, translation *call, sc_error *error)
{
    (void)error;
    call->attrs[0] = attrs[0];
    call->attrs[1] = (sc_value)SC_INT(SC_BOUNDS_WRAP);
    return SC_OK;
}

/* TensorFlow */

static const sc_choice tf_policies[] = {
    {"ERROR", SC_BOUNDS_STRICT},
    {"IGNORE", SC_BOUNDS_SKIP},
    {"DEFAULT", SC_BOUNDS_STRICT},
    {"", SC_BOUNDS_STRICT},
    {NULL, 0},
};

static const sc_port tf_tensor_inputs[] = {TENSOR("tensor"), INDICES, TENSOR("updates")};
static const sc_port tf_sparse_inputs[] = {INDICES, TENSOR("updates")};
static const sc_attr tf_policy[] = {POLICY};
static const sc_attr tf_policy_and_shape[] = {POLICY,
                                              {"shape", SC_VALUE_INTS, {SC_VALUE_NONE, {0}}, NULL}};

static sc_status tf_scatter(const sc_value *attrs, sc_reduce reduce, translation *call)
{
    /* TensorFlow reads a vector of indices as a list of rows, not as one tuple. */
    sc_layout *indices = &call->inputs[SC_IN_INDEX];
    int rank = call->inputs[SC_IN_TARGET].rank;
    if (indices->rank == 1 && rank > 0 && call->inputs[SC_IN_VALUES].rank == rank) {
        indices->rank = 2;
        indices->shape[1] = indices->strides[1] = 1;
    }
    return set_scatter_attrs(call->attrs, reduce, attrs[0].as.integer);
}

static sc_status tf_tensor_scatter_update(const sc_value *attrs, translation *call, sc_error *error)
{
    (void)error;
    return tf_scatter(attrs, SC_REDUCE_NONE, call);
}

static sc_status tf_tensor_scatter_add(const sc_value *attrs, translation *call, sc_error *error)
{
    (void)error;
    return tf_scatter(attrs, SC_REDUCE_ADD, call);
}

/* The target is a single zero, broadcast to `shape`. */
static sc_status tf_scatter_nd(const sc_value *attrs, translation *call, sc_error *error)
{
    sc_layout *target = &call->inputs[SC_IN_TARGET];
    memmove(&call->inputs[SC_IN_INDEX], call->inputs, 2 * sizeof *call->inputs);
    sc_error cause;
    if (sc_layout_init(target, call->inputs[SC_IN_VALUES].dtype,
                       (int)sc_min((int64_t)attrs[1].as.ints.count, INT32_MAX),
                       attrs[1].as.ints.items, &cause) != SC_OK)
        return SC_FAIL(error, SC_ERR_INVALID, "shape", "%s", cause.message);
    memset(target->strides, 0, sizeof target->strides);
    call->onto_zeros = true;
    return tf_scatter(attrs, SC_REDUCE_ADD, call);
}

/* The table */

/* clang-format off */
#define OP(op_name, op_flags, ports, attributes, text)                                             \
    {.abi_version = SC_OP_ABI_VERSION, .flags = SC_OP_DIRECT | (op_flags), .name = (op_name),      \
     .summary = (text), .inputs = (ports), .input_count = SC_COUNT_OF(ports),                      \
     .output = TENSOR("out"), .attrs = (attributes), .attr_count = SC_COUNT_OF(attributes),        \
     .state_size = sizeof(sc_program), .verify = verify, .infer_shape = infer_shape,               \
     .tiling = tile, .compute = compute}
/* clang-format on */

static const framework frameworks[] = {
    {OP("onnx.ScatterElements", SC_OP_INPLACE, onnx_scatter_inputs, onnx_axis_and_reduction,
        "Scatter as ONNX has it: negative indices count from the end."),
     &sc_scatter_op,
     onnx_scatter_elements,
     {{"self", "data"},
      {"index", "indices"},
      {"src", "updates"},
      {"dim", "axis"},
      {"reduce", "reduction"}}},
    {OP("onnx.ScatterND", SC_OP_INPLACE, onnx_scatter_inputs, onnx_reduction,
        "ScatterNd as ONNX has it: negative indices count from the end."),
     &sc_scatter_nd_op,
     onnx_scatter_nd,
     {{"input", "data"}, {"dim", "axis"}, {"reduce", "reduction"}}},
    {OP("onnx.GatherElements", 0, onnx_gather_inputs, onnx_axis,
        "Gather as ONNX has it: negative indices count from the end."),
     &sc_gather_op,
     onnx_gather_elements,
     {{"self", "data"}, {"index", "indices"}, {"dim", "axis"}}},
    {OP("tf.TensorScatterUpdate", SC_OP_INPLACE, tf_tensor_inputs, tf_policy,
        "ScatterNd as TensorFlow has it: the last of duplicate updates wins."),
     &sc_scatter_nd_op,
     tf_tensor_scatter_update,
     {{"input", "tensor"}}},
    {OP("tf.TensorScatterAdd", SC_OP_INPLACE, tf_tensor_inputs, tf_policy,
        "ScatterNd as TensorFlow has it, adding the updates to tensor."),
     &sc_scatter_nd_op,
     tf_tensor_scatter_add,
     {{"input", "tensor"}}},
    {OP("tf.ScatterNd", 0, tf_sparse_inputs, tf_policy_and_shape,
        "ScatterNd as TensorFlow has it, adding the updates to zeros of the given shape."),
     &sc_scatter_nd_op,
     tf_scatter_nd,
     {{"input", "out"}}},
};

const size_t sc_framework_op_count = SC_COUNT_OF(frameworks);

const sc_op *sc_framework_op(size_t position)
{
    return &frameworks[position].op;
}
