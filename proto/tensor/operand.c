#include "proto/tensor/operand.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/number/number.h"
#include "proto/tensor/params.h"

#include <inttypes.h>
#include <string.h>

static bool read_name(const wire_document *document, const json_t *value, wire_operand *operand,
                      wire_fault *fault)
{
    operand->name = json_string_value(wire_unbox(document, value));
    if (!operand->name)
        return wire_fail_value(document, value, "tensor", "a stored tensor's name", fault);
    return wire_full_name_check(operand->name, NULL, fault);
}

static bool read_strides(const wire_document *document, const json_t *strides, wire_view *view,
                         wire_fault *fault)
{
    if (!view->has_shape)
        return WIRE_FAIL(fault, WIRE_INVALID, "shape", "a view with strides needs a shape");
    return wire_read_strides(document, strides, &view->layout, fault);
}

static bool read_view(const wire_document *document, const json_t *object, wire_operand *operand,
                      wire_fault *fault)
{
    static const char *const members[] = {"tensor", "shape", "strides", "offset", "dtype"};
    const json_t *dtype = wire_member(object, "dtype");
    const json_t *shape = wire_member(object, "shape");
    const json_t *strides = wire_member(object, "strides");
    const json_t *offset = wire_member(object, "offset");
    wire_view *view = &operand->view;
    sc_layout *layout = &view->layout;

    operand->kind = WIRE_OPERAND_VIEW;
    view->has_dtype = dtype != NULL;
    view->has_shape = shape != NULL;
    view->has_strides = strides != NULL;
    return wire_check_members(object, members, SC_COUNT_OF(members), fault) &&
           read_name(document, json_object_get(object, "tensor"), operand, fault) &&
           (!dtype || wire_read_dtype(document, dtype, "dtype", &layout->dtype, fault)) &&
           (!shape ||
            wire_read_sizes(document, shape, "shape", &layout->rank, layout->shape, fault)) &&
           (!strides || read_strides(document, strides, view, fault)) &&
           (!offset || wire_read_integer(document, offset, "offset", &view->offset, fault)) &&
           (view->offset >= 0 || wire_fail_value(document, offset, "offset", "0 or more", fault));
}

static bool read_scalar(const wire_document *document, const json_t *value, wire_operand *operand,
                        wire_fault *fault)
{
    operand->kind = WIRE_OPERAND_SCALAR;
    operand->tensor.source = WIRE_SOURCE_FILL;
    operand->tensor.label = "value";
    return wire_document_source(document, value, &operand->tensor.payload) ||
           wire_fail_value(document, value, "value", "a number", fault);
}

static bool is_view(const json_t *object)
{
    return json_object_get(object, "tensor") ||
           (!json_object_get(object, "data") && !json_object_get(object, "fill") &&
            !json_object_get(object, "random") && !json_object_get(object, "bytes_at") &&
            (json_object_get(object, "strides") || json_object_get(object, "offset")));
}

bool wire_operand_read(const wire_document *document, const json_t *value, const char *field,
                       const wire_span *binary, wire_operand *operand, wire_fault *fault)
{
    if (!value || json_is_null(value))
        return WIRE_FAIL(fault, WIRE_MISSING, field, "%s is required, but is %s", field,
                         value ? "null" : "missing");
    wire_span array;
    if (json_is_array(value) || wire_bare_array(document, value, &array))
        return WIRE_FAIL(fault, WIRE_INVALID, field,
                         "%s is a bare array, but needs a dtype: write {\"dtype\": \"...\", "
                         "\"data\": [...]}",
                         field);
    *operand = (wire_operand){.kind = WIRE_OPERAND_NAME};
    wire_tensor_start(&operand->tensor, field);

    bool is_read;
    if (json_is_string(value)) {
        is_read = read_name(document, value, operand, fault);
    } else if (!wire_is_object(document, value)) {
        is_read = read_scalar(document, value, operand, fault);
    } else if (json_object_size(value) == 1 && json_object_get(value, "value")) {
        is_read = read_scalar(document, json_object_get(value, "value"), operand, fault);
    } else if (is_view(value)) {
        is_read = read_view(document, value, operand, fault);
    } else {
        operand->kind = WIRE_OPERAND_INLINE;
        return wire_tensor_read(document, value, field, binary, &operand->tensor, fault);
    }
    return is_read || wire_fail_within(fault, field);
}

static bool is_index(const sc_port *port)
{
    return !(port->dtypes & ~SC_INTEGER_DTYPES) && (port->dtypes & SC_DTYPE_BIT(SC_INT64));
}

bool wire_input_read(const wire_document *document, const json_t *value, const sc_op *op,
                     size_t position, const wire_span *binary, wire_operand *operand,
                     wire_fault *fault)
{
    const char *field = op->inputs[position].name;
    size_t first = 0;
    while (first < position && is_index(&op->inputs[first]))
        first++;
    bool is_untyped = !is_index(&op->inputs[position]);
    wire_span array;
    if (!wire_bare_array(document, value, &array) || (is_untyped && first == position))
        return wire_operand_read(document, value, field, binary, operand, fault);
    *operand = (wire_operand){WIRE_OPERAND_INLINE, .is_untyped = is_untyped, .dtype_input = first};
    return wire_tensor_read_array(array, is_untyped ? SC_FLOAT64 : SC_INT64, field,
                                  &operand->tensor, fault);
}

bool wire_operand_layout(const wire_operand *operand, sc_dtype dtype, sc_layout *layout,
                         wire_fault *fault)
{
    *layout = operand->tensor.layout;
    if (!operand->is_untyped)
        return true;
    layout->dtype = dtype;
    return wire_check_bare_dtype(dtype, fault) || wire_fail_within(fault, operand->tensor.field);
}

static bool lay_out(const wire_view *view, const sc_layout *stored, sc_layout *layout,
                    wire_fault *fault)
{
    sc_dtype dtype = view->has_dtype ? view->layout.dtype : stored->dtype;
    int64_t size = sc_dtypes[dtype].size;
    if (view->has_shape)
        return wire_layout_make(dtype, view->layout.rank, view->layout.shape, layout, fault);
    if (view->offset == 0 && size == sc_dtypes[stored->dtype].size)
        return wire_layout_make(dtype, stored->rank, stored->shape, layout, fault);

    int64_t bytes = sc_layout_bytes(stored);
    int64_t rest = bytes / size - view->offset;
    if (bytes % size != 0 || rest < 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the tensor has %" PRId64 " bytes, which from offset %" PRId64
                         " on are not a whole number of %s elements",
                         bytes, view->offset, sc_dtypes[dtype].name);
    return wire_layout_make(dtype, 1, &rest, layout, fault);
}

bool wire_view_resolve(const wire_view *view, const sc_layout *stored, const char *field,
                       sc_layout *layout, int64_t *byte_offset, wire_fault *fault)
{
    sc_error error;
    if (!lay_out(view, stored, layout, fault))
        return wire_fail_within(fault, field);
    if (view->has_strides)
        memcpy(layout->strides, view->layout.strides, sizeof layout->strides);
    if (sc_layout_check(layout, field, &error) != SC_OK)
        return wire_fail_with(fault, &error);

    uint64_t reach = (uint64_t)sc_layout_reach(layout);
    uint64_t size = sc_dtypes[layout->dtype].size;
    uint64_t start = reach ? sc_saturating_mul((uint64_t)view->offset, size) : 0;
    uint64_t bytes = (uint64_t)sc_layout_bytes(stored);
    if (sc_saturating_add(start, reach) > bytes)
        return WIRE_FAIL(fault, WIRE_INVALID, field,
                         "%s is a view with shape %s, strides %s and offset %" PRId64
                         ", which reaches outside its tensor of %" PRIu64 " %s elements",
                         field, sc_shape_text_of(layout->rank, layout->shape).text,
                         sc_shape_text_of(layout->rank, layout->strides).text, view->offset,
                         bytes / size, sc_dtypes[layout->dtype].name);
    *byte_offset = (int64_t)start;
    return true;
}

bool wire_frame_split(wire_span body, const char *json_length, wire_span *json, wire_span *binary,
                      wire_fault *fault)
{
    *json = body;
    *binary = (wire_span){NULL, 0};
    if (!json_length)
        return true;

    const char *at = json_length;
    const char *end = at + strspn(at, "0123456789");
    int64_t length;
    if (*wire_skip_space(end, end + strlen(end)) ||
        wire_number_parse(&at, end, SC_INT64, &length) != WIRE_NUMBER_OK ||
        (uint64_t)length > body.size)
        return WIRE_FAIL(fault, WIRE_INVALID, WIRE_HEADER_JSON_LENGTH,
                         "%s is \"%s\", but must be a number of bytes up to the body's %zu",
                         WIRE_HEADER_JSON_LENGTH, wire_shown(json_length).text, body.size);
    json->size = (size_t)length;
    if (body.at)
        *binary = (wire_span){body.at + length, body.size - json->size};
    return true;
}
