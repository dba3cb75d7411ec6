#include "server/api/call.h"

#include "base/checked.h"
#include "server/api/common.h"
#include "server/api/download.h"
#include "server/api/routes.h"
#include "server/http/body.h"
#include "server/http/clock.h"

enum {
    SMALL_JSON = 16 << 10,    /* more than this is parsed in a pool */
    BATCH_ENVELOPE = 4 << 20, /* unless --max-envelope is larger */
    ITEM_DEPTH = 2,           /* levels around a call in a batch */
};

static void release_call(http_request *request)
{
    api_call *call = request->work;
    call_fields *items = call->items.data;
    for (size_t i = 0; i < call->item_count; i++) {
        items[i].document = NULL;
        fields_release(&items[i]);
    }
    st_buffer_release(request_memory(request), &call->items);
    fields_release(&call->fields);
}

api_call *call_attach(http_request *request, const sc_op *op)
{
    api_call *call = request_attach(request, sizeof *call, release_call);
    if (!call)
        return NULL;
    request->trace.is_call = true;
    request->trace.op = op;
    call->fields.allocator = &request->scratch.allocator;
    call->fields.call.op = op;
    call->has_format = request_parameter(request, "format") != NULL;
    return api_read_format(request, &call->format) ? call : NULL;
}

static bool parse(http_request *request)
{
    api_call *call = request->work;
    wire_limits limits = api_json_limits(request);
    if (call->kind == WIRE_DOCUMENT_BATCH)
        limits = (wire_limits){sc_max((int64_t)limits.envelope, BATCH_ENVELOPE),
                               limits.depth + ITEM_DEPTH};
    wire_ops ops = {call->fields.call.op, sc_op_find, st_state_runtime(request->service->state)};
    uint64_t start_ns = st_now();
    call->fields.document = wire_document_parse_for(ops, call->json, call->kind, &limits,
                                                    call->fields.allocator, &request->fault);
    request->trace.decode_ns += st_now() - start_ns;
    return call->fields.document && call->parsed(request);
}

bool call_parse(http_request *request, wire_document_kind kind, request_step *parsed)
{
    api_call *call = request->work;
    const char *json_length = request_header(request, WIRE_HEADER_JSON_LENGTH);
    if (!wire_frame_split(body_bytes(request), json_length, &call->json, &call->binary,
                          &request->fault))
        return false;
    call->fields.binary = json_length ? &call->binary : NULL;
    call->kind = kind;
    call->parsed = parsed;
    return call->json.size <= SMALL_JSON
               ? parse(request)
               : request_offload(request, st_pool_for_bytes(call->json.size), parse);
}

/* For a request that leaves its call to run later, when a condition could no longer be answered. */
static bool check_no_condition(http_request *request, const char *rule)
{
    st_condition condition = api_condition(request);
    const char *header = condition.if_match ? "If-Match" : "If-None-Match";
    return (!condition.if_match && !condition.if_none_match) ||
           WIRE_FAIL(&request->fault, WIRE_INVALID, header, "%s was sent, but %s", header, rule);
}

/* Adds what the query and the headers say about phase two. */
static bool complete_launch(http_request *request)
{
    api_call *call = request->work;
    st_launch *launch = &call->fields.launch;
    if (launch->stream &&
        !check_no_condition(request, "a call on a stream cannot have a condition"))
        return false;
    launch->condition = api_condition(request);
    launch->may_block = request->alone;
    launch->read_stored |= call->has_format && call->format != WIRE_FORMAT_META && !launch->stream;
    request->trace.runs = true;
    return true;
}

bool call_run(http_request *request, request_step *answer)
{
    api_call *call = request->work;
    if (!complete_launch(request))
        return false;
    st_call_run(request->service->state, &request->caller, &call->fields.call, &call->fields.launch,
                &request->result);
    return request_await(request, answer);
}

bool call_execute(http_request *request, request_step *answer)
{
    api_call *call = request->work;
    if (!complete_launch(request))
        return false;
    st_executor_run(request->service->state, &request->caller, request->subject,
                    &call->fields.launch, &request->result);
    return request_await(request, answer);
}

static bool answer_plan(http_request *request)
{
    return api_answer_executor(request, 201, &request->result.executor);
}

bool call_plan(http_request *request)
{
    api_call *call = request->work;
    if (!check_no_condition(request, "a condition goes with execute, not with phase one"))
        return false;
    st_executor_create(request->service->state, &request->caller, &call->fields.call,
                       call->fields.repeatable, &request->result);
    return request_await(request, answer_plan);
}

void call_note_effect(http_request *request)
{
    const st_executor_info *executor = &request->result.executor;
    bool spent = executor->id.text[0] && !executor->repeatable;
    if (!executor->stores && !spent)
        request->effect = EFFECT_NONE;
}

bool api_call_summary(http_request *request)
{
    const st_tensor_info *tensor = &request->result.tensor;
    if (tensor->etag[0])
        reply_header(&request->reply, "ETag", tensor->etag);
    wire_text_add(&request->text, "{\"output\":");
    api_write_members(&request->text, tensor);
    wire_text_add(&request->text, "}}");
    request->reply.is_summary = st_info_is_summary(tensor);
    return request_answer(request, request->result.queued ? 202 : 200);
}

bool call_answer(http_request *request)
{
    const api_call *call = request->work;
    const st_tensor_info *tensor = &request->result.tensor;
    call_note_effect(request);
    wire_format format = call->has_format  ? call->format
                         : tensor->name[0] ? WIRE_FORMAT_META
                                           : WIRE_FORMAT_BASE64;
    if (request->result.queued || format == WIRE_FORMAT_META)
        return api_call_summary(request);

    if (tensor->etag[0])
        reply_header(&request->reply, "ETag", tensor->etag);
    wire_encoding encoding = download_encoding(request, format);
    encoding.before = "{\"output\":";
    encoding.after = "}";
    return download_answer(request, &encoding);
}
