#include "expected.h"

#include "cli/tensors/element.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/names.h"
#include "reference/reference.h"

/* Rows are in the order of their numbers: the reference's name, then its aliases. */
typedef const char *const choice[4];

static const choice reductions[] = {{"none"},        {"add", "sum"},  {"mul", "prod", "multiply"},
                                    {"max", "amax"}, {"min", "amin"}, {"mean"}};
static const choice bounds[] = {
    {"strict", "error", "default", ""}, {"wrap"}, {"skip", "ignore"}, {"clip"}};

/* What a framework calls the attributes, and what it does with a negative index. */
typedef struct dialect {
    const char *dim;
    const char *reduce;
    const char *bounds;
    const char *usual_bounds;
    bool vector_lists_rows; /* indices of rank 1 may be rows, rather than one tuple */
} dialect;

static const dialect own = {"dim", "reduce", "bounds", "strict", false};
static const dialect onnx = {"axis", "reduction", "", "wrap", false};
static const dialect tf = {"", "", "bad_indices_policy", "strict", true};

typedef struct known_op {
    const char *name;
    const char *reference;
    const char *inputs[3]; /* with no first one, the target is zeros of the attribute "shape" */
    const dialect *words;
    const char *usual_reduce;
} known_op;

static const known_op known_ops[] = {
    {"Scatter", "Scatter", {"self", "index", "src"}, &own, "none"},
    {"ScatterNd", "ScatterNd", {"input", "indices", "updates"}, &own, "none"},
    {"Gather", "Gather", {"self", "index"}, &own, "none"},
    {"GatherNd", "GatherNd", {"input", "indices"}, &own, "none"},
    {"IndexSelect", "IndexSelect", {"self", "index"}, &own, "none"},
    {"IndexReduce", "IndexReduce", {"self", "index", "src"}, &own, "add"},
    {"SegmentReduce", "SegmentReduce", {"src", "offsets", "src"}, &own, "add"},
    {"SparseSgd", "SparseSgd", {"table", "index", "grad"}, &own, "add"},
    {"SparseAdagrad", "SparseAdagrad", {"table", "index", "grad"}, &own, "add"},
    {"SparseAdam", "SparseAdam", {"table", "index", "grad"}, &own, "add"},
    {"onnx.ScatterElements", "Scatter", {"data", "indices", "updates"}, &onnx, "none"},
    {"onnx.ScatterND", "ScatterNd", {"data", "indices", "updates"}, &onnx, "none"},
    {"onnx.GatherElements", "Gather", {"data", "indices"}, &onnx, "none"},
    {"onnx.Scatter", "Scatter", {"data", "indices", "updates"}, &onnx, "none"},
    {"onnx.Gather", "IndexSelect", {"data", "indices"}, &onnx, "none"},
    {"tf.GatherNd", "GatherNd", {"params", "indices"}, &tf, "none"},
    {"tf.TensorScatterMin", "ScatterNd", {"tensor", "indices", "updates"}, &tf, "min"},
    {"tf.TensorScatterMax", "ScatterNd", {"tensor", "indices", "updates"}, &tf, "max"},
    {"tf.TensorScatterUpdate", "ScatterNd", {"tensor", "indices", "updates"}, &tf, "none"},
    {"tf.TensorScatterAdd", "ScatterNd", {"tensor", "indices", "updates"}, &tf, "add"},
    {"tf.ScatterNd", "ScatterNd", {NULL, "indices", "updates"}, &tf, "add"},
};

static const known_op *find_op(const char *name)
{
    for (size_t i = 0; i < SC_COUNT_OF(known_ops); i++)
        if (sc_names_match(name, known_ops[i].name))
            return &known_ops[i];
    return NULL;
}

bool expected_is_known(const char *op)
{
    return find_op(op) != NULL;
}

static const sc_value *find_attr(const test_case *test, const char *name)
{
    for (size_t i = 0; i < test->attr_count; i++)
        if (strcmp(test->attrs[i].name, name) == 0)
            return &test->attrs[i].value;
    return NULL;
}

static long double number_or(const sc_value *value, long double usual)
{
    return !value                          ? usual
           : value->kind == SC_VALUE_INT   ? (long double)value->as.integer
           : value->kind == SC_VALUE_FLOAT ? value->as.real
           : value->kind == SC_VALUE_BOOL  ? value->as.boolean
                                           : usual;
}

static const char *choose(const sc_value *value, const choice *choices, size_t count,
                          const char *usual)
{
    if (!value)
        return usual;
    for (size_t row = 0; row < count; row++) {
        if (number_or(value, -1) == row)
            return choices[row][0];
        for (size_t i = 0;
             value->kind == SC_VALUE_STRING && i < SC_COUNT_OF(*choices) && choices[row][i]; i++)
            if (sc_names_match(value->as.string, choices[row][i]))
                return choices[row][0];
    }
    return "unknown";
}

static bool find_input(const test_case *test, const char *const *names, const host_tensor *inputs,
                       const char *name, ref_tensor *out)
{
    for (size_t i = 0; name && i < test->input_count; i++) {
        if (strcmp(names[i], name) != 0)
            continue;
        const sc_layout *layout = &inputs[i].layout;
        *out = (ref_tensor){
            .dtype = sc_dtypes[layout->dtype].name, .rank = layout->rank, .data = inputs[i].data};
        memcpy(out->shape, layout->shape, sizeof out->shape);
        memcpy(out->strides, layout->strides, sizeof out->strides);
        return true;
    }
    return false;
}

/* A plain number as `src` is written among the attributes, and travels as text. */
static bool read_scalar(const sc_value *value, sc_dtype dtype, void *element)
{
    if (!value || value->kind == SC_VALUE_STRING || value->kind == SC_VALUE_INTS)
        return false;
    sc_dtype written = value->kind == SC_VALUE_INT    ? SC_INT64
                       : value->kind == SC_VALUE_BOOL ? SC_BOOL
                                                      : SC_FLOAT64;
    wire_number number = wire_number_of(written, &value->as);
    return wire_number_parse_all(wire_span_of(number.text), sc_dtypes[dtype].part, element) ==
           WIRE_NUMBER_OK;
}

static bool make_zeros(const test_case *test, const char *dtype, ref_tensor *out)
{
    static const double zero[2];
    for (const case_attr *at = test->attrs; at < test->attrs + test->attr_count; at++) {
        sc_layout checked;
        if (strcmp(at->name, "shape") != 0 || at->value.kind != SC_VALUE_INTS ||
            sc_layout_init(&checked, SC_COMPLEX128, (int)at->value.as.ints.count, at->items, NULL))
            continue;
        *out = (ref_tensor){.dtype = dtype, .rank = checked.rank, .data = zero};
        memcpy(out->shape, checked.shape, sizeof out->shape);
        return true;
    }
    return false;
}

static ref_call read_attrs(const test_case *test, const known_op *op)
{
    const dialect *words = op->words;
    long double dim = number_or(find_attr(test, words->dim), 0);
    return (ref_call){
        .op = op->reference,
        .dim = dim >= -SC_MAX_RANK && dim <= SC_MAX_RANK ? (int64_t)dim : SC_MAX_RANK,
        .reduce = choose(find_attr(test, words->reduce), reductions, SC_COUNT_OF(reductions),
                         op->usual_reduce),
        .bounds = choose(find_attr(test, words->bounds), bounds, SC_COUNT_OF(bounds),
                         words->usual_bounds),
        .include_self = number_or(find_attr(test, "include_self"), 1) != 0,
        .lr = (double)number_or(find_attr(test, "lr"), 0),
        .eps = (double)number_or(find_attr(test, "eps"),
                                 strcmp(op->name, "SparseAdam") == 0 ? 1e-8 : 1e-10),
        .beta1 = (double)number_or(find_attr(test, "beta1"), 0.9),
        .beta2 = (double)number_or(find_attr(test, "beta2"), 0.999),
    };
}

static void find_row_inputs(const test_case *test, const char *const *names,
                            const host_tensor *inputs, ref_call *call)
{
    const struct {
        const char *name;
        ref_tensor *tensor;
    } further[] = {
        {"src_index", &call->src_index}, {"grad_index", &call->src_index},
        {"weights", &call->weights},     {"state", &call->states[0]},
        {"m", &call->states[0]},         {"v", &call->states[1]},
        {"step", &call->states[2]},
    };
    for (size_t i = 0; i < SC_COUNT_OF(further); i++)
        find_input(test, names, inputs, further[i].name, further[i].tensor);
}

const char *expected_compute(const test_case *test, const char *const *names,
                             const host_tensor *inputs, host_tensor *out)
{
    const known_op *op = find_op(test->op);
    ref_call call = read_attrs(test, op);
    find_row_inputs(test, names, inputs, &call);
    bool has_src = find_input(test, names, inputs, op->inputs[2], &call.src);
    bool has_self = op->inputs[0] ? find_input(test, names, inputs, op->inputs[0], &call.self)
                                  : has_src && make_zeros(test, call.src.dtype, &call.self);
    sc_dtype dtype;
    if (!has_self || !find_input(test, names, inputs, op->inputs[1], &call.index) ||
        !sc_dtype_parse(call.self.dtype, &dtype))
        return "an input is missing";

    double scalar[2] = {0};
    if (op->inputs[2] && !has_src) {
        if (!read_scalar(find_attr(test, op->inputs[2]), dtype, scalar))
            return "the updates are missing";
        call.src = (ref_tensor){.dtype = call.self.dtype, .data = scalar};
        call.src_is_scalar = true;
    }
    if (op->words->vector_lists_rows && call.index.rank == 1 && call.self.rank > 0 &&
        call.src.rank == call.self.rank) {
        call.index.rank = 2;
        call.index.shape[1] = 1;
    }

    ref_result result;
    const char *problem = ref_run(&call, &result);
    if (problem)
        return problem;
    *out = (host_tensor){.data = result.data};
    sc_layout_init(&out->layout, dtype, result.rank, result.shape, NULL);
    return NULL;
}
