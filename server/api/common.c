#include "server/api/common.h"

#include "proto/number/number.h"
#include "server/common/quantity.h"
#include "server/http/body.h"

#include <inttypes.h>
#include <string.h>

#define LONGEST_TTL 1e9

st_condition api_condition(const http_request *request)
{
    return (st_condition){request_header(request, "If-Match"),
                          request_header(request, "If-None-Match")};
}

wire_limits api_json_limits(const http_request *request)
{
    const server_options *options = request->service->options;
    return (wire_limits){options->max_envelope, (unsigned)options->max_nesting};
}

bool api_read_format(http_request *request, wire_format *format)
{
    const char *text = request_parameter(request, "format");
    return !text || wire_format_parse(text, format, &request->fault);
}

bool api_read_count(http_request *request, const char *name, uint64_t *count)
{
    const char *text = request_parameter(request, name);
    return !text || quantity_parse_count(text, count) ||
           WIRE_FAIL(&request->fault, WIRE_INVALID, name,
                     "%s is \"%s\", but must be a whole number from 0 to 2^63 - 1", name,
                     wire_shown(text).text);
}

bool api_check_ttl(double seconds, wire_fault *fault)
{
    return (seconds > 0 && seconds <= LONGEST_TTL) ||
           WIRE_FAIL(fault, WIRE_INVALID, "ttl",
                     "ttl is %g, but must be above 0 and at most %.0f seconds", seconds,
                     LONGEST_TTL);
}

bool api_read_ttl(const wire_document *document, const json_t *object, double *ttl,
                  wire_fault *fault)
{
    const json_t *value = wire_member(object, "ttl");
    return !value ||
           (wire_read_real(document, value, "ttl", ttl, fault) && api_check_ttl(*ttl, fault));
}

bool api_read_query_ttl(http_request *request, double *ttl)
{
    const char *text = request_parameter(request, "ttl");
    if (!text)
        return true;
    if (wire_number_parse_all(wire_span_of(text), SC_FLOAT64, ttl) != WIRE_NUMBER_OK)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "ttl",
                         "ttl is \"%s\", but must be a number of seconds", wire_shown(text).text);
    return api_check_ttl(*ttl, &request->fault);
}

bool api_check_leads(http_request *request, const char *verb)
{
    if (request->caller.asks_follower)
        return WIRE_FAIL(&request->fault, WIRE_CONFLICT, NULL,
                         "this daemon is a follower, and only a leader can %s", verb);
    return request->service->redo ||
           WIRE_FAIL(&request->fault, WIRE_CONFLICT, NULL,
                     "this daemon has no log, so it cannot %s: it needs --data-dir, with "
                     "--durability sync or lazy",
                     verb);
}

bool api_check_ignored_fields(http_request *request, const char *const *names, size_t count)
{
    if (body_is_blank(request))
        return true;
    wire_limits limits = {.envelope = 1024, .depth = api_json_limits(request).depth};
    wire_document *document = wire_document_parse(body_bytes(request), WIRE_DOCUMENT_PLAIN, &limits,
                                                  &request->scratch.allocator, &request->fault);
    bool known =
        document && wire_check_members(wire_document_root(document), names, count, &request->fault);
    wire_document_destroy(document);
    return known;
}

void api_write_members(wire_text *text, const st_tensor_info *tensor)
{
    wire_write_members(text,
                       &(wire_encoding){WIRE_FORMAT_META, tensor->layout,
                                        tensor->name[0] ? tensor->name : NULL,
                                        .metadata = tensor->metadata, .traits = tensor->traits});
}

bool api_answer_executor(http_request *request, unsigned status, const st_executor_info *executor)
{
    const sc_plan_info *plan = &executor->plan;
    wire_text *text = &request->text;
    wire_text_printf(text, "{\"executor\":\"%s\",\"op\":", executor->id.text);
    wire_text_quote(text, executor->op->name);
    wire_text_printf(text, ",\"repeatable\":%s,\"workspace_size\":%" PRIu64 ",\"output\":{",
                     executor->repeatable ? "true" : "false", plan->workspace_size);
    wire_text_printf(text, "\"dtype\":\"%s\",\"shape\":", sc_dtype_name(plan->output.dtype));
    wire_text_integers(text, plan->output.shape, (size_t)plan->output.rank);
    wire_text_add(text, "},\"tiling\":{\"mode\":");
    wire_text_quote(text, plan->mode);
    wire_text_printf(text, ",\"cores\":%u,\"work\":%" PRIu64 "}}", plan->cores, plan->work);
    return request_answer(request, status);
}

bool api_answer_tensor_with(http_request *request, unsigned status)
{
    const st_result *result = &request->result;
    api_write_members(&request->text, &result->tensor);
    wire_text_add(&request->text, "}");
    request->reply.is_summary = st_info_is_summary(&result->tensor);
    reply_header(&request->reply, "ETag", result->tensor.etag);
    return request_answer(request, status);
}

bool api_answer_tensor(http_request *request)
{
    return api_answer_tensor_with(request, 200);
}

bool api_answer_nothing(http_request *request)
{
    request->reply.is_summary = request->route->summarize != NULL;
    return request_answer(request, 204);
}
