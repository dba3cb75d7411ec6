#include "server/http/request.h"

#include "base/alloc.h"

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
    request->work = sc_allocate_zeroed(&request->scratch.allocator, size);
    if (request->work)
        request->release_work = release;
    else
        st_memory_fail(request_memory(request), size, &request->fault);
    return request->work;
}

bool request_answer(http_request *request, unsigned status)
{
    if (request->text.failed)
        return request_answer_summary(request, status);
    request->reply.status = status;
    request->reply.body = (wire_span){request->text.at, request->text.size};
    request->reply.media_type = request->text.size > 0 ? MEDIA_JSON : NULL;
    return true;
}

bool request_answer_summary(http_request *request, unsigned status)
{
    if (!request->reply.summary.at || request->effect == EFFECT_NONE)
        return WIRE_FAIL(&request->fault, WIRE_NO_SPACE, NULL,
                         "there is no memory for the reply; see --max-memory");
    reply_drop_body(&request->reply);
    request->reply.status = status;
    request->reply.body = request->reply.summary;
    request->reply.media_type = MEDIA_JSON;
    return true;
}

void request_keep_summary(http_request *request)
{
    wire_text *text = &request->text;
    if (!text->failed && text->size <= sizeof request->summary)
        request->reply.summary =
            (wire_span){memcpy(request->summary, text->at, text->size), text->size};
    wire_text_release(text);
}
