/* The Open Inference Protocol, in which each operator is a model with the one version "1". */
#include "base/dtype.h"
#include "base/layout.h"
#include "server/api/call.h"
#include "server/api/common.h"
#include "server/api/download.h"
#include "server/api/inference_fields.h"
#include "server/api/routes.h"
#include "server/http/admission.h"

#include <inttypes.h>

enum { VERSION_SEGMENT = 4 }; /* in /v2/models/{op}/versions/{version} */

static const sc_op *find_model(http_request *request)
{
    const sc_op *op = api_find_op(request);
    const http_target *target = &request->target;
    if (!op || target->segment_count <= VERSION_SEGMENT)
        return op;
    const char *version = target->segments[VERSION_SEGMENT];
    if (strcmp(version, "1") == 0)
        return op;
    wire_fault_set(&request->fault, WIRE_NOT_FOUND, NULL, "%s has no version \"%s\", only \"1\"",
                   op->name, wire_shown(version).text);
    return NULL;
}

/* Health and metadata */

bool api_inference_about(http_request *request)
{
    wire_text_printf(&request->text,
                     "{\"name\":\"scatterd\",\"version\":\"%s\","
                     "\"extensions\":[\"binary_tensor_data\",\"parameters\"]}",
                     sc_version());
    return request_answer(request, 200);
}

bool api_inference_live(http_request *request)
{
    wire_text_add(&request->text, "{\"live\":true}");
    return request_answer(request, 200);
}

bool api_inference_ready(http_request *request)
{
    wire_text_add(&request->text, "{\"ready\":true}");
    return admission_check_ready(request) && request_answer(request, 200);
}

bool api_model_ready(http_request *request)
{
    const sc_op *op = find_model(request);
    if (!op)
        return false;
    wire_text_printf(&request->text, "{\"name\":\"%s\",\"ready\":true}", op->name);
    return request_answer(request, 200);
}

/* The protocol has room for one datatype and one rank, so the rest go into a parameter. */
static void write_port(wire_text *text, const char *name, uint32_t dtypes)
{
    sc_dtype usual = dtypes & SC_DTYPE_BIT(SC_FLOAT32) ? SC_FLOAT32
                     : dtypes & SC_DTYPE_BIT(SC_INT64) ? SC_INT64
                                                       : (sc_dtype)__builtin_ctz(dtypes);
    wire_text_printf(text,
                     "{\"name\":\"%s\",\"datatype\":\"%s\",\"shape\":[-1],"
                     "\"parameters\":{\"datatypes\":\"",
                     name, sc_dtypes[usual].inference);
    for (uint32_t rest = dtypes; rest; rest &= rest - 1)
        wire_text_printf(text, "%s%s", rest == dtypes ? "" : ",",
                         sc_dtypes[__builtin_ctz(rest)].inference);
    wire_text_add(text, "\"}}");
}

bool api_model_get(http_request *request)
{
    const sc_op *op = find_model(request);
    if (!op)
        return false;
    wire_text *text = &request->text;
    wire_text_printf(text,
                     "{\"name\":\"%s\",\"versions\":[\"1\"],\"platform\":\"scatterd\",\"inputs\":[",
                     op->name);
    for (size_t i = 0; i < op->input_count; i++) {
        wire_text_add(text, i ? "," : "");
        write_port(text, op->inputs[i].name, op->inputs[i].dtypes);
    }
    for (size_t i = 0; i < op->attr_count; i++) {
        if (op->attrs[i].kind == SC_VALUE_INTS) {
            wire_text_add(text, ",");
            write_port(text, op->attrs[i].name, SC_INDEX_DTYPES);
        }
    }
    wire_text_add(text, "],\"outputs\":[");
    write_port(text, "out", op->output.dtypes);
    wire_text_add(text, "]}");
    return request_answer(request, 200);
}

/* The reply to a call */

/* All that comes before the elements of "outputs". */
static void write_opening(wire_text *text, const http_request *request, const char *id)
{
    const api_call *call = request->work;
    const st_tensor_info *tensor = &request->result.tensor;
    wire_text_add(text, "{\"model_name\":");
    wire_text_quote(text, call->fields.call.op->name);
    wire_text_add(text, ",\"model_version\":\"1\",");
    if (id) {
        wire_text_add(text, "\"id\":");
        wire_text_quote(text, id);
        wire_text_add(text, ",");
    }
    if (tensor->name[0])
        wire_text_printf(text, "\"parameters\":{\"out\":\"%s\"},", tensor->name);
    wire_text_add(text, "\"outputs\":[");
}

static void write_without_outputs(http_request *request, const char *id)
{
    write_opening(&request->text, request, id);
    wire_text_add(&request->text, "]}");
}

/* Writes the JSON that goes before the data into `head`, which the encoding borrows. */
static wire_encoding frame_output(const http_request *request, wire_text *head)
{
    const inference_options *options = &((const api_call *)request->work)->inference;
    const sc_layout *layout = &request->result.tensor.layout;
    write_opening(head, request, options->id);
    wire_text_add(head, "{\"name\":\"out\",\"datatype\":");
    wire_text_quote(head, sc_dtypes[layout->dtype].inference);
    wire_text_add(head, ",\"shape\":");
    wire_text_integers(head, layout->shape, (size_t)layout->rank);

    /* Some releases of tritonclient lose the dtype of a binary output that has no bytes. */
    bool binary = options->binary_output && sc_layout_bytes(layout) > 0;
    if (binary)
        wire_text_printf(head, ",\"parameters\":{\"binary_data_size\":%" PRId64 "}}]}",
                         sc_layout_bytes(layout));
    else
        wire_text_add(head, ",\"data\":");
    return (wire_encoding){.format = binary ? WIRE_FORMAT_RAW : WIRE_FORMAT_VALUES,
                           .layout = *layout,
                           .before = head->at,
                           .after = "}]}",
                           .data_only = true};
}

static bool answer_output(http_request *request)
{
    wire_text head = {.allocator = &request->scratch.allocator};
    wire_encoding encoding = frame_output(request, &head);
    bool answered =
        head.failed ? request_answer_summary(request, 200) : download_answer(request, &encoding);
    if (answered && encoding.format == WIRE_FORMAT_RAW &&
        request->reply.body.at != request->summary) {
        char length[24];
        snprintf(length, sizeof length, "%zu", head.size);
        reply_header(&request->reply, WIRE_HEADER_JSON_LENGTH, length);
    }
    wire_text_release(&head);
    return answered;
}

/* Always 200, also on a stream, since clients take any other status for a failure. */
static bool answer(http_request *request)
{
    const api_call *call = request->work;
    const char *id = call->inference.id;
    const st_tensor_info *tensor = &request->result.tensor;
    call_note_effect(request);
    if (!tensor->name[0])
        return answer_output(request);

    if (tensor->etag[0])
        reply_header(&request->reply, "ETag", tensor->etag);
    write_without_outputs(request, id);
    request_keep_summary(request);
    if (!request->reply.summary.at) { /* the id is too long to be remembered */
        write_without_outputs(request, NULL);
        request_keep_summary(request);
    }
    if (call->fields.launch.read_stored)
        return answer_output(request);
    write_without_outputs(request, id);
    return request_answer(request, 200);
}

/* The call */

static bool run(http_request *request)
{
    return call_run(request, answer);
}

static bool translate(http_request *request)
{
    api_call *call = request->work;
    call_fields *fields = &call->fields;
    if (!inference_read(fields, &call->inference, &request->fault))
        return false;
    fields->launch.read_stored = call->inference.wants_output && !fields->launch.stream;
    if (call->inference.key)
        return request_idempotent(request, call->inference.key, run);

    bool writes = fields->call.out.name || fields->call.inplace || fields->launch.workspace.name;
    if (writes && !request->idempotency.has_key)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "idempotency_key",
                         "this call writes a stored tensor, so it needs an idempotency_key "
                         "parameter or an Idempotency-Key header: clients of this protocol send "
                         "a call again when a connection breaks");
    return run(request);
}

bool api_model_prepare(http_request *request)
{
    const sc_op *op = find_model(request);
    return op && call_attach(request, op);
}

bool api_model_infer(http_request *request)
{
    return call_parse(request, WIRE_DOCUMENT_INFERENCE, translate);
}
