#include "server/api/fields.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/element.h"
#include "base/layout.h"
#include "server/api/common.h"

#include <inttypes.h>

enum { LONGEST_LIST = 1024 }; /* of integers, when it comes as a tensor */

/* Attributes */

/* Makes `out` own `count` integers, for fields_release to free. NULL on failure. */
static int64_t *make_integers(const call_fields *fields, const char *name, size_t count,
                              sc_value *out, wire_fault *fault)
{
    int64_t *items = sc_allocate(fields->allocator, count * sizeof *items);
    if (!items)
        (void)WIRE_FAIL_MEMORY(fault, name);
    *out = (sc_value){SC_VALUE_INTS, {.ints = {items, count}}};
    return items;
}

static bool decode_integer(const wire_tensor *tensor, sc_value *out, wire_fault *fault)
{
    const sc_layout *layout = &tensor->layout;
    if (!(SC_DTYPE_BIT(layout->dtype) & SC_INDEX_DTYPES) || sc_layout_elements(layout) != 1)
        return WIRE_FAIL(fault, WIRE_INVALID, tensor->field,
                         "%s is %s of shape %s, but must be one int32 or int64", tensor->field,
                         sc_dtype_name(layout->dtype),
                         sc_shape_text_of(layout->rank, layout->shape).text);
    int64_t element;
    if (!wire_tensor_decode(tensor, &element, fault))
        return false;
    *out = (sc_value)SC_INT((int64_t)sc_element_value(layout->dtype, &element));
    return true;
}

static bool decode_integers(const call_fields *fields, const wire_tensor *tensor, sc_value *out,
                            wire_fault *fault)
{
    const sc_layout *layout = &tensor->layout;
    const char *name = tensor->field;
    if (!(SC_DTYPE_BIT(layout->dtype) & SC_INDEX_DTYPES) || layout->rank != 1 ||
        layout->shape[0] > LONGEST_LIST || !sc_layout_is_dense(layout))
        return WIRE_FAIL(fault, WIRE_INVALID, name,
                         "%s is %s of shape %s, but must be a contiguous vector of up to %d "
                         "int32 or int64",
                         name, sc_dtype_name(layout->dtype),
                         sc_shape_text_of(layout->rank, layout->shape).text, LONGEST_LIST);
    size_t count = (size_t)layout->shape[0];
    int32_t narrow[LONGEST_LIST];
    bool is_narrow = layout->dtype == SC_INT32;
    int64_t *items = make_integers(fields, name, count, out, fault);
    if (!items || !wire_tensor_decode(tensor, is_narrow ? (void *)narrow : items, fault))
        return false;
    for (size_t i = 0; is_narrow && i < count; i++)
        items[i] = narrow[i];
    return true;
}

bool fields_takes_tensor(const sc_attr *attr)
{
    return attr->kind == SC_VALUE_INTS || (attr->kind == SC_VALUE_INT && !attr->choices);
}

bool fields_add_tensor(call_fields *fields, const sc_attr *attr, const wire_tensor *tensor,
                       wire_fault *fault)
{
    sc_arg *arg = &fields->call.args[fields->call.arg_count++];
    arg->name = attr->name;
    return attr->kind == SC_VALUE_INT ? decode_integer(tensor, &arg->value, fault)
                                      : decode_integers(fields, tensor, &arg->value, fault);
}

static bool read_integers(const call_fields *fields, const char *name, const json_t *value,
                          sc_value *out, wire_fault *fault)
{
    bool is_array = json_is_array(value);
    if (!is_array && !wire_read_integer(fields->document, value, name, &(int64_t){0}, fault))
        return wire_fail_value(fields->document, value, name, "an array of integers", fault);
    size_t count = is_array ? json_array_size(value) : 1;
    int64_t *items = make_integers(fields, name, count, out, fault);
    if (!items)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!wire_read_integer(fields->document, is_array ? json_array_get(value, i) : value, name,
                               &items[i], fault))
            return false;
    return true;
}

/* A string is the name of a choice, unless it is no such name but is a quoted integer. */
static bool names_choice(const call_fields *fields, const sc_attr *attr, const json_t *value)
{
    const char *name = json_string_value(wire_unbox(fields->document, value));
    if (!name || !attr->choices)
        return false;
    for (const sc_choice *choice = attr->choices; choice->name; choice++)
        if (strcmp(choice->name, name) == 0)
            return true;
    return !wire_is_digit(name[name[0] == '-']) || name[1 + strspn(name + 1, "0123456789")] != '\0';
}

bool fields_read_attribute(call_fields *fields, const sc_attr *attr, const char *name,
                           const json_t *value, wire_fault *fault)
{
    if (!value || json_is_null(value))
        return true;
    wire_tensor tensor;
    if (fields_takes_tensor(attr) && wire_member(value, "dtype"))
        return wire_tensor_read(fields->document, value, name, fields->binary, &tensor, fault) &&
               fields_add_tensor(fields, attr, &tensor, fault);
    sc_arg *arg = &fields->call.args[fields->call.arg_count++];
    sc_value *out = &arg->value;
    arg->name = attr->name;
    out->kind = names_choice(fields, attr, value) ? SC_VALUE_STRING : attr->kind;
    if (out->kind == SC_VALUE_INT && strcmp(attr->name, "padding_id") == 0)
        return wire_read_id(fields->document, value, name, &out->as.integer, fault);
    return out->kind == SC_VALUE_INTS
               ? read_integers(fields, name, value, out, fault)
               : wire_read_attribute(fields->document, value, name, out, fault);
}

/* Reserved fields */

static bool read_stored(const call_fields *fields, const char *name, const json_t *value,
                        wire_operand *operand, wire_fault *fault)
{
    value = wire_unbox(fields->document, value);
    if (!json_is_string(value) && !json_object_get(value, "tensor"))
        return wire_fail_value(fields->document, value, name,
                               "a stored tensor's name, or a view of one", fault);
    return wire_operand_read(fields->document, value, name, NULL, operand, fault);
}

static bool read_workspace_size(call_fields *fields, const char *name, const json_t *value,
                                wire_fault *fault)
{
    int64_t size;
    if (!wire_read_integer(fields->document, value, name, &size, fault))
        return false;
    fields->launch.has_workspace_size = true;
    fields->launch.workspace_size = (uint64_t)size;
    return size >= 0 || wire_fail_value(fields->document, value, name, "0 or more", fault);
}

static bool read_inplace(call_fields *fields, const char *name, const json_t *value,
                         wire_fault *fault)
{
    const sc_op *op = fields->call.op;
    if (!wire_read_bool(fields->document, value, name, &fields->call.inplace, fault))
        return false;
    return fields->call.inplace || !(op->inputs[0].flags & SC_PORT_WRITTEN) ||
           WIRE_FAIL(fault, WIRE_INVALID, name,
                     "%s: %s is false, but this operator always updates %s", op->name, name,
                     op->inputs[0].name);
}

typedef enum reserved_field {
    OUT,
    INPLACE,
    TTL,
    REPEATABLE,
    STREAM,
    WORKSPACE,
    WORKSPACE_SIZE
} reserved_field;

static const struct {
    const char *name;
    unsigned phase;
} reserved[FIELDS_RESERVED_MAX] = {
    [OUT] = {"out", PHASE_ONE | IN_BATCH},
    [INPLACE] = {"inplace", PHASE_ONE | IN_BATCH},
    [TTL] = {"ttl", PHASE_ONE | IN_BATCH},
    [REPEATABLE] = {"repeatable", PHASE_ONE},
    [STREAM] = {"stream", PHASE_TWO},
    [WORKSPACE] = {"workspace", PHASE_TWO},
    [WORKSPACE_SIZE] = {"workspace_size", PHASE_TWO},
};

static bool read_reserved(call_fields *fields, reserved_field field, const json_t *value,
                          wire_fault *fault)
{
    const wire_document *document = fields->document;
    const char *name = reserved[field].name;
    switch (field) {
    case OUT:
        return read_stored(fields, name, value, &fields->call.out, fault);
    case INPLACE:
        return read_inplace(fields, name, value, fault);
    case TTL:
        return wire_read_real(document, value, name, &fields->call.ttl, fault) &&
               api_check_ttl(fields->call.ttl, fault);
    case REPEATABLE:
        return wire_read_bool(document, value, name, &fields->repeatable, fault);
    case STREAM:
        return wire_read_string(document, value, name, &fields->launch.stream, fault);
    case WORKSPACE:
        return read_stored(fields, name, value, &fields->launch.workspace, fault);
    case WORKSPACE_SIZE:
        break;
    }
    return read_workspace_size(fields, name, value, fault);
}

size_t fields_reserved_names(unsigned phases, const char *names[FIELDS_RESERVED_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < SC_COUNT_OF(reserved); i++)
        if (reserved[i].phase & phases)
            names[count++] = reserved[i].name;
    return count;
}

bool fields_read_reserved(call_fields *fields, unsigned phases, const json_t *object,
                          wire_fault *fault)
{
    for (size_t i = 0; i < SC_COUNT_OF(reserved); i++) {
        const char *name = reserved[i].name;
        const json_t *value = wire_member(object, name);
        if (!value)
            continue;
        if (!(reserved[i].phase & phases) && phases == IN_BATCH)
            return WIRE_FAIL(fault, WIRE_INVALID, name, "a call in a batch cannot have %s", name);
        if (!(reserved[i].phase & phases))
            return WIRE_FAIL(fault, WIRE_INVALID, name, "%s belongs to phase %s", name,
                             reserved[i].phase & PHASE_ONE ? "one, /workspace-size"
                                                           : "two, /execute");
        if (!read_reserved(fields, (reserved_field)i, value, fault))
            return false;
    }
    return true;
}

/* The whole call */

bool fields_read_input(call_fields *fields, size_t position, const json_t *value, wire_fault *fault)
{
    if (fields->call.op->inputs[position].flags & SC_PORT_OPTIONAL &&
        (!value || json_is_null(value)))
        return true;
    return wire_input_read(fields->document, value, fields->call.op, position, fields->binary,
                           &fields->call.inputs[position], fault);
}

static bool check_names(const sc_op *op, unsigned phases, const json_t *root, wire_fault *fault)
{
    const char *known[SC_MAX_INPUTS + SC_MAX_ATTRS + FIELDS_RESERVED_MAX];
    size_t count = 0;
    if (phases == IN_BATCH) {
        known[count++] = "op";
        known[count++] = "if_match";
        known[count++] = "if_none_match";
    }
    for (size_t i = 0; op && i < op->input_count; i++)
        known[count++] = op->inputs[i].name;
    for (size_t i = 0; op && i < op->attr_count; i++)
        known[count++] = op->attrs[i].name;
    count += fields_reserved_names(phases, known + count);
    return wire_check_members(root, known, count, fault);
}

static bool read_call(call_fields *fields, unsigned phases, const json_t *root, wire_fault *fault)
{
    const sc_op *op = fields->call.op;
    if (!fields_read_reserved(fields, phases, root, fault) || !check_names(op, phases, root, fault))
        return false;
    for (size_t i = 0; op && i < op->input_count; i++) {
        const char *name = op->inputs[i].name;
        if (!fields_read_input(fields, i, json_object_get(root, name), fault))
            return false;
    }
    for (size_t i = 0; op && i < op->attr_count; i++) {
        const sc_attr *attr = &op->attrs[i];
        if (!fields_read_attribute(fields, attr, attr->name, json_object_get(root, attr->name),
                                   fault))
            return false;
    }
    return true;
}

bool fields_read(call_fields *fields, unsigned phases, wire_fault *fault)
{
    return read_call(fields, phases, wire_document_root(fields->document), fault);
}

bool fields_read_item(call_fields *fields, const json_t *item, wire_fault *fault)
{
    return read_call(fields, IN_BATCH, item, fault);
}

void fields_release(call_fields *fields)
{
    for (size_t i = 0; i < fields->call.arg_count; i++)
        if (fields->call.args[i].value.kind == SC_VALUE_INTS)
            sc_release(fields->allocator, (void *)fields->call.args[i].value.as.ints.items);
    wire_document_destroy(fields->document);
}
