#include "server/http/request.h"

const char *request_header(const http_request *request, const char *name)
{
    return headers_find(&request->headers, name);
}

const char *request_parameter(const http_request *request, const char *name)
{
    return target_parameter(&request->target, name);
}

st_memory *request_memory(const http_request *request)
{
    return st_state_memory(request->service->state);
}

void *request_attach(http_request *request, size_t size, void (*release)(http_request *request))
{
    request->work = st_memory_zeroed_from(request_memory(request), &request->scratch.allocator,
                                          size, &request->fault);
    request->release_work = request->work ? release : NULL;
    return request->work;
}

bool request_answer(http_request *request, unsigned status)
{
    if (request->text.failed)
        return request_answer_summary(request);
    request->reply.status = status;
    request->reply.body = (wire_span){request->text.at, request->text.size};
    request->reply.media_type = request->text.size > 0 ? MEDIA_JSON : NULL;
    return true;
}

bool request_answer_summary(http_request *request)
{
    http_reply *reply = &request->reply;
    if (!request->route->summarize || request->effect == EFFECT_NONE)
        return WIRE_FAIL(&request->fault, WIRE_NO_SPACE, NULL,
                         "there is no memory for the reply; see --max-memory");
    /* A summary is sure to fit the arena, once that is empty. */
    reply_drop_body(reply);
    reply->headers_size = 0;
    wire_text_release(&request->text);
    st_arena_init(&request->output, request->output_block, ARENA_SIZE, request->output.overflow);
    st_result_trim(&request->result);
    return request->route->summarize(request);
}
