/* The routes about the daemon itself. */
#include "proto/openapi.h"
#include "server/api/common.h"
#include "server/api/role.h"
#include "server/api/routes.h"
#include "server/http/admission.h"

#include <inttypes.h>

bool api_health(http_request *request)
{
    wire_text_add(&request->text, "{\"status\":\"ok\"}");
    return request_answer(request, 200);
}

bool api_ready(http_request *request)
{
    return admission_check_ready(request) && api_health(request);
}

bool api_openapi(http_request *request)
{
    request->reply.status = 200;
    request->reply.media_type = MEDIA_JSON;
    request->reply.body = wire_openapi;
    return true;
}

static void write_limits(wire_text *text, const server_options *options)
{
    option_limit limit;
    for (size_t i = 0; options_limit_at(options, i, &limit); i++) {
        wire_text_printf(text, "%s\"%s\":", i ? "," : "{", limit.name);
        if (limit.milliseconds)
            wire_text_printf(text, "%.15g", (double)limit.value / 1000);
        else
            wire_text_printf(text, "%" PRIu64, limit.value);
    }
    wire_text_add(text, "}");
}

static void write_token(wire_text *text, const st_rights *rights)
{
    wire_text_add(text, ",\"token\":{\"name\":");
    wire_text_quote(text, rights->name);
    wire_text_printf(text, ",\"access\":\"%s\",\"prefix\":\"%s\",\"whole_word\":%s}",
                     rights->read_only ? "read" : "write", rights->prefix,
                     rights->whole_word ? "true" : "false");
}

bool api_about(http_request *request)
{
    const http_service *service = request->service;
    const sc_runtime *runtime = st_state_runtime(service->state);
    st_stats stats = st_state_stats(service->state);
    wire_text *text = &request->text;
    wire_text_printf(text, "{\"version\":\"%s\",\"instance\":\"%s\",", sc_version(),
                     st_state_instance(service->state));
    role_write_members(text, service);
    wire_text_printf(text, ",\"durability\":\"%s\",",
                     service->snapshots ? service->options->durability : "none");
    wire_text_printf(text, "\"workers\":%u,\"io_threads\":%" PRIu64 ",\"isa\":\"%s\",",
                     sc_runtime_workers(runtime), service->options->io_threads,
                     sc_runtime_isa(runtime));
    wire_text_printf(
        text, "\"memory\":{\"used\":%" PRIu64 ",\"tensors\":%" PRIu64 ",\"limit\":%" PRIu64 "},",
        stats.memory.used, stats.tensor_bytes, stats.memory.limit);
    wire_text_printf(text,
                     "\"tensors\":%" PRIu64 ",\"executors\":%" PRIu64 ",\"streams\":%" PRIu64
                     ",\"queued\":%" PRIu64 ",\"limits\":",
                     stats.tensors, stats.executors, stats.streams, stats.queued);
    write_limits(text, service->options);
    if (service->access.needs_token)
        write_token(text, &request->caller.rights);
    wire_text_add(text, "}");
    return request_answer(request, 200);
}

static bool answer_snapshot(http_request *request)
{
    const st_snapshot_info *info = request->work;
    wire_text_printf(&request->text,
                     "{\"tensors\":%" PRIu64 ",\"written\":%" PRIu64 ",\"bytes_written\":%" PRIu64
                     ",\"seconds\":%.6f}",
                     info->tensors, info->written, info->bytes_written, info->seconds);
    return request_answer(request, 200);
}

bool api_snapshot(http_request *request)
{
    st_snapshots *snapshots = request->service->snapshots;
    if (!snapshots)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, NULL,
                         "there is nowhere to write a snapshot: scatterd runs without --data-dir");
    if (!api_check_no_fields(request) || !request_attach(request, sizeof(st_snapshot_info), NULL))
        return false;
    st_state_save(request->service->state, &request->caller, snapshots, request->work,
                  &request->result);
    return request_await(request, answer_snapshot);
}
