/* Calls of any operator, in two phases or one. */
#include "batch.h"
#include "handles.h"
#include "operand.h"

#include "base/layout.h"
#include "base/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define AN_ARGUMENT "in two phases is an argument of scd_execute"
#define NOT_IN_BATCH "a call in a batch cannot have"
#define ONE_CALL "only a one-call form can join"
#define PLANNED "only phase one can set"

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
           sc_names_match(op, "SparseAdam") || sc_names_match(op, "RemoveRows");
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
static void add_call(scd_request *request, const scd_op_call *call, const scd_call_options *options)
{
    request->mutates |= call->op && always_writes(call->op);
    add_fields(request, call);
    add_out(request, &call->out);
    if (options->bounds != SC_BOUNDS_STRICT)
        scd_add_value(request, "bounds", &(sc_value)SC_INT(options->bounds));
    if (options->exclude_self)
        scd_add_value(request, "include_self", &(sc_value)SC_BOOLEAN(false));
    if (options->missing != SC_MISSING_INITIAL)
        scd_add_value(request, "missing", &(sc_value)SC_INT(options->missing));
    if (options->has_padding)
        scd_add_value(request, "padding_id", &(sc_value)SC_INT((int64_t)options->padding_id));
    if (options->ttl != 0)
        scd_add_value(request, "ttl", &(sc_value)SC_FLOAT(options->ttl));
}

static void begin(call_request *d, const scd_op_call *call, const scd_call_options *options)
{
    *d = (call_request){.request = scd_request_to("POST", "/v1/ops")};
    scd_request *request = &d->request;
    scd_request_require(request, call, "call");
    scd_request_copy(request, &d->call, sizeof d->call, call, "scd_op_call");
    scd_request_copy(request, &d->options, sizeof d->options, options, "scd_call_options");
    scd_request_forbid(request, d->options.batch != NULL, "batch", ONE_CALL);
    request->key = d->options.idempotency_key;
    request->mutates = false;
    if (scd_request_require(request, d->call.op, "op"))
        scd_request_segment(request, d->call.op);
    add_call(request, &d->call, &d->options);
}

static scd_status join_batch(scd_client *client, const scd_op_call *given,
                             const scd_call_options *options)
{
    const char *op = given && given->size == sizeof *given ? given->op : "";
    scd_request *draft = scd_batch_begin(options->batch, "op", op);
    scd_op_call call = {0};
    scd_request_require(draft, given, "call");
    scd_request_copy(draft, &call, sizeof call, given, "scd_op_call");
    scd_request_forbid(draft, options->stream != NULL, "stream", NOT_IN_BATCH);
    scd_request_forbid(draft, options->workspace.kind != SCD_NONE, "workspace", NOT_IN_BATCH);
    scd_request_forbid(draft, options->repeatable, "repeatable", NOT_IN_BATCH);
    add_call(draft, &call, options);
    return scd_batch_end(client, options->batch,
                         (scd_item_options){options->if_match, options->if_none_match,
                                            options->idempotency_key, &call.out});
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
    if (options && options->size == sizeof *options && options->batch)
        return join_batch(client, call, options);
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

static void free_executor(scd_executor *executor)
{
    if (!executor)
        return;
    free((char *)executor->options.if_match);
    free((char *)executor->options.if_none_match);
    free(executor);
}

/* Only a run can obey the conditions, so the executor keeps them. */
static bool keep_options(scd_executor *executor, const scd_call_options *given)
{
    scd_call_options *kept = &executor->options;
    *kept = *given;
    kept->idempotency_key = NULL;
    kept->if_match = given->if_match ? strdup(given->if_match) : NULL;
    kept->if_none_match = given->if_none_match ? strdup(given->if_none_match) : NULL;
    return !kept->if_match == !given->if_match && !kept->if_none_match == !given->if_none_match;
}

scd_status scd_call_get_workspace_size(scd_client *client, const scd_op_call *call,
                                       const scd_call_options *options, uint64_t *workspace_size,
                                       scd_executor **executor)
{
    call_request d;
    begin(&d, call, options);
    d.request.mutates = true;
    scd_request_forbid(&d.request, d.options.stream != NULL, "stream", AN_ARGUMENT);
    scd_request_forbid(&d.request, d.options.workspace.kind != SCD_NONE, "workspace", AN_ARGUMENT);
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
    if (!made || !keep_options(made, &d.options) || !read_plan(client->answer, made)) {
        free_executor(made);
        return scd_answer_malformed(client->answer, "an executor");
    }
    made->out = d.call.out.kind;
    made->buffer = made->out == SCD_INTO ? d.call.out.buffer : NULL;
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

/* One struct may serve both phases, so only what would change the call is refused. */
static void add_planned(scd_request *request, scd_call_options *own,
                        const scd_call_options *planned)
{
    scd_request_forbid(request, own->bounds && own->bounds != planned->bounds, "bounds", PLANNED);
    scd_request_forbid(request, own->exclude_self && !planned->exclude_self, "exclude_self",
                       PLANNED);
    scd_request_forbid(request, own->repeatable && !planned->repeatable, "repeatable", PLANNED);
    scd_request_forbid(request, own->ttl != 0 && own->ttl != planned->ttl, "ttl", PLANNED);
    scd_request_forbid(request, own->missing && own->missing != planned->missing, "missing",
                       PLANNED);
    scd_request_forbid(request,
                       own->has_padding &&
                           (!planned->has_padding || own->padding_id != planned->padding_id),
                       "padding_id", PLANNED);
    own->if_match = own->if_match ? own->if_match : planned->if_match;
    own->if_none_match = own->if_none_match ? own->if_none_match : planned->if_none_match;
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
    add_planned(&request, &known, &executor->options);
    scd_request_forbid(&request, known.batch != NULL, "batch", ONE_CALL);
    scd_request_forbid(&request, known.stream && known.stream != stream, "stream", AN_ARGUMENT);
    scd_request_forbid(&request, known.workspace.kind != SCD_NONE && workspace.kind == SCD_NONE,
                       "workspace", AN_ARGUMENT);
    request.key = known.idempotency_key;
    known.workspace = workspace;
    known.stream = stream;
    set_buffer(&request, executor);
    if (workspace_size > 0)
        wire_text_printf(scd_member(&request, "workspace_size"), "%" PRIu64, workspace_size);

    scd_status status = launch(client, &request, &known, executor->out);
    if (status == SCD_OK && !executor->options.repeatable)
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
    free_executor(executor);
    return status;
}
