/* Snapshots on demand. */
#include "server/api/common.h"
#include "server/api/routes.h"

#include <inttypes.h>

static bool answer(http_request *request)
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
    st_snapshots_save(snapshots, request->work, &request->result);
    return request_await(request, answer);
}
