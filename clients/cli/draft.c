#include "draft.h"

#include "source.h"

#include "base/dtype.h"

#include <stdlib.h>

/* Arguments are pasted into one JSON object, so each must be valid on its own. */
static void check_json(const session *s, const char *name, const char *text)
{
    wire_fault fault;
    wire_document *document = wire_document_parse(
        wire_span_of(text), *text == '{' ? WIRE_DOCUMENT_TENSOR : WIRE_DOCUMENT_CASES, NULL, NULL,
        &fault);
    if (!document) {
        wire_fail_within(&fault, name);
        quit(session_fail(s, &fault));
    }
    wire_document_destroy(document);
}

static const json_t *prototype_of(session *s, draft *d)
{
    if (!d->prototype) {
        session_require(s, scd_ops(s->client, d->call.op));
        d->prototype = session_reply_json(s);
    }
    return d->prototype;
}

static uint32_t dtypes_of(const json_t *port)
{
    const json_t *names = json_object_get(port, "dtypes");
    uint32_t dtypes = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        sc_dtype dtype;
        if (name && sc_dtype_parse(name, &dtype))
            dtypes |= SC_DTYPE_BIT(dtype);
    }
    return dtypes;
}

/* Whether the input `name` takes any integer, and nothing else. */
static bool is_index(const json_t *prototype, const char *name)
{
    const json_t *ports = json_object_get(prototype, "inputs");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const char *own = json_string_value(json_object_get(port, "name"));
        if (own && strcmp(own, name) == 0)
            return dtypes_of(port) == SC_INTEGER_DTYPES;
    }
    return false;
}

static scd_operand read_value(session *s, draft *d, const char *name, const char *value)
{
    bool is_compound = *value && strchr("{[\"", *value);
    if (is_compound)
        check_json(s, name, value);
    if (is_compound || is_inline_scalar(value))
        return scd_json(value);
    if (!looks_like_path(value))
        return scd_stored(value); /* a JSON string, so it serves for "add" as well */
    if (strcmp(name, "out") == 0)
        REFUSE("out names a stored tensor; to write a file, use -o %s", value);

    /* An index in a text file is int64, as a bare array is, which leaves --dtype for the values. */
    file_kind kind = file_kind_of(value);
    file_hints hints = source_hints(s);
    if (file_kind_is_text(kind) && is_index(prototype_of(s, d), name))
        hints.dtype = "int64";
    host_tensor *file = &d->files[d->call.input_count];
    *file = session_load(s, value, kind, hints);
    return operand_of(file);
}

void draft_begin(draft *d, const char *op)
{
    *d = (draft){.call = {sizeof d->call, op, d->fields, .out = scd_into(&d->result)}};
}

void draft_add(session *s, draft *d, const char *name, const char *value)
{
    if (d->call.input_count == MOST_FIELDS)
        REFUSE("no operator has more than %d fields", MOST_FIELDS);
    scd_operand operand = read_value(s, d, name, value);
    bool has_no_out = d->call.out.kind == SCD_INTO;
    if (has_no_out && strcmp(name, "inplace") == 0 && strcmp(value, "true") == 0)
        d->call.out = scd_inplace();
    else if (has_no_out && strcmp(name, "out") == 0)
        d->call.out = operand;
    else
        d->fields[d->call.input_count++] = (scd_input){name, operand};
}

bool draft_settle_out(session *s, draft *d)
{
    if (d->call.out.kind == SCD_INTO && prototype_writes(prototype_of(s, d), NULL))
        d->call.out = scd_inplace();
    return d->call.out.kind != SCD_INTO;
}

void draft_release(draft *d)
{
    for (size_t i = 0; i < MOST_FIELDS; i++)
        host_release(&d->files[i]);
    free(d->result.data);
    json_decref(d->prototype);
}
