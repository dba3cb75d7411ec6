/* Streams. Calls join one through their "stream" field. */
#include "server/commands/streams.h"
#include "server/api/common.h"
#include "server/api/routes.h"

#include <inttypes.h>

static bool answer_id(http_request *request, unsigned status, const char *id)
{
    wire_text_printf(&request->text, "{\"stream\":\"%s\"}", id);
    return request_answer(request, status);
}

bool api_stream_create(http_request *request)
{
    st_id id;
    return api_check_no_fields(request) &&
           st_stream_create(request->service->state, &request->caller, &id, &request->fault) &&
           answer_id(request, 201, id.text);
}

bool api_stream_get(http_request *request)
{
    st_stream_info info;
    if (!st_stream_describe(request->service->state, &request->caller, request->subject, &info,
                            &request->fault))
        return false;
    wire_text_printf(&request->text, "{\"stream\":\"%s\",\"queued\":%" PRIu64 ",\"failed\":%s}",
                     request->subject, info.queued, info.failed ? "true" : "false");
    return request_answer(request, 200);
}

static bool answer_synchronized(http_request *request)
{
    return answer_id(request, 200, request->subject);
}

bool api_stream_synchronize(http_request *request)
{
    st_state *state = request->service->state;
    st_stream_info info;
    if (!api_check_no_fields(request) ||
        !st_stream_describe(state, &request->caller, request->subject, &info, &request->fault))
        return false;
    /* A failure is reported once, so a repeat must get it from its key. */
    request->effect = EFFECT_ALWAYS;
    st_stream_synchronize(state, &request->caller, request->subject, &request->result);
    return request_await(request, answer_synchronized);
}

bool api_stream_delete(http_request *request)
{
    st_stream_delete(request->service->state, &request->caller, request->subject, &request->result);
    return request_await(request, api_answer_nothing);
}
