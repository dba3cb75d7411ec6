/* Reads an entry of input_desc or output_desc. */
#include "case_reader.h"
#include "cli/tensors/element.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/names.h"

#include <ctype.h>
#include <math.h>

/* A field whose single value is a string. *word is NULL if it is absent. */
static bool pick_word(case_reader *in, const json_t *object, const char *field,
                      const json_t **value, const char **word)
{
    *value = wire_member(object, field);
    *word = NULL;
    return !*value || (case_pick(in, field, json_is_array(*value), value) &&
                       case_read_string(in, *value, field, word));
}

/* A field whose single value is a list of numbers. */
static bool pick_numbers(case_reader *in, const json_t *object, const char *field,
                         const json_t **value)
{
    *value = wire_member(object, field);
    return case_pick(in, field, json_is_array(json_array_get(*value, 0)), value);
}

static bool read_format(case_reader *in, const json_t *object)
{
    const json_t *value;
    const char *format;
    if (!pick_word(in, object, "format", &value, &format))
        return false;
    if (!format || sc_names_match(format, "ND"))
        return true;
    /* A typo such as "ND " must not pass for another format, which would skip the case. */
    for (const char *at = format; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return wire_fail_value(in->document, value, "format", "a name such as \"ND\"",
                                   in->fault);
    return case_unsupported(in, "format", value);
}

static bool read_type(case_reader *in, const json_t *object, case_tensor *tensor)
{
    static const char *const foreign[] = {"int4", "complex32", "string", "undefined", "reserved"};
    const json_t *value;
    const char *type;
    if (!pick_word(in, object, "type", &value, &type))
        return false;
    if (!type)
        return true;
    if (case_find_word(type, foreign, SC_COUNT_OF(foreign)) < SC_COUNT_OF(foreign))
        return case_unsupported(in, "type", value);
    tensor->has_dtype = true;
    return wire_dtype_parse(type, "type", &tensor->layout.dtype, in->fault);
}

static bool read_shape(case_reader *in, const json_t *object, case_tensor *tensor)
{
    const json_t *shape;
    if (!pick_numbers(in, object, "shape", &shape))
        return false;
    /* msopst marks an axis of any size with -1, and gives the size to test with apart. */
    if (wire_member(object, "typical_shape") && !pick_numbers(in, object, "typical_shape", &shape))
        return false;
    int rank;
    int64_t sizes[SC_MAX_RANK];
    tensor->has_shape = shape != NULL;
    return !shape ||
           (wire_read_sizes(in->document, shape, "shape", &rank, sizes, in->fault) &&
            wire_layout_make(tensor->layout.dtype, rank, sizes, &tensor->layout, in->fault));
}

static bool read_bound(case_reader *in, const json_t *value, long double *bound)
{
    double real;
    if (!wire_read_real(in->document, value, "value_range", &real, in->fault))
        return false;
    *bound = json_is_integer(value) ? (long double)json_integer_value(value) : real;
    return true;
}

static bool read_range(case_reader *in, const json_t *range, case_tensor *tensor)
{
    long double low, high;
    if (json_array_size(range) != 2)
        return wire_fail_value(in->document, range, "value_range", "[low, high]", in->fault);
    if (!read_bound(in, json_array_get(range, 0), &low) ||
        !read_bound(in, json_array_get(range, 1), &high))
        return false;
    sc_dtype part = sc_dtypes[tensor->layout.dtype].part;
    bool is_whole = sc_dtypes[part].kind != SC_KIND_FLOAT;
    tensor->low = fmaxl(is_whole ? ceill(low) : low, element_least(part));
    tensor->high = fminl(is_whole ? floorl(high) : high, element_most(part));
    return (low <= high && tensor->low <= tensor->high) ||
           WIRE_FAIL(in->fault, WIRE_INVALID, "value_range",
                     "value_range is [%Lg, %Lg], in which %s has no value", low, high,
                     sc_dtypes[tensor->layout.dtype].name);
}

static bool read_random(case_reader *in, const json_t *object, case_tensor *tensor)
{
    /* All after the first two are msopst's, and not offered here. */
    static const char *const names[] = {"uniform", "normal",  "beta",    "laplace", "triangular",
                                        "relu",    "sigmoid", "softmax", "tanh"};
    const json_t *value, *range;
    const char *name;
    if (!pick_word(in, object, "data_distribute", &value, &name) ||
        !pick_numbers(in, object, "value_range", &range))
        return false;
    size_t found = name ? case_find_word(name, names, SC_COUNT_OF(names)) : 0;
    if (found == SC_COUNT_OF(names))
        return wire_fail_value(in->document, value, "data_distribute", "\"uniform\" or \"normal\"",
                               in->fault);
    if (found > 1)
        case_unsupported(in, "data_distribute", value);
    if (!range || in->test->unsupported[0])
        return true;
    tensor->source = found == 0 ? CASE_UNIFORM : CASE_NORMAL;
    if (!tensor->has_dtype || !tensor->has_shape)
        return WIRE_FAIL(in->fault, WIRE_INVALID, NULL, "random data needs a type and a shape");
    return read_range(in, range, tensor);
}

/* The scanner takes every array under "value" for numbers. This is NULL unless it holds paths. */
static const json_t *as_path_list(case_reader *in, wire_span text)
{
    const char *end = text.at + text.size;
    const char *first = wire_skip_space(text.at + 1, end);
    double number;
    if (text.at[0] != '[' || *first != '"' ||
        wire_number_parse(&first, end, SC_FLOAT64, &number) == WIRE_NUMBER_OK)
        return NULL;
    json_t *paths = json_loadb(text.at, text.size, 0, NULL);
    return json_array_append_new(in->file->path_lists, paths) == 0 ? paths : NULL;
}

static bool read_value(case_reader *in, const json_t *value, case_tensor *tensor)
{
    wire_span text;
    if (wire_document_source(in->document, value, &text)) {
        tensor->source = CASE_INLINE;
        tensor->value = value;
        value = as_path_list(in, text);
        if (!value)
            return tensor->has_dtype || in->test->unsupported[0] ||
                   WIRE_FAIL(in->fault, WIRE_INVALID, "type", "type is missing");
    }
    if (!case_pick(in, "value", json_is_array(value), &value))
        return false;
    tensor->source = CASE_FILE;
    tensor->value = value;
    return json_string_length(value) > 0 ||
           wire_fail_value(in->document, value, "value",
                           "an array, or the path of a .bin or .npy file", in->fault);
}

bool case_read_tensor(case_reader *in, const json_t *object, case_tensor *tensor)
{
    /* The last four steer how msopst builds a model, and mean nothing here. */
    static const char *const members[] = {
        "name",        "format",        "type",       "shape",     "value",    "data_distribute",
        "value_range", "typical_shape", "ori_format", "ori_shape", "is_const", "shape_range"};
    const json_t *name = wire_member(object, "name");
    const json_t *value = wire_member(object, "value");
    if (!wire_check_members(object, members, SC_COUNT_OF(members), in->fault) ||
        (name && !case_read_string(in, name, "name", &tensor->name)) || !read_format(in, object) ||
        !read_type(in, object, tensor) || !read_shape(in, object, tensor))
        return false;
    if (value)
        return read_value(in, value, tensor);
    return tensor == &in->test->output || read_random(in, object, tensor);
}
