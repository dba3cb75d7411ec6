#include "operand.h"

#include "base/element.h"
#include "base/layout.h"
#include "proto/tensor/params.h"

#include <inttypes.h>

/* Binary operands start at multiples of this in the body, so the daemon can use them in place. */
enum { ALIGNMENT = 64 };

static const char zeros[ALIGNMENT];

static size_t padding_after(uint64_t size)
{
    return -size % ALIGNMENT;
}

wire_text *scd_member(scd_request *request, const char *name)
{
    wire_text *json = &request->json;
    wire_text_add(json, json->size ? "," : "{");
    wire_text_quote(json, name);
    wire_text_add(json, ":");
    return json;
}

void scd_members_end(scd_request *request)
{
    wire_text *json = &request->json;
    wire_text_add(json, json->size ? "}" : "{}");
    if (request->part_count == 0)
        return;
    wire_text_printf(json, "%*s", (int)padding_after(json->size), "");
    scd_request_header(request, WIRE_HEADER_JSON_LENGTH,
                       wire_number_of(SC_UINT64, &(uint64_t){json->size}).text);
}

/* Checks as much as it takes to write the operand down. The daemon checks the rest. */
static bool is_described(scd_request *request, const char *name, const scd_operand *operand)
{
    if (!sc_dtype_valid(operand->dtype))
        return SCD_REFUSE(request, WIRE_INVALID, name, "%s has dtype %d, which is not an sc_dtype",
                          name, (int)operand->dtype);
    if (operand->rank < 0 || operand->rank > SC_MAX_RANK)
        return SCD_REFUSE(request, WIRE_INVALID, name, "%s has rank %d, but must have 0 to %d",
                          name, operand->rank, SC_MAX_RANK);
    if (operand->rank > 0 && !operand->shape)
        return SCD_REFUSE(request, WIRE_MISSING, name, "%s has rank %d, but its shape is NULL",
                          name, operand->rank);
    return true;
}

bool scd_host_layout(scd_request *request, const char *name, const scd_operand *operand,
                     sc_layout *layout)
{
    sc_error error;
    if (!is_described(request, name, operand))
        return false;
    if (sc_layout_init(layout, operand->dtype, operand->rank, operand->shape, &error) != SC_OK)
        return SCD_REFUSE(request, WIRE_INVALID, name, "%s: %.400s", name, error.message);
    return operand->data || sc_layout_bytes(layout) == 0 ||
           SCD_REFUSE(request, WIRE_MISSING, name, "%s has elements, but its data is NULL", name);
}

static void add_dtype_and_shape(wire_text *json, const scd_operand *operand)
{
    wire_text_add(json, "{\"dtype\":\"");
    wire_text_add(json, sc_dtypes[operand->dtype].name);
    wire_text_add(json, "\",\"shape\":");
    wire_text_integers(json, operand->shape, (size_t)operand->rank);
}

static void add_view(scd_request *request, const char *name, const scd_operand *view)
{
    if (!is_described(request, name, view) || !scd_request_require(request, view->text, name))
        return;
    wire_text *json = scd_member(request, name);
    add_dtype_and_shape(json, view);
    if (view->strides) {
        wire_text_add(json, ",\"strides\":");
        wire_text_integers(json, view->strides, (size_t)view->rank);
    }
    wire_text_printf(json, ",\"offset\":%" PRId64 ",\"tensor\":", view->offset);
    wire_text_quote(json, view->text);
    wire_text_add(json, "}");
}

static void add_host(scd_request *request, const char *name, const scd_operand *host)
{
    sc_layout layout;
    if (!scd_host_layout(request, name, host, &layout))
        return;
    wire_text *json = scd_member(request, name);
    add_dtype_and_shape(json, host);
    size_t bytes = (size_t)sc_layout_bytes(&layout);
    if (bytes == 0) {
        wire_text_add(json, ",\"data\":\"\"}");
        return;
    }
    scd_request_attach(request, zeros, padding_after(request->part_bytes));
    wire_text_add(json, ",\"bytes_at\":");
    wire_text_integer(json, (int64_t)request->part_bytes);
    wire_text_add(json, "}");
    scd_request_attach(request, host->data, bytes);
}

static bool is_made(scd_request *request, const char *name, const scd_operand *made)
{
    return is_described(request, name, made) &&
           (made->kind != SCD_RANDOM || scd_request_require(request, made->text, "random"));
}

/* Leaves the object open. */
static void add_made(wire_text *json, const scd_operand *made)
{
    add_dtype_and_shape(json, made);
    if (made->kind == SCD_RANDOM)
        wire_text_printf(json, ",\"random\":%s", made->text);
    else
        wire_text_printf(json, ",\"fill\":%s",
                         wire_number_of(made->dtype, made->data ? made->data : zeros).text);
}

void scd_add_made(scd_request *request, const scd_operand *operand)
{
    if (is_made(request, "tensor", operand))
        add_made(&request->json, operand);
}

/* Prints a float as a double: the shortest text of float32's 0.1 is another number in float64. */
static wire_number exact_text(sc_dtype dtype, const char *element)
{
    const sc_dtype_info *part = &sc_dtypes[sc_dtypes[dtype].part];
    if (part->kind != SC_KIND_FLOAT)
        return wire_number_of(dtype, element);
    double parts[2] = {(double)sc_element_value(dtype, element)};
    if (sc_dtypes[dtype].kind != SC_KIND_COMPLEX)
        return wire_number_of(SC_FLOAT64, parts);
    parts[1] = (double)sc_element_value(dtype, element + part->size);
    return wire_number_of(SC_COMPLEX128, parts);
}

void scd_add_operand(scd_request *request, const char *name, const scd_operand *operand)
{
    switch (operand->kind) {
    case SCD_NONE:
        return;
    case SCD_STORED:
        if (scd_request_require(request, operand->text, name))
            wire_text_quote(scd_member(request, name), operand->text);
        return;
    case SCD_VIEW:
        add_view(request, name, operand);
        return;
    case SCD_HOST:
        add_host(request, name, operand);
        return;
    case SCD_FILLED:
    case SCD_RANDOM:
        if (is_made(request, name, operand)) {
            add_made(scd_member(request, name), operand);
            wire_text_add(&request->json, "}");
        }
        return;
    case SCD_SCALAR:
        if (is_described(request, name, operand) &&
            scd_request_require(request, operand->data, name))
            wire_text_printf(scd_member(request, name), "{\"value\":%s}",
                             exact_text(operand->dtype, operand->data).text);
        return;
    case SCD_JSON:
        if (scd_request_require(request, operand->text, name))
            wire_text_add(scd_member(request, name), operand->text);
        return;
    default:
        scd_refuse(request, WIRE_INVALID, name, "%s is an operand of kind %d, which cannot be read",
                   name, (int)operand->kind);
    }
}

void scd_add_number(scd_request *request, const char *name, const scd_operand *number)
{
    if (number->kind == SCD_NONE || number->kind == SCD_JSON)
        scd_add_operand(request, name, number);
    else if (number->kind != SCD_SCALAR)
        scd_refuse(request, WIRE_INVALID, name, "%s must be scd_none, scd_scalar or scd_json",
                   name);
    else if (is_described(request, name, number) &&
             scd_request_require(request, number->data, name))
        wire_text_add(scd_member(request, name), exact_text(number->dtype, number->data).text);
}

void scd_add_value(scd_request *request, const char *name, const sc_value *value)
{
    if (value->kind == SC_VALUE_NONE ||
        (value->kind == SC_VALUE_STRING && !scd_request_require(request, value->as.string, name)) ||
        (value->kind == SC_VALUE_INTS && value->as.ints.count > 0 &&
         !scd_request_require(request, value->as.ints.items, name)))
        return;
    if (!wire_text_value(scd_member(request, name), value))
        scd_refuse(request, WIRE_INVALID, name,
                   "%s is a value of kind %d, which is not an sc_value_kind", name,
                   (int)value->kind);
}
