#include "plan/prototype.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "base/names.h"

#include <inttypes.h>
#include <string.h>

static sc_status check_input(const sc_port *port, const sc_layout *layout, bool scalar,
                             sc_error *error)
{
    if (!layout)
        return SC_FAIL(error, SC_ERR_MISSING, port->name, "%s is required", port->name);
    sc_status status = sc_layout_check(layout, port->name, error);
    if (status != SC_OK)
        return status;
    if (scalar && (!(port->flags & SC_PORT_SCALAR_OK) || layout->rank != 0))
        return SC_FAIL(error, SC_ERR_INVALID, port->name,
                       "%s is a plain number, but it must be a tensor", port->name);
    if (!(port->dtypes & SC_DTYPE_BIT(layout->dtype)))
        return SC_FAIL(error, SC_ERR_INVALID, port->name, "%s has dtype %s, but it must be %s",
                       port->name, sc_dtype_name(layout->dtype),
                       sc_dtype_list_of(port->dtypes).text);
    return SC_OK;
}

sc_status sc_bind_inputs(const sc_op *op, const sc_request *request, sc_layout *inputs,
                         sc_error *error)
{
    /* As in aclnn, an absent operand is reported before anything that is wrong with another. */
    for (size_t i = 0; i < op->input_count; i++)
        if (!request->inputs[i] && !(op->inputs[i].flags & SC_PORT_OPTIONAL))
            return check_input(&op->inputs[i], NULL, false, error);

    for (size_t i = 0; i < op->input_count; i++) {
        if (!request->inputs[i]) {
            inputs[i] = (sc_layout){(sc_dtype)__builtin_ctz(op->inputs[i].dtypes), 1, {0}, {1}};
            continue;
        }
        sc_status status =
            check_input(&op->inputs[i], request->inputs[i], request->scalars >> i & 1, error);
        if (status != SC_OK)
            return status;
        inputs[i] = *request->inputs[i];
    }
    return SC_OK;
}

typedef struct phrase {
    char text[200];
} phrase;

static phrase describe_value(const sc_value *value)
{
    phrase out = {"null"};
    if (value->kind == SC_VALUE_INT)
        snprintf(out.text, sizeof out.text, "%" PRId64, value->as.integer);
    else if (value->kind == SC_VALUE_FLOAT)
        snprintf(out.text, sizeof out.text, "%.15g", value->as.real);
    else if (value->kind == SC_VALUE_BOOL)
        snprintf(out.text, sizeof out.text, "%s", value->as.boolean ? "true" : "false");
    else if (value->kind == SC_VALUE_STRING && value->as.string)
        snprintf(out.text, sizeof out.text, "\"%.60s\"", value->as.string);
    else if (value->kind == SC_VALUE_INTS)
        snprintf(out.text, sizeof out.text, "a list");
    return out;
}

static const sc_choice *choice_numbered(const sc_attr *attr, int64_t value)
{
    for (const sc_choice *choice = attr->choices; choice->name; choice++)
        if (choice->value == value)
            return choice;
    return NULL;
}

static phrase describe_rule(const sc_attr *attr)
{
    static const char *const kinds[] = {
        [SC_VALUE_INT] = "an integer",          [SC_VALUE_FLOAT] = "a number",
        [SC_VALUE_BOOL] = "true or false",      [SC_VALUE_STRING] = "a string",
        [SC_VALUE_INTS] = "a list of integers",
    };
    phrase out;
    size_t used = (size_t)snprintf(out.text, sizeof out.text, "%s",
                                   attr->choices ? "one of" : kinds[attr->kind]);
    for (const sc_choice *choice = attr->choices; choice && choice->name; choice++)
        if (used < sizeof out.text && choice_numbered(attr, choice->value) == choice)
            used +=
                (size_t)snprintf(out.text + used, sizeof out.text - used, "%s %s (%" PRId64 ")",
                                 choice == attr->choices ? "" : ",", choice->name, choice->value);
    return out;
}

/* The value as the attribute's own kind, if it has an exact equivalent there. */
static sc_value converted(const sc_attr *attr, sc_value value)
{
    if (attr->kind == SC_VALUE_INT && value.kind == SC_VALUE_FLOAT && value.as.real > -0x1p53 &&
        value.as.real < 0x1p53 && (double)(int64_t)value.as.real == value.as.real)
        return (sc_value)SC_INT((int64_t)value.as.real);
    if (attr->kind == SC_VALUE_FLOAT && value.kind == SC_VALUE_INT)
        return (sc_value)SC_FLOAT((double)value.as.integer);
    if (attr->kind == SC_VALUE_BOOL && value.kind == SC_VALUE_INT && (value.as.integer & ~1) == 0)
        return (sc_value)SC_BOOLEAN(value.as.integer == 1);
    if (value.kind == SC_VALUE_STRING && value.as.string)
        for (const sc_choice *choice = attr->choices; choice && choice->name; choice++)
            if (sc_names_match(choice->name, value.as.string))
                return (sc_value)SC_INT(choice->value);
    return value;
}

static bool suits(const sc_attr *attr, const sc_value *value)
{
    if (value->kind != attr->kind)
        return false;
    if (value->kind == SC_VALUE_STRING)
        return value->as.string != NULL;
    if (value->kind == SC_VALUE_INTS)
        return value->as.ints.items || value->as.ints.count == 0;
    return !attr->choices || choice_numbered(attr, value->as.integer);
}

static sc_status refuse_unknown(const sc_op *op, const char *name, sc_error *error)
{
    const char *known[SC_MAX_ATTRS];
    for (size_t i = 0; i < op->attr_count; i++)
        known[i] = op->attrs[i].name;
    const char *nearest = sc_nearest_name(name, known, op->attr_count);
    if (!nearest)
        return SC_FAIL(error, SC_ERR_INVALID, name, "there is no attribute \"%.60s\"", name);
    return SC_FAIL(error, SC_ERR_INVALID, name,
                   "there is no attribute \"%.60s\"; did you mean \"%s\"?", name, nearest);
}

static sc_status bind_arg(const sc_op *op, const sc_arg *arg, sc_value *attrs, sc_error *error)
{
    if (!arg->name)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "an attribute has no name");
    size_t i = 0;
    while (i < op->attr_count && strcmp(op->attrs[i].name, arg->name) != 0)
        i++;
    if (i == op->attr_count)
        return refuse_unknown(op, arg->name, error);
    if (attrs[i].kind != SC_VALUE_NONE)
        return SC_FAIL(error, SC_ERR_INVALID, arg->name, "%s is given twice", arg->name);

    attrs[i] = converted(&op->attrs[i], arg->value);
    if (attrs[i].kind != SC_VALUE_NONE && !suits(&op->attrs[i], &attrs[i]))
        return SC_FAIL(error, SC_ERR_INVALID, arg->name, "%s is %s, but it must be %s", arg->name,
                       describe_value(&arg->value).text, describe_rule(&op->attrs[i]).text);
    return SC_OK;
}

sc_status sc_bind_attrs(const sc_op *op, const sc_request *request, sc_value *attrs,
                        sc_error *error)
{
    if (request->arg_count > 0 && !request->args)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "args is NULL, but arg_count is not 0");
    memset(attrs, 0, op->attr_count * sizeof *attrs);
    for (size_t i = 0; i < request->arg_count; i++) {
        sc_status status = bind_arg(op, &request->args[i], attrs, error);
        if (status != SC_OK)
            return status;
    }
    for (size_t i = 0; i < op->attr_count; i++) {
        const sc_attr *attr = &op->attrs[i];
        if (attrs[i].kind == SC_VALUE_NONE)
            attrs[i] = attr->fallback;
        if (attrs[i].kind == SC_VALUE_NONE)
            return SC_FAIL(error, SC_ERR_INVALID, attr->name, "%s is required: %s", attr->name,
                           describe_rule(attr).text);
    }
    return SC_OK;
}
