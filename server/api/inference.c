/* Calls by the Open Inference Protocol. */
#include "base/dtype.h"
#include "base/layout.h"
#include "server/api/call.h"
#include "server/api/common.h"
#include "server/api/download.h"
#include "server/api/inference_fields.h"
#include "server/api/routes.h"

#include <inttypes.h>

/* The reply to a call */

/* All that comes before the elements of "outputs". */
static void write_opening(wire_text *text, const http_request *request, const char *id)
{
    const st_tensor_info *tensor = &request->result.tensor;
    wire_text_add(text, "{\"model_name\":");
    wire_text_quote(text, request->trace.op ? request->trace.op->name : request->subject);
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
        head.failed ? request_answer_summary(request) : download_answer(request, &encoding);
    if (answered && encoding.format == WIRE_FORMAT_RAW && !request->reply.is_summary) {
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
    const st_tensor_info *tensor = &request->result.tensor;
    call_note_effect(request);
    if (tensor->etag[0])
        reply_header(&request->reply, "ETag", tensor->etag);
    if (!tensor->name[0] || call->fields.launch.read_stored)
        return answer_output(request);
    write_without_outputs(request, call->inference.id);
    return request_answer(request, 200);
}

/* A repeat's body has been read only if the key was in it. */
bool api_model_summary(http_request *request)
{
    enum { LONGEST_ID = 512 };
    const api_call *call = request->work;
    const st_tensor_info *tensor = &request->result.tensor;
    const char *id = call ? call->inference.id : NULL;
    if (tensor->etag[0])
        reply_header(&request->reply, "ETag", tensor->etag);
    write_without_outputs(request, id && strlen(id) <= LONGEST_ID ? id : NULL);
    request->reply.is_summary = true;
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

    bool writes = fields->call.out.name || fields->call.inplace || fields->launch.workspace.name ||
                  fields->call.op->inputs[0].flags & SC_PORT_WRITTEN;
    if (writes && !request->idempotency.has_key)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "idempotency_key",
                         "this call writes a stored tensor, so it needs an idempotency_key "
                         "parameter or an Idempotency-Key header: clients of this protocol send "
                         "a call again when a connection breaks");
    return run(request);
}

bool api_model_prepare(http_request *request)
{
    const sc_op *op = api_find_model(request);
    return op && call_attach(request, op);
}

bool api_model_infer(http_request *request)
{
    return call_parse(request, WIRE_DOCUMENT_INFERENCE, translate);
}
