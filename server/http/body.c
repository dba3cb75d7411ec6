#include "server/http/body.h"

#include "base/alloc.h"
#include "proto/tensor/operand.h"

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

/* Only the inference protocol takes a compressed body. Its JSON may be followed by raw bytes. */
static bool check_envelope(void *context, wire_span start, wire_fault *fault)
{
    http_request *request = context;
    const server_options *options = request->service->options;
    wire_limits limits = {options->max_envelope, (unsigned)options->max_nesting};
    wire_span json, binary;
    wire_fault found = {0};
    wire_frame_split(start, request_header(request, WIRE_HEADER_JSON_LENGTH), &json, &binary,
                     &found);
    wire_document_destroy(wire_document_parse(json, WIRE_DOCUMENT_INFERENCE, &limits,
                                              st_memory_allocator(request_memory(request)),
                                              &found));
    /* Any other fault may only mean that the rest is yet to come. */
    if (found.cause == WIRE_TOO_LARGE)
        *fault = found;
    return found.cause != WIRE_TOO_LARGE;
}

bool body_inflate(http_request *request)
{
    request_body *body = &request->body;
    inflate_limits limits = {body->limit, check_envelope, request};
    st_buffer plain = {0};
    bool inflated = coding_inflate(body->coding, body_bytes(request), limits,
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
