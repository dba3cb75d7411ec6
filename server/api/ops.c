/*
 * The routes that call and describe operators. A call's JSON is read by the operator's prototype
 * (call.h) and started as a command, whose result becomes the reply. No operator is known by name.
 */
#include "base/names.h"
#include "proto/number/number.h"
#include "server/api/call.h"
#include "server/api/routes.h"

#include <inttypes.h>
#include <strings.h>

enum { MOST_SUGGESTIONS = 64 };

/* 5 for "onnx.Gather", and 0 for a name without a framework's prefix. */
static size_t prefix_length(const char *name)
{
    const char *dot = strchr(name, '.');
    return dot ? (size_t)(dot + 1 - name) : 0;
}

/* Lists the operators that have the same prefix as `name`. */
static size_t list_family(const sc_runtime *runtime, const char *name,
                          const char *family[MOST_SUGGESTIONS])
{
    size_t length = prefix_length(name);
    size_t count = 0;
    const sc_op *op;
    for (size_t i = 0; count < MOST_SUGGESTIONS && (op = sc_op_at(runtime, i)); i++)
        if (prefix_length(op->name) == length && strncasecmp(op->name, name, length) == 0)
            family[count++] = op->name;
    return count;
}

/* The operator that has this name after its prefix, or NULL. */
static const char *add_prefix(const sc_runtime *runtime, const char *name)
{
    const sc_op *op;
    for (size_t i = 0; (op = sc_op_at(runtime, i)); i++)
        if (sc_names_match(op->name + prefix_length(op->name), name))
            return op->name;
    return NULL;
}

/*
 * A framework's operators have similar names and different results (tf.TensorScatterMul is two
 * letters from tf.TensorScatterMin), so they are listed, and none is suggested for being near.
 */
static void refuse_op(const sc_runtime *runtime, const char *name, wire_fault *fault)
{
    const char *family[MOST_SUGGESTIONS];
    size_t count = list_family(runtime, name, family);
    const char *hint = add_prefix(runtime, name);
    if (!hint && prefix_length(name) == 0)
        hint = sc_nearest_name(name, family, count);
    wire_fail_hinting(fault, "operator", name, hint, family,
                      count ? count : list_family(runtime, "", family));
    fault->cause = WIRE_NOT_FOUND;
    fault->field[0] = '\0';
}

const sc_op *api_find_op(http_request *request, const char *name)
{
    const sc_runtime *runtime = st_state_runtime(request->service->state);
    const sc_op *op = sc_op_find(runtime, name);
    if (!op)
        refuse_op(runtime, name, &request->fault);
    return op;
}

/* Calls */

bool api_op_prepare(http_request *request)
{
    const sc_op *op = api_find_op(request, request->subject);
    return op && call_attach(request, op);
}

static bool run(http_request *request)
{
    api_call *call = request->work;
    return fields_read(&call->fields, PHASE_ONE | PHASE_TWO, &request->fault) &&
           call_run(request, call_answer);
}

bool api_op_run(http_request *request)
{
    return call_parse(request, WIRE_DOCUMENT_CALL, run);
}

static bool plan(http_request *request)
{
    api_call *call = request->work;
    return fields_read(&call->fields, PHASE_ONE, &request->fault) && call_plan(request);
}

bool api_op_plan(http_request *request)
{
    return call_parse(request, WIRE_DOCUMENT_CALL, plan);
}

/* Descriptions */

static const char *const kind_names[] = {
    [SC_VALUE_NONE] = "none", [SC_VALUE_INT] = "int",       [SC_VALUE_FLOAT] = "float",
    [SC_VALUE_BOOL] = "bool", [SC_VALUE_STRING] = "string", [SC_VALUE_INTS] = "int_list",
};

static void write_dtypes(wire_text *text, uint32_t dtypes)
{
    wire_text_add(text, ",\"dtypes\":[");
    for (uint32_t rest = dtypes; rest; rest &= rest - 1)
        wire_text_printf(text, "%s\"%s\"", rest == dtypes ? "" : ",",
                         sc_dtype_name((sc_dtype)__builtin_ctz(rest)));
    wire_text_add(text, "]");
}

static void write_port(wire_text *text, const sc_port *port)
{
    wire_text_add(text, "{\"name\":");
    wire_text_quote(text, port->name);
    write_dtypes(text, port->dtypes);
    wire_text_add(text, port->flags & SC_PORT_WRITTEN ? ",\"written\":true" : "");
    wire_text_add(text, port->flags & SC_PORT_OPTIONAL ? ",\"optional\":true" : "");
    wire_text_add(text, port->flags & SC_PORT_SCALAR_OK ? ",\"scalar\":true}" : "}");
}

static void write_default(wire_text *text, const sc_attr *attr)
{
    sc_value value = attr->fallback;
    for (const sc_choice *choice = attr->choices; choice && choice->name; choice++)
        if (value.kind == SC_VALUE_INT && choice->value == value.as.integer)
            value = (sc_value){SC_VALUE_STRING, {.string = choice->name}};
    wire_text_add(text, ",\"default\":");
    wire_text_value(text, &value);
}

static void write_attribute(wire_text *text, const sc_attr *attr)
{
    bool required = attr->fallback.kind == SC_VALUE_NONE;
    wire_text_add(text, "{\"name\":");
    wire_text_quote(text, attr->name);
    wire_text_printf(text, ",\"type\":\"%s\",\"required\":%s", kind_names[attr->kind],
                     required ? "true" : "false");
    if (!required)
        write_default(text, attr);
    if (attr->choices) {
        wire_text_add(text, ",\"choices\":{");
        for (const sc_choice *choice = attr->choices; choice->name; choice++) {
            wire_text_add(text, choice == attr->choices ? "" : ",");
            wire_text_quote(text, choice->name);
            wire_text_printf(text, ":%" PRId64, choice->value);
        }
        wire_text_add(text, "}");
    }
    wire_text_add(text, "}");
}

static void write_op(wire_text *text, const sc_op *op)
{
    wire_text_add(text, "{\"name\":");
    wire_text_quote(text, op->name);
    wire_text_add(text, ",\"summary\":");
    wire_text_quote(text, op->summary ? op->summary : "");
    wire_text_add(text, ",\"inputs\":[");
    for (size_t i = 0; i < op->input_count; i++) {
        wire_text_add(text, i ? "," : "");
        write_port(text, &op->inputs[i]);
    }
    wire_text_add(text, "],\"attributes\":[");
    for (size_t i = 0; i < op->attr_count; i++) {
        wire_text_add(text, i ? "," : "");
        write_attribute(text, &op->attrs[i]);
    }
    wire_text_add(text, "],\"output\":");
    write_port(text, &op->output);
    wire_text_printf(text, ",\"inplace\":%s}", op->flags & SC_OP_INPLACE ? "true" : "false");
}

bool api_op_get(http_request *request)
{
    const sc_op *op = api_find_op(request, request->subject);
    if (!op)
        return false;
    write_op(&request->text, op);
    return request_answer(request, 200);
}

bool api_op_list(http_request *request)
{
    const sc_runtime *runtime = st_state_runtime(request->service->state);
    wire_text_add(&request->text, "{\"ops\":[");
    for (size_t i = 0; sc_op_at(runtime, i); i++) {
        wire_text_add(&request->text, i ? "," : "");
        write_op(&request->text, sc_op_at(runtime, i));
    }
    wire_text_add(&request->text, "]}");
    return request_answer(request, 200);
}
