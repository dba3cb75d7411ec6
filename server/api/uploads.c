/* PUT /v1/tensors/{name} and POST /v1/tensors. The body is decoded as it arrives. */
#include "proto/number/number.h"
#include "proto/tensor/upload.h"
#include "server/api/common.h"
#include "server/api/routes.h"

#include <string.h>

enum { UNNAMED_TTL = 3600 };

typedef struct upload {
    wire_upload *decoder;
    wire_text metadata;
    st_put put;
} upload;

static void release_upload(http_request *request)
{
    upload *state = request->work;
    wire_upload_destroy(state->decoder);
    wire_text_release(&state->metadata);
    st_buffer_release(request_memory(request), &state->put.buffer);
}

static bool resize_tensor(void *context, size_t size, void **memory, wire_fault *fault)
{
    http_request *request = context;
    upload *state = request->work;
    if (!st_buffer_resize(request_memory(request), &state->put.buffer, size, fault))
        return false;
    *memory = state->put.buffer.data;
    return true;
}

static bool zero_tensor(void *context, size_t size, void **memory, wire_fault *fault)
{
    http_request *request = context;
    upload *state = request->work;
    st_buffer_release(request_memory(request), &state->put.buffer);
    bool made = st_buffer_zeros(request_memory(request), &state->put.buffer, size, fault);
    *memory = state->put.buffer.data;
    return made;
}

static bool feed(http_request *request, const void *bytes, size_t size)
{
    upload *state = request->work;
    return wire_upload_feed(state->decoder, bytes, size, &request->fault);
}

static bool read_ttl(http_request *request, double *ttl)
{
    const char *text = request_parameter(request, "ttl");
    if (!text)
        return true;
    const char *at = text;
    const char *end = text + strlen(text);
    if (*at == 't' || wire_number_parse(&at, end, SC_FLOAT64, ttl) != WIRE_NUMBER_OK || at != end)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "ttl",
                         "ttl is \"%s\", but must be a number of seconds", wire_shown(text).text);
    return api_check_ttl(*ttl, &request->fault);
}

static bool keep_metadata(http_request *request, json_t *metadata)
{
    upload *state = request->work;
    wire_text *text = &state->metadata;
    if (state->put.metadata)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, "metadata",
                         "metadata is given both in the query and in the body");
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value)
    {
        wire_text_add(text, text->size ? "," : "{");
        wire_text_quote(text, key);
        wire_text_add(text, ":");
        wire_text_quote(text, json_string_value(value));
    }
    if (text->size)
        wire_text_add(text, "}");
    state->put.metadata = text->at;
    return !text->failed || st_memory_fail(request_memory(request), text->size, &request->fault);
}

static bool read_query_metadata(http_request *request)
{
    const char *text = request_parameter(request, "metadata");
    if (!text)
        return true;
    wire_limits limits = api_json_limits(request);
    wire_document *document =
        wire_document_parse((wire_span){text, strlen(text)}, WIRE_DOCUMENT_PLAIN, &limits,
                            &request->scratch.allocator, &request->fault);
    bool kept = document &&
                wire_metadata_check(document, wire_document_root(document), &request->fault) &&
                keep_metadata(request, wire_document_root(document));
    wire_document_destroy(document);
    return kept;
}

bool api_upload_prepare(http_request *request)
{
    upload *state = request_attach(request, sizeof *state, release_upload);
    if (!state)
        return false;
    state->metadata.allocator = &request->scratch.allocator;
    state->put = (st_put){.name = request->subject,
                          .ttl = request->subject ? 0 : UNNAMED_TTL,
                          .condition = api_condition(request)};
    if (!read_ttl(request, &state->put.ttl) || !read_query_metadata(request) ||
        !st_tensor_may_put(request->service->state, state->put.name, state->put.condition,
                           &request->fault))
        return false;

    wire_upload_options options = {
        .dtype = request_parameter(request, "dtype"),
        .shape = request_parameter(request, "shape"),
        .length = request->body.length,
        .limits = api_json_limits(request),
        .sink = {resize_tensor, request, zero_tensor},
        .allocator = &request->scratch.allocator,
    };
    state->decoder = wire_upload_create(&options, &request->fault);
    request->feed = feed;
    return state->decoder != NULL;
}

static bool answer(http_request *request)
{
    if (!request->subject) {
        char location[sizeof "/v1/tensors/" + WIRE_NAME_MAX];
        snprintf(location, sizeof location, "/v1/tensors/%s", request->result.tensor.name);
        reply_header(&request->reply, "Location", location);
    }
    return api_answer_tensor(request);
}

static bool store(http_request *request)
{
    upload *state = request->work;
    json_t *metadata;
    if (!wire_upload_finish(state->decoder, &state->put.layout, &metadata, &request->fault) ||
        (metadata && !keep_metadata(request, metadata)))
        return false;
    st_tensor_put(request->service->state, &state->put, &request->result);
    return request_await(request, answer);
}

bool api_upload(http_request *request)
{
    upload *state = request->work;
    if (wire_upload_is_quick(state->decoder))
        return store(request);
    /* A short body may stand for a large tensor, with "fill". */
    return request_offload(request, ST_POOL_CODEC, store);
}
