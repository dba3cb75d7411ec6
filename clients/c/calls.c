/* Calls of any operator, in two phases or one. */
#include "handles.h"
#include "operand.h"

#include "base/layout.h"
#include "base/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct call_request {
    scd_request request;
    scd_op_call call;
    scd_call_options options;
} call_request;

static bool is_stored(scd_operand_kind out)
{
    return out != SCD_NONE && out != SCD_INTO;
}

/* The optimisers write whatever `out` is, and a retry must not take a second step. */
static bool always_writes(const char *op)
{
    return sc_names_match(op, "SparseSgd") || sc_names_match(op, "SparseAdagrad") ||
           sc_names_match(op, "SparseAdam");
}

/* A caller may also write the reserved fields by name, among the inputs or attributes. */
static bool accept_field(scd_request *request, const char *name)
{
    if (!scd_request_require(request, name, "the name of an input or attribute"))
        return false;
    request->mutates |=
        strcmp(name, "out") == 0 || strcmp(name, "inplace") == 0 || strcmp(name, "stream") == 0;
    return true;
}

static void add_fields(scd_request *request, const scd_op_call *call)
{
    if (call->input_count > 0 && scd_request_require(request, call->inputs, "inputs")) {
        for (const scd_input *at = call->inputs; at < call->inputs + call->input_count; at++) {
            if (accept_field(request, at->name))
                scd_add_operand(request, at->name, &at->operand);
        }
    }
    if (call->attr_count > 0 && scd_request_require(request, call->attrs, "attrs")) {
        for (const scd_attr *at = call->attrs; at < call->attrs + call->attr_count; at++) {
            if (accept_field(request, at->name))
                scd_add_value(request, at->name, &at->value);
        }
    }
}

static void add_out(scd_request *request, const scd_operand *out)
{
    request->mutates |= is_stored(out->kind);
    if (out->kind == SCD_INTO)
        scd_request_require(request, out->buffer, "out");
    else if (out->kind == SCD_INPLACE)
        wire_text_add(scd_member(request, "inplace"), "true");
    else if (out->kind == SCD_HOST || out->kind == SCD_FILLED || out->kind == SCD_RANDOM ||
             out->kind == SCD_SCALAR)
        scd_refuse(request, WIRE_INVALID, "out",
                   "out must be scd_into, scd_stored, scd_view, scd_inplace or scd_none");
    else
        scd_add_operand(request, "out", out);
}

/* Writes the fields of phase one. */
static void begin(call_request *d, const scd_op_call *call, const scd_call_options *options)
{
    *d = (call_request){.request = scd_request_to("POST", "/v1/ops")};
    scd_request *request = &d->request;
    scd_request_require(request, call, "call");
    scd_request_copy(request, &d->call, sizeof d->call, call, "scd_op_call");
    scd_request_copy(request, &d->options, sizeof d->options, options, "scd_call_options");
    request->key = d->options.idempotency_key;
    request->mutates = d->call.op && always_writes(d->call.op);
    if (scd_request_require(request, d->call.op, "op"))
        scd_request_segment(request, d->call.op);

    add_fields(request, &d->call);
    add_out(request, &d->call.out);
    if (d->options.bounds != SC_BOUNDS_STRICT)
        scd_add_value(request, "bounds", &(sc_value)SC_INT(d->options.bounds));
    if (d->options.exclude_self)
        scd_add_value(request, "include_self", &(sc_value)SC_BOOLEAN(false));
    if (d->options.ttl != 0)
        scd_add_value(request, "ttl", &(sc_value)SC_FLOAT(d->options.ttl));
}

/* Writes the fields of phase two, and sends the request. */
static scd_status launch(scd_client *client, scd_request *request, const scd_call_options *options,
                         scd_operand_kind out)
{
    scd_request_header(request, "If-Match", options->if_match);
    scd_request_header(request, "If-None-Match", options->if_none_match);
    scd_add_operand(request, "workspace", &options->workspace);
    if (options->stream) {
        wire_text_quote(scd_member(request, "stream"), options->stream->id);
        request->mutates = true;
    }
    scd_members_end(request);
    if (!is_stored(out))
        scd_request_query(request, "format", out == SCD_INTO ? "raw" : "values");

    scd_status status = scd_send(client, request);
    if (status != SCD_OK || out == SCD_INTO || client->answer->reply.http == 202)
        return status;
    return scd_answer_describe(client->answer, "output");
}

scd_status scd_call(scd_client *client, const scd_op_call *call, const scd_call_options *options)
{
    call_request d;
    begin(&d, call, options);
    d.request.buffer = d.call.out.kind == SCD_INTO ? d.call.out.buffer : NULL;
    return launch(client, &d.request, &d.options, d.call.out.kind);
}

static bool read_plan(scd_answer *answer, scd_executor *executor)
{
    const json_t *root = scd_answer_parse(answer, WIRE_DOCUMENT_PLAIN);
    const json_t *workspace_size = json_object_get(root, "workspace_size");
    const json_t *tiling = json_object_get(root, "tiling");
    executor->info = (scd_executor_info){
        .id = executor->id,
        .workspace_size = (uint64_t)json_integer_value(workspace_size),
        .mode = executor->mode,
        .cores = (unsigned)json_integer_value(json_object_get(tiling, "cores")),
    };
    scd_copy_member(tiling, "mode", executor->mode, sizeof executor->mode);
    return json_is_integer(workspace_size) &&
           scd_copy_member(root, "executor", executor->id, sizeof executor->id) &&
           scd_read_layout(answer->document, json_object_get(root, "output"),
                           &executor->info.output);
}

scd_status scd_call_get_workspace_size(scd_client *client, const scd_op_call *call,
                                       const scd_call_options *options, uint64_t *workspace_size,
                                       scd_executor **executor)
{
    call_request d;
    begin(&d, call, options);
    d.request.mutates = true;
    scd_request_segment(&d.request, "workspace-size");
    if (d.options.repeatable)
        scd_add_value(&d.request, "repeatable", &(sc_value)SC_BOOLEAN(true));
    scd_members_end(&d.request);
    if (scd_request_require(&d.request, executor, "executor"))
        *executor = NULL;
    scd_status status = scd_send(client, &d.request);
    if (status != SCD_OK || !executor)
        return status;

    scd_executor *made = calloc(1, sizeof *made);
    if (!made || !read_plan(client->answer, made)) {
        free(made);
        return scd_answer_malformed(client->answer, "an executor");
    }
    made->out = d.call.out.kind;
    made->buffer = made->out == SCD_INTO ? d.call.out.buffer : NULL;
    made->repeatable = d.options.repeatable;
    if (workspace_size)
        *workspace_size = made->info.workspace_size;
    *executor = made;
    return SCD_OK;
}

static scd_request about(const char *method, const scd_executor *executor)
{
    scd_request request = scd_request_to(method, "/v1/executors");
    if (scd_request_require(&request, executor, "executor"))
        scd_request_segment(&request, executor->id);
    return request;
}

/* Refused here, a buffer that is too small does not cost the executor. */
static void set_buffer(scd_request *request, const scd_executor *executor)
{
    scd_buffer *buffer = request->buffer = executor->buffer;
    uint64_t bytes = (uint64_t)sc_layout_bytes(&executor->info.output);
    if (buffer && buffer->data && buffer->capacity < bytes)
        scd_refuse(request, WIRE_INVALID, "out",
                   "the result has %" PRIu64 " bytes, but the buffer holds %zu", bytes,
                   buffer->capacity);
}

scd_status scd_execute(scd_client *client, scd_operand workspace, uint64_t workspace_size,
                       scd_executor *executor, const scd_stream *stream,
                       const scd_call_options *options)
{
    scd_request request = about("POST", executor);
    if (!executor)
        return scd_send(client, &request);
    scd_request_segment(&request, "execute");
    scd_call_options known = {0};
    scd_request_copy(&request, &known, sizeof known, options, "scd_call_options");
    request.key = known.idempotency_key;
    known.workspace = workspace;
    known.stream = stream;
    set_buffer(&request, executor);
    if (workspace_size > 0)
        wire_text_printf(scd_member(&request, "workspace_size"), "%" PRIu64, workspace_size);

    scd_status status = launch(client, &request, &known, executor->out);
    if (status == SCD_OK && !executor->repeatable)
        atomic_store(&executor->spent, true);
    return status;
}

const scd_executor_info *scd_executor_describe(const scd_executor *executor)
{
    return executor ? &executor->info : NULL;
}

scd_status scd_executor_stat(scd_client *client, const scd_executor *executor)
{
    scd_request request = about("GET", executor);
    return scd_send(client, &request);
}

scd_status scd_executor_destroy(scd_client *client, scd_executor *executor)
{
    scd_status status = SCD_OK;
    if (client && executor && !atomic_load(&executor->spent)) {
        scd_request request = about("DELETE", executor);
        status = scd_send(client, &request);
    }
    free(executor);
    return status;
}
