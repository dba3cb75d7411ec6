/* POST /v1/import. The body is decoded as it arrives. */
#include "server/commands/import.h"
#include "server/api/common.h"
#include "server/api/routes.h"

#include <inttypes.h>

static st_import *import_of(const http_request *request)
{
    return *(st_import **)request->work;
}

static void release_work(http_request *request)
{
    st_import_destroy(import_of(request));
}

static bool feed(http_request *request, const void *bytes, size_t size)
{
    return st_import_feed(import_of(request), (wire_span){bytes, size}, &request->fault);
}

bool api_import_prepare(http_request *request)
{
    st_import **import = request_attach(request, sizeof(st_import *), release_work);
    const char *prefix = request_parameter(request, "prefix");
    st_import_options options = {prefix ? prefix : "", .size = request->body.length};
    if (!import || !api_read_query_ttl(request, &options.ttl))
        return false;
    request->feed = feed;
    *import = st_import_create(request->service->state, &request->caller, options, &request->fault);
    return *import != NULL;
}

static void begin_answer(http_request *request)
{
    wire_text_printf(&request->text, "{\"tensors\":%" PRId64,
                     request->result.tensor.layout.shape[0]);
}

bool api_import_answer(http_request *request)
{
    begin_answer(request);
    wire_text_add(&request->text, "}");
    request->reply.is_summary = true;
    return request_answer(request, 200);
}

static bool answer(http_request *request)
{
    const wire_safetensors *file = st_import_header(import_of(request));
    wire_text *text = &request->text;
    size_t left_out = 0;
    for (const wire_safetensor *at = file->tensors; at < file->tensors + file->count; at++) {
        if (!at->unfit)
            continue;
        if (left_out == 0)
            begin_answer(request);
        wire_text_add(text, left_out++ == 0 ? ",\"left_out\":{" : ",");
        wire_text_quote(text, at->name);
        wire_text_add(text, ":");
        wire_text_quote(text, at->unfit);
    }
    if (left_out == 0)
        return api_import_answer(request);
    wire_text_add(text, "}}");
    return request_answer(request, 200);
}

static bool run(http_request *request)
{
    st_import_run(import_of(request), &request->result);
    return request_await(request, answer);
}

bool api_import(http_request *request)
{
    return request_offload(request, ST_POOL_CODEC, run);
}
