/* plan and run. */
#include "commands.h"

#include "proto/number/number.h"

#include <stdlib.h>

enum { MOST_FIELDS = SC_MAX_INPUTS + SC_MAX_ATTRS + 8 };

/* Attributes are sent as inputs, since both are members of the same JSON object. */
typedef struct draft {
    scd_op_call call;
    scd_input fields[MOST_FIELDS];
    host_tensor files[MOST_FIELDS];
    scd_buffer result;
} draft;

static bool is_json_scalar(const char *word)
{
    const char *end = word + strlen(word);
    const char *at = word;
    double number;
    wire_number_status status = wire_number_parse(&at, end, SC_FLOAT64, &number);
    return (status == WIRE_NUMBER_OK && at == end) || strcmp(word, "true") == 0 ||
           strcmp(word, "false") == 0;
}

/* Arguments are pasted into one JSON object, so each must be valid on its own. */
static bool check_json(const char *name, const char *text, wire_fault *fault)
{
    wire_document *document = wire_document_parse(
        (wire_span){text, strlen(text)}, *text == '{' ? WIRE_DOCUMENT_TENSOR : WIRE_DOCUMENT_CASES,
        NULL, NULL, fault);
    wire_document_destroy(document);
    return document || wire_fail_within(fault, name);
}

/* Whether the input `name` takes any integer, and nothing else. */
static bool is_index(const json_t *prototype, const char *name)
{
    const json_t *ports = json_object_get(prototype, "inputs");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const char *own = json_string_value(json_object_get(port, "name"));
        if (own && strcmp(own, name) == 0)
            return json_object_get(port, "more_dtypes") != NULL;
    }
    return false;
}

/* An index in a text file is int64, as a bare array is, which leaves --dtype for the values. */
static exit_status load_operand(session *s, const char *name, const char *path, host_tensor *file)
{
    file_kind kind = file_kind_of(path);
    const char *dtype = NULL;
    if (file_kind_is_text(kind)) {
        exit_status status = session_check(s, scd_ops(s->client, s->arguments[0]));
        if (status != EXIT_FINE)
            return status;
        json_t *prototype = json_loads(session_reply(s)->text, 0, NULL);
        dtype = is_index(prototype, name) ? "int64" : NULL;
        json_decref(prototype);
    }
    return session_load(s, path, kind, dtype, file);
}

static exit_status read_value(session *s, const char *name, const char *value, host_tensor *file,
                              scd_operand *operand)
{
    wire_fault fault;
    bool is_compound = *value && strchr("{[\"", *value);
    if (is_compound && !check_json(name, value, &fault))
        return session_fail(s, &fault);
    if (is_compound || is_json_scalar(value)) {
        *operand = scd_json(value);
    } else if (!looks_like_path(value)) {
        *operand = scd_stored(value); /* a JSON string, so it serves for "add" as well */
    } else if (strcmp(name, "out") == 0) {
        complain("out names a stored tensor; to write a file, use -o %s", value);
        return EXIT_BAD_INPUT;
    } else {
        exit_status status = load_operand(s, name, value, file);
        *operand = operand_of(file);
        return status;
    }
    return EXIT_FINE;
}

static exit_status add_field(session *s, char *word, draft *d)
{
    char *value = strchr(word, '=');
    if (!value || value == word) {
        complain("\"%s\" must be FIELD=VALUE; scatterctl ops %s lists the fields", word,
                 d->call.op);
        return EXIT_BAD_INPUT;
    }
    if (d->call.input_count == MOST_FIELDS) {
        complain("no operator has more than %d fields", MOST_FIELDS);
        return EXIT_BAD_INPUT;
    }
    *value++ = '\0';

    bool has_no_out = d->call.out.kind == SCD_INTO;
    if (has_no_out && strcmp(word, "inplace") == 0 && strcmp(value, "true") == 0) {
        d->call.out = scd_inplace();
        return EXIT_FINE;
    }
    host_tensor *file = &d->files[d->call.input_count];
    if (has_no_out && strcmp(word, "out") == 0)
        return read_value(s, word, value, file, &d->call.out);
    scd_input *field = &d->fields[d->call.input_count++];
    field->name = word;
    return read_value(s, word, value, file, &field->operand);
}

static exit_status with_draft(session *s, exit_status (*send)(session *s, draft *d))
{
    draft d = {.call = {.size = sizeof d.call, .op = s->arguments[0]}};
    d.call.inputs = d.fields;
    d.call.out = scd_into(&d.result);
    exit_status status = EXIT_FINE;
    for (size_t i = 1; i < s->argument_count && status == EXIT_FINE; i++)
        status = add_field(s, s->arguments[i], &d);
    if (status == EXIT_FINE)
        status = send(s, &d);
    for (size_t i = 0; i < MOST_FIELDS; i++)
        host_release(&d.files[i]);
    free(d.result.data);
    return status;
}

static exit_status plan(session *s, draft *d)
{
    scd_executor *executor = NULL;
    exit_status status =
        session_check(s, scd_call_get_workspace_size(s->client, &d->call, NULL, NULL, &executor));
    if (status == EXIT_FINE)
        status = print_reply(s, "executor");
    scd_executor_destroy(s->client, executor);
    return status;
}

/* An operator that updates its inputs works in place without being told. */
static exit_status notice_updates(session *s, draft *d)
{
    exit_status status = session_check(s, scd_ops(s->client, d->call.op));
    json_t *prototype = status == EXIT_FINE ? json_loads(session_reply(s)->text, 0, NULL) : NULL;
    if (prototype_writes(prototype, NULL))
        d->call.out = scd_inplace();
    json_decref(prototype);
    return status;
}

static exit_status run(session *s, draft *d)
{
    const char *path = session_option(s, OPTION_OUTPUT);
    exit_status status = session_check_delivery(s, path);
    if (status == EXIT_FINE && d->call.out.kind == SCD_INTO)
        status = notice_updates(s, d);
    bool is_stored = d->call.out.kind != SCD_INTO;
    uint32_t delivery = OPTION_BIT(OPTION_OUTPUT) | OPTION_BIT(OPTION_FORMAT);
    if (is_stored && !options_check(&s->line, "a run that stores its result", ~delivery))
        return EXIT_BAD_INPUT;
    scd_call_options options = {.size = sizeof options,
                                .if_match = session_option(s, OPTION_IF_MATCH),
                                .if_none_match = session_option(s, OPTION_IF_NONE_MATCH)};
    if (status == EXIT_FINE)
        status = session_check(s, scd_call(s->client, &d->call, &options));
    if (status != EXIT_FINE)
        return status;
    if (!is_stored)
        return session_deliver(s, path, "output",
                               &(host_tensor){d->result.layout, d->result.data, NULL});
    session_confirm(s, d->call.out.kind == SCD_INPLACE ? "updated" : "stored");
    return EXIT_FINE;
}

exit_status command_plan(session *s)
{
    return with_draft(s, plan);
}

exit_status command_run(session *s)
{
    return with_draft(s, run);
}
