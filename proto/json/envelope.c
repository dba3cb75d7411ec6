/* The readers that document.h declares. */
#include "proto/json/document.h"

#include "proto/number/number.h"

#include <string.h>

bool wire_fail_value(const wire_document *document, const json_t *value, const char *field,
                     const char *rule, wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_INVALID, field, "%s is %s, but must be %s",
                     field ? field : "the value", wire_describe(document, value).text, rule);
}

const json_t *wire_unbox(const wire_document *document, const json_t *value)
{
    const json_t *element = json_array_size(value) == 1 ? json_array_get(value, 0) : NULL;
    bool is_scalar = element && !json_is_null(element) && !json_is_array(element) &&
                     !wire_is_object(document, element);
    return is_scalar ? element : value;
}

bool wire_read_bool(const wire_document *document, const json_t *value, const char *field,
                    bool *boolean, wire_fault *fault)
{
    value = wire_unbox(document, value);
    *boolean = json_is_true(value);
    return json_is_boolean(value) ||
           wire_fail_value(document, value, field, "true or false", fault);
}

bool wire_read_string(const wire_document *document, const json_t *value, const char *field,
                      const char **string, wire_fault *fault)
{
    value = wire_unbox(document, value);
    *string = json_string_value(value);
    return *string || wire_fail_value(document, value, field, "a string", fault);
}

static bool as_integer(const wire_document *document, const json_t *value, int64_t *integer)
{
    value = wire_unbox(document, value);
    wire_span source = {json_string_value(value), json_string_length(value)};
    *integer = json_integer_value(value);
    return json_is_integer(value) ||
           ((source.at || wire_document_source(document, value, &source)) &&
            wire_number_parse_all(source, SC_INT64, integer) == WIRE_NUMBER_OK);
}

bool wire_read_integer(const wire_document *document, const json_t *value, const char *field,
                       int64_t *integer, wire_fault *fault)
{
    return as_integer(document, value, integer) ||
           wire_fail_value(document, value, field, "a 64-bit integer", fault);
}

bool wire_read_id(const wire_document *document, const json_t *value, const char *field,
                  int64_t *id, wire_fault *fault)
{
    wire_span source = {json_string_value(value), json_string_length(value)};
    bool is_text = source.at || wire_document_source(document, value, &source);
    return (is_text && wire_number_parse_all(source, SC_UINT64, id) == WIRE_NUMBER_OK) ||
           wire_read_integer(document, value, field, id, fault);
}

static bool as_real(const wire_document *document, const json_t *value, double *real)
{
    wire_span source;
    if (wire_document_source(document, value, &source))
        return wire_number_parse_all(source, SC_FLOAT64, real) == WIRE_NUMBER_OK;
    if (!json_is_string(value)) {
        *real = json_number_value(value);
        return json_is_number(value);
    }
    source = (wire_span){json_string_value(value), json_string_length(value)};
    return wire_number_parse_all(source, SC_FLOAT64, real) == WIRE_NUMBER_OK &&
           !__builtin_isfinite(*real);
}

bool wire_read_real(const wire_document *document, const json_t *value, const char *field,
                    double *real, wire_fault *fault)
{
    value = wire_unbox(document, value);
    return as_real(document, value, real) ||
           wire_fail_value(document, value, field, "a number that float64 can hold", fault);
}

bool wire_read_attribute(const wire_document *document, const json_t *value, const char *field,
                         sc_value *out, wire_fault *fault)
{
    switch (out->kind) {
    case SC_VALUE_INT:
        return wire_read_integer(document, value, field, &out->as.integer, fault);
    case SC_VALUE_FLOAT:
        return wire_read_real(document, value, field, &out->as.real, fault);
    case SC_VALUE_BOOL:
        return wire_read_bool(document, value, field, &out->as.boolean, fault);
    case SC_VALUE_STRING:
        return wire_read_string(document, value, field, &out->as.string, fault);
    default:
        return WIRE_FAIL(fault, WIRE_BUG, field, "the attribute %s has no type", field);
    }
}

bool wire_read_sizes(const wire_document *document, const json_t *value, const char *field,
                     int *count, int64_t sizes[SC_MAX_RANK], wire_fault *fault)
{
    if (!json_is_array(value)) {
        *count = 1;
        return (as_integer(document, value, sizes) && *sizes >= 0) ||
               wire_fail_value(document, value, field, "an array of integers", fault);
    }
    size_t length = json_array_size(value);
    if (length > SC_MAX_RANK)
        return WIRE_FAIL(fault, WIRE_INVALID, field,
                         "%s has rank %zu, but the rank must be 0 to %d", field, length,
                         SC_MAX_RANK);
    for (size_t i = 0; i < length; i++) {
        const json_t *item = json_array_get(value, i);
        if (!as_integer(document, item, &sizes[i]) || sizes[i] < 0)
            return WIRE_FAIL(fault, WIRE_INVALID, field,
                             "%s[%zu] is %s, but must be a 64-bit integer that is not negative",
                             field, i, wire_describe(document, item).text);
    }
    *count = (int)length;
    return true;
}

json_t *wire_member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool wire_check_members(const json_t *object, const char *const *known, size_t count,
                        wire_fault *fault)
{
    json_t *members = (json_t *)object; /* jansson's iterators take no const */
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at)) {
        const char *key = json_object_iter_key(at);
        size_t i = 0;
        while (i < count && strcmp(key, known[i]) != 0)
            i++;
        if (i == count)
            return wire_fail_unknown(fault, "field", key, known, count);
    }
    return true;
}
