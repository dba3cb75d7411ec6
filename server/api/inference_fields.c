#include "server/api/inference_fields.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/tensor/params.h"

#include <inttypes.h>

/* What clients and gateways add on their own, and means nothing here. */
#define IGNORED "content_type", "headers"

enum { MOST_FIELDS = SC_MAX_INPUTS + SC_MAX_ATTRS };

typedef struct reader {
    call_fields *fields;
    const sc_op *op;
    const wire_document *document;
    wire_fault *fault;
    wire_span binary; /* what the inputs so far have left */

    const char *names[MOST_FIELDS]; /* the operator's inputs, then its attributes */
    size_t field_count;
    bool among_inputs[MOST_FIELDS];
} reader;

/* Members. Each of these accepts an absent one. */

static bool check_kind(const reader *self, const json_t *value, bool fits, const char *name,
                       const char *rule)
{
    return !value || fits || wire_fail_value(self->document, value, name, rule, self->fault);
}

static bool read_string(const reader *self, const json_t *object, const char *name,
                        const char **string)
{
    const json_t *value = wire_member(object, name);
    return !value || wire_read_string(self->document, value, name, string, self->fault);
}

static bool read_flag(const reader *self, const json_t *object, const char *name, bool *flag)
{
    const json_t *value = wire_member(object, name);
    return !value || wire_read_bool(self->document, value, name, flag, self->fault);
}

static bool is_field(const reader *self, const char *name)
{
    for (size_t i = 0; i < self->field_count; i++)
        if (strcmp(self->names[i], name) == 0)
            return true;
    return false;
}

/* An ignored member can be a large tree outside the budget, so it is freed before the call waits.
 */
static void drop_unread(const reader *self, json_t *object)
{
    static const char *const unread[] = {"priority", "timeout", "model_name", "model_version",
                                         IGNORED};
    for (size_t i = 0; i < SC_COUNT_OF(unread); i++)
        if (!is_field(self, unread[i]))
            json_object_del(object, unread[i]);
}

static bool check_object(const reader *self, const json_t *object, const char *name,
                         const char *const *members, size_t count)
{
    if (!object)
        return true;
    if (!check_kind(self, object, wire_is_object(self->document, object), name, "an object") ||
        !wire_check_members(object, members, count, self->fault))
        return false;
    drop_unread(self, (json_t *)object);
    return true;
}

/* An element of "inputs" or "outputs": gives the position of its name among `known`. */
static bool find_name(const reader *self, const json_t *tensor, const char *what,
                      const char *const *known, size_t count, size_t *position)
{
    const json_t *value = wire_unbox(self->document, wire_member(tensor, "name"));
    const char *name = json_string_value(value);
    if (!name)
        return wire_fail_value(self->document, value, "name", "a string", self->fault) ||
               wire_fail_within(self->fault, what);
    for (*position = 0; *position < count; ++*position)
        if (strcmp(known[*position], name) == 0)
            return true;
    return wire_fail_unknown(self->fault, what, name, known, count);
}

/* Inputs */

static bool read_layout(const reader *self, const json_t *input, sc_layout *layout)
{
    const json_t *datatype = wire_unbox(self->document, wire_member(input, "datatype"));
    sc_dtype dtype;
    int rank;
    int64_t shape[SC_MAX_RANK];
    if (!json_is_string(datatype) || !sc_dtype_parse(json_string_value(datatype), &dtype))
        return wire_fail_value(self->document, datatype, "datatype",
                               "a datatype such as BOOL, UINT8, INT32, INT64, FP16, BF16 or FP32",
                               self->fault);
    return wire_read_sizes(self->document, wire_member(input, "shape"), "shape", &rank, shape,
                           self->fault) &&
           wire_layout_make(dtype, rank, shape, layout, self->fault);
}

static bool take_bytes(reader *self, const json_t *declared, wire_tensor *tensor)
{
    const sc_layout *layout = &tensor->layout;
    int64_t size;
    if (!wire_read_integer(self->document, declared, "binary_data_size", &size, self->fault))
        return false;
    if (size != sc_layout_bytes(layout))
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "binary_data_size is %" PRId64 ", but %s of shape %s takes %" PRId64, size,
                         sc_dtypes[layout->dtype].inference,
                         sc_shape_text_of(layout->rank, layout->shape).text,
                         sc_layout_bytes(layout));
    if ((uint64_t)size > self->binary.size)
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "binary_data_size is %" PRId64 ", but only %zu bytes are left after the "
                         "JSON, whose end the header %s marks",
                         size, self->binary.size, WIRE_HEADER_JSON_LENGTH);
    tensor->source = WIRE_SOURCE_BYTES;
    tensor->payload = (wire_span){self->binary.at, (size_t)size};
    wire_span_skip(&self->binary, (size_t)size);
    return true;
}

static bool read_tensor(reader *self, const json_t *input, const char *name, wire_tensor *tensor)
{
    static const char *const members[] = {"name", "shape", "datatype", "parameters", "data"};
    static const char *const known[] = {"binary_data_size", IGNORED};
    const json_t *parameters = wire_member(input, "parameters");
    const json_t *size = wire_member(parameters, "binary_data_size");
    const json_t *data = wire_member(input, "data");
    sc_layout layout;
    if (!check_object(self, input, name, members, SC_COUNT_OF(members)) ||
        !check_object(self, parameters, "parameters", known, SC_COUNT_OF(known)) ||
        !read_layout(self, input, &layout))
        return wire_fail_within(self->fault, name);
    if (!data && !size && sc_layout_elements(&layout) == 0)
        data = json_object_get(input, "data"); /* Go writes null for an empty slice. */
    if (!data == !size)
        return WIRE_FAIL(self->fault, WIRE_INVALID, name,
                         "%s needs exactly one of data and binary_data_size, but has %s", name,
                         data ? "both" : "neither");
    if (data)
        return wire_tensor_read_data(self->document, data, name, &layout, tensor, self->fault);
    wire_tensor_start(tensor, name);
    tensor->layout = layout;
    return take_bytes(self, size, tensor) || wire_fail_within(self->fault, name);
}

/* Some attributes may come as inputs too. A list must, since a parameter cannot be one. */
static bool read_input(reader *self, const json_t *input, const json_t *parameters)
{
    size_t field = 0;
    if (!find_name(self, input, "input", self->names, self->field_count, &field))
        return false;
    const char *name = self->names[field];
    if (self->among_inputs[field] || wire_member(parameters, name))
        return WIRE_FAIL(self->fault, WIRE_INVALID, name, "%s is given twice", name);
    self->among_inputs[field] = true;

    if (field < self->op->input_count) {
        wire_operand *operand = &self->fields->call.inputs[field];
        operand->kind = WIRE_OPERAND_INLINE;
        return read_tensor(self, input, name, &operand->tensor);
    }
    const sc_attr *attr = &self->op->attrs[field - self->op->input_count];
    if (!fields_takes_tensor(attr))
        return WIRE_FAIL(self->fault, WIRE_INVALID, name,
                         "%s is an attribute, so it belongs in parameters, not in inputs", name);
    wire_tensor tensor;
    return read_tensor(self, input, name, &tensor) &&
           fields_add_tensor(self->fields, attr, &tensor, self->fault);
}

static bool read_inputs(reader *self, const json_t *inputs, const json_t *parameters)
{
    if (!check_kind(self, inputs, json_is_array(inputs), "inputs", "an array"))
        return false;
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (!read_input(self, json_array_get(inputs, i), parameters))
            return false;
    return self->binary.size == 0 ||
           WIRE_FAIL(self->fault, WIRE_INVALID, "inputs",
                     "%zu bytes after the JSON belong to no input's binary_data_size",
                     self->binary.size);
}

/* Parameters */

static bool check_parameters(const reader *self, const json_t *parameters)
{
    static const char *const own[] = {"idempotency_key", "binary_data_output", "priority",
                                      "timeout", IGNORED};
    const char *known[MOST_FIELDS + FIELDS_RESERVED_MAX + SC_COUNT_OF(own)];
    size_t count = self->field_count;
    memcpy(known, self->names, count * sizeof *known);
    count += fields_reserved_names(PHASE_ONE | PHASE_TWO, known + count);
    memcpy(known + count, own, sizeof own);
    return check_object(self, parameters, "parameters", known, count + SC_COUNT_OF(own));
}

/* All that "inputs" did not bring. */
static bool read_parameters(const reader *self, const json_t *parameters)
{
    size_t input_count = self->op->input_count;
    for (size_t i = 0; i < self->field_count; i++) {
        const char *name = self->names[i];
        const json_t *value = json_object_get(parameters, name);
        if (self->among_inputs[i])
            continue;
        if (i < input_count
                ? !fields_read_input(self->fields, i, value, self->fault)
                : !fields_read_attribute(self->fields, &self->op->attrs[i - input_count], name,
                                         value, self->fault))
            return false;
    }
    return fields_read_reserved(self->fields, PHASE_ONE | PHASE_TWO, parameters, self->fault);
}

/* Outputs */

static bool read_outputs(const reader *self, const json_t *outputs, inference_options *options)
{
    static const char *const members[] = {"name", "parameters"};
    static const char *const known[] = {"binary_data", IGNORED};
    if (!check_kind(self, outputs, json_is_array(outputs) && json_array_size(outputs) <= 1,
                    "outputs", "an array that names \"out\" at most once"))
        return false;
    const json_t *output = json_array_get(outputs, 0);
    const json_t *parameters = wire_member(output, "parameters");
    size_t position;
    options->wants_output = output != NULL;
    return !output || (find_name(self, output, "output", (const char *[]){"out"}, 1, &position) &&
                       check_object(self, output, "out", members, SC_COUNT_OF(members)) &&
                       check_object(self, parameters, "parameters", known, SC_COUNT_OF(known)) &&
                       read_flag(self, parameters, "binary_data", &options->binary_output));
}

bool inference_read(call_fields *fields, inference_options *options, wire_fault *fault)
{
    /* Some clients repeat the path's model in the body. */
    static const char *const members[] = {"id",      "parameters", "inputs",
                                          "outputs", "model_name", "model_version"};
    const sc_op *op = fields->call.op;
    reader self = {fields, op, fields->document, fault, .binary = {"", 0}};
    if (fields->binary && fields->binary->at)
        self.binary = *fields->binary;
    for (size_t i = 0; i < op->input_count; i++)
        self.names[self.field_count++] = op->inputs[i].name;
    for (size_t i = 0; i < op->attr_count; i++)
        self.names[self.field_count++] = op->attrs[i].name;

    const json_t *root = wire_document_root(fields->document);
    const json_t *parameters = wire_member(root, "parameters");
    *options = (inference_options){0};
    return check_object(&self, root, NULL, members, SC_COUNT_OF(members)) &&
           read_string(&self, root, "id", &options->id) && check_parameters(&self, parameters) &&
           read_string(&self, parameters, "idempotency_key", &options->key) &&
           read_flag(&self, parameters, "binary_data_output", &options->binary_output) &&
           read_inputs(&self, wire_member(root, "inputs"), parameters) &&
           read_parameters(&self, parameters) &&
           read_outputs(&self, wire_member(root, "outputs"), options);
}
