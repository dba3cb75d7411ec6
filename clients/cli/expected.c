#include "expected.h"

#include "element.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/names.h"
#include "reference/reference.h"

typedef struct known_op {
    const char *name;
    const char *reference;
    const char *inputs[3];
    const char *dim; /* the names of its attributes */
    const char *reduce;
    const char *usual_reduce;
    const char *usual_bounds;
} known_op;

static const known_op known_ops[] = {
    {"Scatter", "Scatter", {"self", "index", "src"}, "dim", "reduce", "none", "strict"},
    {"ScatterNd", "ScatterNd", {"input", "indices", "updates"}, "", "reduce", "none", "strict"},
    {"Gather", "Gather", {"self", "index"}, "dim", "", "none", "strict"},
    {"GatherNd", "GatherNd", {"input", "indices"}, "", "", "none", "strict"},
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

/* Rows are in the order of their numbers: the reference's name, then its aliases. */
typedef const char *const choice[3];

static const char *choose(const sc_value *value, const choice *choices, size_t count,
                          const char *usual)
{
    if (!value)
        return usual;
    for (size_t row = 0; row < count; row++) {
        if (number_or(value, -1) == row)
            return choices[row][0];
        for (size_t i = 0; value->kind == SC_VALUE_STRING && i < 3 && choices[row][i]; i++)
            if (sc_names_match(value->as.string, choices[row][i]))
                return choices[row][0];
    }
    return "unknown";
}

static bool find_input(const test_case *test, const char *const *names, const host_tensor *inputs,
                       const char *name, ref_tensor *out)
{
    for (size_t i = 0; i < test->input_count; i++) {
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
    element_text number = element_json(written, &value->as);
    const char *at = number.text;
    return wire_number_parse(&at, at + strlen(at), sc_dtypes[dtype].part, element) ==
           WIRE_NUMBER_OK;
}

const char *expected_compute(const test_case *test, const char *const *names,
                             const host_tensor *inputs, host_tensor *out)
{
    static const choice reductions[] = {
        {"none"},        {"add", "sum"},  {"mul", "prod", "multiply"},
        {"max", "amax"}, {"min", "amin"}, {"mean"}};
    static const choice bounds[] = {{"strict"}, {"wrap"}, {"skip"}};
    const known_op *op = find_op(test->op);
    long double dim = number_or(find_attr(test, op->dim), 0);
    ref_call call = {
        .op = op->reference,
        .dim = dim >= -SC_MAX_RANK && dim <= SC_MAX_RANK ? (int64_t)dim : SC_MAX_RANK,
        .reduce = choose(find_attr(test, op->reduce), reductions, SC_COUNT_OF(reductions),
                         op->usual_reduce),
        .bounds = choose(find_attr(test, "bounds"), bounds, SC_COUNT_OF(bounds), op->usual_bounds),
        .include_self = number_or(find_attr(test, "include_self"), 1) != 0,
    };
    sc_dtype dtype;
    double scalar[2] = {0};
    if (!find_input(test, names, inputs, op->inputs[0], &call.self) ||
        !find_input(test, names, inputs, op->inputs[1], &call.index) ||
        !sc_dtype_parse(call.self.dtype, &dtype))
        return "an input is missing";
    if (op->inputs[2] && !find_input(test, names, inputs, op->inputs[2], &call.src)) {
        if (!read_scalar(find_attr(test, op->inputs[2]), dtype, scalar))
            return "the updates are missing";
        call.src = (ref_tensor){.dtype = call.self.dtype, .data = scalar};
        call.src_is_scalar = true;
    }

    ref_result result;
    const char *problem = ref_run(&call, &result);
    if (problem)
        return problem;
    *out = (host_tensor){.data = result.data};
    sc_layout_init(&out->layout, dtype, result.rank, result.shape, NULL);
    return NULL;
}
