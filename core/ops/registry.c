#include "ops/registry.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "base/dtype.h"
#include "base/names.h"
#include "ops/framework.h"
#include "runtime/runtime.h"

static const sc_op *const built_in[] = {
    &sc_scatter_op,        &sc_scatter_nd_op,   &sc_gather_op,         &sc_gather_nd_op,
    &sc_index_select_op,   &sc_index_reduce_op, &sc_segment_reduce_op, &sc_sparse_sgd_op,
    &sc_sparse_adagrad_op, &sc_sparse_adam_op,  &sc_contains_op.op};
static const sc_framework *const frameworks[] = {sc_onnx_ops, sc_tensorflow_ops};

/* Fields that a request has whatever the operator. */
static const char *const reserved[] = {"out",    "inplace",   "ttl",           "repeatable",
                                       "stream", "workspace", "workspace_size"};

const sc_op *sc_op_at(const sc_runtime *runtime, size_t position)
{
    for (size_t i = 0; i < SC_COUNT_OF(built_in); i++)
        if (position-- == 0)
            return built_in[i];
    for (size_t i = 0; i < SC_COUNT_OF(frameworks); i++)
        for (const sc_framework *row = frameworks[i]; row->base; row++)
            if (position-- == 0)
                return &row->op;
    const sc_registration *entry = runtime->registered;
    for (; entry && position > 0; position--)
        entry = entry->next;
    return entry ? entry->op : NULL;
}

const sc_op *sc_op_find(const sc_runtime *runtime, const char *name)
{
    const sc_op *op;
    for (size_t i = 0; name && (op = sc_op_at(runtime, i)); i++)
        if (sc_names_match(op->name, name))
            return op;
    return NULL;
}

/* Names appear in URLs, JSON and metric labels without being escaped. */
static bool is_identifier(const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    size_t length = name ? strspn(name, allowed) : 0;
    return length > 0 && length < 64 && name[length] == '\0';
}

static const char *field_name(const sc_op *op, size_t field)
{
    return field < op->input_count ? op->inputs[field].name
                                   : op->attrs[field - op->input_count].name;
}

/* These return the rule that is broken, or NULL. */

static const char *flaw_in_name(const sc_op *op, size_t field)
{
    const char *name = field_name(op, field);
    if (!is_identifier(name))
        return "a name has 1 to 63 letters, digits and underscores";
    for (size_t i = 0; i < SC_COUNT_OF(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return "that name is reserved";
    for (size_t earlier = 0; earlier < field; earlier++)
        if (strcmp(name, field_name(op, earlier)) == 0)
            return "that name is used twice";
    return NULL;
}

static const char *flaw_in_port(const sc_port *port)
{
    return port->dtypes && !(port->dtypes & ~SC_KNOWN_DTYPES) ? NULL : "it needs a set of dtypes";
}

static const char *flaw_in_attr(const sc_attr *attr)
{
    if (attr->kind <= SC_VALUE_NONE || attr->kind > SC_VALUE_INTS)
        return "it needs a kind";
    if (attr->fallback.kind == SC_VALUE_STRING && !attr->fallback.as.string)
        return "its default is NULL";
    bool is_unset =
        attr->fallback.kind == SC_VALUE_STRING && strcmp(attr->fallback.as.string, "none") == 0;
    if (attr->fallback.kind != SC_VALUE_NONE && attr->fallback.kind != attr->kind && !is_unset)
        return "its default must be of its own kind, or SC_UNSET";
    return attr->choices && attr->kind != SC_VALUE_INT ? "only an integer has choices" : NULL;
}

static const char *flaw_in_op(const sc_op *op)
{
    if (!is_identifier(op->name))
        return "its name must have 1 to 63 letters, digits and underscores";
    if (!op->infer_shape || !op->compute)
        return "it needs infer_shape and compute";
    if (!op->inputs || op->input_count == 0 || op->input_count > SC_MAX_INPUTS)
        return "it needs 1 to SC_MAX_INPUTS inputs";
    if (op->attr_count > SC_MAX_ATTRS || (op->attr_count > 0 && !op->attrs))
        return "it needs 0 to SC_MAX_ATTRS attributes";
    if (op->inputs[0].flags & SC_PORT_SCALAR_OK)
        return "its first input cannot be a plain number";
    for (size_t i = 0; i < op->input_count; i++)
        if (op->inputs[i].flags & SC_PORT_OPTIONAL &&
            (i == 0 || op->inputs[i].flags & SC_PORT_WRITTEN))
            return "an optional input is neither the first nor written";
    bool updates = op->inputs[0].flags & SC_PORT_WRITTEN && op->flags & SC_OP_DIRECT &&
                   op->flags & SC_OP_INPLACE;
    for (size_t i = 0; i < op->input_count; i++)
        if (op->inputs[i].flags & SC_PORT_WRITTEN &&
            (!updates || op->inputs[i].flags & (SC_PORT_SCALAR_OK | SC_PORT_CACHED)))
            return "a written input is neither a number nor cached, and needs SC_OP_DIRECT, "
                   "SC_OP_INPLACE and a first input that is written too";
    if (!is_identifier(op->output.name) || flaw_in_port(&op->output))
        return "its output needs a name and a set of dtypes";
    return NULL;
}

static sc_status check_definition(const sc_op *op, sc_error *error)
{
    if (op->abi_version != SC_OP_ABI_VERSION)
        return SC_FAIL(error, SC_ERR_INVALID, NULL,
                       "the operator has ABI version %u, but this release takes version %d: "
                       "compile it again with this release's headers",
                       op->abi_version, SC_OP_ABI_VERSION);
    const char *flaw = flaw_in_op(op);
    if (flaw)
        return SC_FAIL(error, SC_ERR_INVALID, NULL, "operator \"%.64s\": %s",
                       op->name ? op->name : "", flaw);

    for (size_t field = 0; field < op->input_count + op->attr_count; field++) {
        const char *name = field_name(op, field);
        flaw = flaw_in_name(op, field);
        if (!flaw)
            flaw = field < op->input_count ? flaw_in_port(&op->inputs[field])
                                           : flaw_in_attr(&op->attrs[field - op->input_count]);
        if (flaw)
            return SC_FAIL(error, SC_ERR_INVALID, name, "operator \"%s\", field \"%.64s\": %s",
                           op->name, name ? name : "", flaw);
    }
    return SC_OK;
}

sc_status sc_op_register(sc_runtime *runtime, const sc_op *op, uint64_t min_workspace,
                         sc_error *error)
{
    if (!runtime || !op)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "the %s is NULL", op ? "runtime" : "operator");
    sc_status status = check_definition(op, error);
    if (status != SC_OK)
        return status;
    const sc_op *twin = sc_op_find(runtime, op->name);
    if (twin)
        return SC_FAIL(error, SC_ERR_INVALID, NULL,
                       "operator \"%s\" is a duplicate: \"%s\" is already registered", op->name,
                       twin->name);

    sc_registration **end = &runtime->registered;
    while (*end)
        end = &(*end)->next;
    *end = sc_allocate(runtime->allocator, sizeof **end);
    if (!*end)
        return SC_FAIL(error, SC_ERR_RESOURCE, NULL, "out of memory for operator \"%s\"", op->name);
    **end = (sc_registration){.op = op, .min_workspace = min_workspace};
    return SC_OK;
}
