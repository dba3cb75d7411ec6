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

bool api_import_answer(http_request *request)
{
    wire_text_printf(&request->text, "{\"tensors\":%" PRId64 "}",
                     request->result.tensor.layout.shape[0]);
    request->reply.is_summary = true;
    return request_answer(request, 200);
}

static bool run(http_request *request)
{
    st_import_run(import_of(request), &request->result);
    return request_await(request, api_import_answer);
}

bool api_import(http_request *request)
{
    return request_offload(request, ST_POOL_CODEC, run);
}
