#include "server/http/body.h"

#include "base/alloc.h"

#include <inttypes.h>

enum { SMALL_BODY = 8 << 10, LEAST_GROWTH = 64 << 10 };

bool body_check_size(http_request *request, uint64_t size)
{
    return size <= request->body.limit ||
           WIRE_FAIL(&request->fault, WIRE_TOO_LARGE, NULL,
                     "the body has %s%" PRIu64 " bytes, but the limit is %" PRIu64 " (%s)",
                     request->body.length == WIRE_UNKNOWN_SIZE ? "at least " : "", size,
                     request->body.limit,
                     request->body.limit == request->service->options->max_body ? "--max-body"
                                                                                : "--max-envelope");
}

static bool resize(http_request *request, uint64_t capacity)
{
    request_body *body = &request->body;
    char *small = body->buffer.data ? NULL : body->bytes;
    if (!st_buffer_resize(request_memory(request), &body->buffer, capacity, &request->fault))
        return false;
    if (small) {
        memcpy(body->buffer.data, small, body->size);
        sc_release(&request->scratch.allocator, small);
    }
    body->bytes = body->buffer.data;
    body->capacity = body->buffer.size;
    return true;
}

bool body_reserve(http_request *request)
{
    request_body *body = &request->body;
    uint64_t size = body->length == WIRE_UNKNOWN_SIZE ? SMALL_BODY : body->length;
    if (size == 0)
        return true;
    if (size > SMALL_BODY)
        return resize(request, size);
    body->bytes = sc_allocate(&request->scratch.allocator, size);
    body->capacity = body->bytes ? size : 0;
    return body->bytes || st_memory_fail(request_memory(request), size, &request->fault);
}

bool body_collect(http_request *request, const void *bytes, size_t size)
{
    request_body *body = &request->body;
    size_t needed = body->size + size;
    if (needed > body->capacity && !resize(request, needed + needed / 8 + LEAST_GROWTH))
        return false;
    if (size > 0)
        memcpy(body->bytes + body->size, bytes, size);
    body->size = needed;
    return true;
}

bool body_inflate(http_request *request)
{
    request_body *body = &request->body;
    st_buffer plain = {0};
    bool inflated = coding_inflate(body->coding, body_bytes(request), body->limit,
                                   request_memory(request), &plain, &request->fault);
    body_release(request);
    body->buffer = plain;
    body->bytes = plain.data;
    body->size = body->capacity = plain.size;
    return inflated;
}

wire_span body_bytes(const http_request *request)
{
    return (wire_span){request->body.bytes ? request->body.bytes : "", request->body.size};
}

bool body_is_blank(const http_request *request)
{
    wire_span body = body_bytes(request);
    return wire_skip_space(body.at, body.at + body.size) == body.at + body.size;
}

void body_release(http_request *request)
{
    request_body *body = &request->body;
    if (body->buffer.data)
        st_buffer_release(request_memory(request), &body->buffer);
    else
        sc_release(&request->scratch.allocator, body->bytes);
    body->bytes = NULL;
    body->size = 0;
    body->capacity = 0;
}
