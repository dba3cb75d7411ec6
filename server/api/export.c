/* GET /v1/export. The request owns the export until the reply takes it over. */
#include "server/commands/export.h"
#include "server/api/common.h"
#include "server/api/routes.h"

static void release_work(http_request *request)
{
    st_export_close(*(st_export **)request->work);
}

static int64_t pull(void *context, void *out, size_t capacity)
{
    return st_export_read(context, out, capacity);
}

static void close_source(void *context)
{
    st_export_close(context);
}

static bool answer(http_request *request)
{
    st_export **file = request->work;
    http_reply *reply = &request->reply;
    reply->status = 200;
    reply->media_type = wire_format_media_type(WIRE_FORMAT_RAW);
    reply->source = (reply_source){pull, close_source, *file, .size = st_export_size(*file)};
    *file = NULL;
    return true;
}

bool api_export(http_request *request)
{
    st_export **file = request_attach(request, sizeof(st_export *), release_work);
    if (!file)
        return false;
    const char *prefix = request_parameter(request, "prefix");
    *file = st_export_open(request->service->state, &request->caller, prefix ? prefix : "",
                           &request->result);
    return request_await(request, answer);
}
