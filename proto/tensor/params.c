#include "proto/tensor/params.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "proto/number/number.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

static const char *const format_names[] = {
    [WIRE_FORMAT_BASE64] = "base64", [WIRE_FORMAT_VALUES] = "values", [WIRE_FORMAT_META] = "meta",
    [WIRE_FORMAT_NPY] = "npy",       [WIRE_FORMAT_RAW] = "raw",
};

bool wire_format_parse(const char *text, wire_format *format, wire_fault *fault)
{
    for (size_t i = 0; i < SC_COUNT_OF(format_names); i++) {
        if (strcasecmp(text, format_names[i]) == 0) {
            *format = (wire_format)i;
            return true;
        }
    }
    return WIRE_FAIL(fault, WIRE_INVALID, "format",
                     "format is \"%s\", but must be base64, values, meta, npy or raw",
                     wire_shown(text).text);
}

const char *wire_format_media_type(wire_format format)
{
    bool is_binary = format == WIRE_FORMAT_NPY || format == WIRE_FORMAT_RAW;
    return is_binary ? "application/octet-stream" : "application/json";
}

bool wire_dtype_parse(const char *text, const char *field, sc_dtype *dtype, wire_fault *fault)
{
    return sc_dtype_parse(text, dtype) ||
           WIRE_FAIL(fault, WIRE_INVALID, field, "dtype is \"%s\", but must be %s",
                     wire_shown(text).text, sc_dtype_list_of(SC_KNOWN_DTYPES).text);
}

/* Counts every size, but keeps only those that a tensor can have. */
static bool parse_sizes(const char *text, int *rank, int64_t sizes[SC_MAX_RANK])
{
    const char *end = text + strlen(text);
    const char *at = wire_skip_space(text, end);
    if (at < end && ((*at == '[' && end[-1] == ']') || (*at == '(' && end[-1] == ')')))
        at = wire_skip_space(at + 1, --end);
    for (*rank = 0; at < end; ++*rank) {
        int64_t size;
        if (wire_number_parse(&at, end, SC_INT64, &size) != WIRE_NUMBER_OK)
            return false;
        if (*rank < SC_MAX_RANK)
            sizes[*rank] = size;
        at = wire_skip_space(at, end);
        if (at < end && *at++ != ',')
            return false;
        at = wire_skip_space(at, end);
    }
    return true;
}

bool wire_layout_make(sc_dtype dtype, int rank, const int64_t *shape, sc_layout *layout,
                      wire_fault *fault)
{
    sc_error error;
    return sc_layout_init(layout, dtype, rank, shape, &error) == SC_OK ||
           WIRE_FAIL(fault, WIRE_INVALID, "shape", "%s", error.message);
}

bool wire_layout_parse(const char *dtype, const char *shape, sc_layout *layout, wire_fault *fault)
{
    if (!dtype || !shape)
        return WIRE_FAIL(fault, WIRE_INVALID, dtype ? "shape" : "dtype",
                         "%s is missing: raw bytes need both, as in dtype=float32&shape=2,3",
                         dtype ? "shape" : "dtype");
    sc_dtype type;
    int rank;
    int64_t sizes[SC_MAX_RANK];
    if (!wire_dtype_parse(dtype, "dtype", &type, fault))
        return false;
    if (!parse_sizes(shape, &rank, sizes))
        return WIRE_FAIL(fault, WIRE_INVALID, "shape",
                         "shape is \"%s\", but must be 64-bit integers and commas, such as 2,3",
                         wire_shown(shape).text);
    return wire_layout_make(type, rank, sizes, layout, fault);
}

wire_shape_param wire_shape_param_of(const sc_layout *layout)
{
    wire_shape_param param = {""};
    size_t used = 0;
    for (int axis = 0; axis < layout->rank; axis++)
        used += (size_t)snprintf(param.text + used, sizeof param.text - used, "%s%" PRId64,
                                 axis ? "," : "", layout->shape[axis]);
    return param;
}
