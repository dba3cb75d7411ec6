#include "server/api/routes.h"

#include "server/api/common.h"

#define UPLOAD_PARAMETERS "dtype", "shape", "ttl", "metadata"
#define ROLE_FLAGS (ROUTE_NO_ETAG | ROUTE_OWN | ROUTE_UNBLOCKS)
#define FEED_FLAGS (ROLE_FLAGS | ROUTE_DRAINS)
#define INFER_FLAGS (ROUTE_BULK | ROUTE_BODY_KEY | ROUTE_CODED)

/* clang-format off */
const http_route api_routes[] = {
    {"GET",    "/",                           .handle = api_status_page, ROUTE_PROBE},
    {"GET",    "/healthz",                    .handle = api_health, ROUTE_PROBE},
    {"GET",    "/readyz",                     .handle = api_ready, ROUTE_PROBE},
    {"GET",    "/v1",                         .handle = api_about, ROUTE_OWN},
    {"POST",   "/v1/snapshot",                .handle = api_snapshot, ROUTE_NO_ETAG | ROUTE_OWN},
    {"GET",    "/v1/export",                  .handle = api_export, ROUTE_NO_ETAG, {"prefix"}},
    {"POST",   "/v1/import",                  .handle = api_import, ROUTE_BULK | ROUTE_NO_ETAG,
                                              {"prefix", "ttl"}, .prepare = api_import_prepare,
                                              .summarize = api_import_answer},

    {"PUT",    "/v1/standby",                 .handle = api_standby, ROLE_FLAGS},
    {"POST",   "/v1/promote",                 .handle = api_promote, ROLE_FLAGS | ROUTE_PROMOTES},
    {"POST",   "/v1/log",                     .handle = api_log, FEED_FLAGS,
                                              {"follower", "history", "position", "phase", "name",
                                               "records"}},
    {"GET",    "/v1/log/files/{name}",        .handle = api_log_file, FEED_FLAGS},

    {"POST",   "/v1/ops/{op}",                .handle = api_op_run, ROUTE_BULK, {"format"},
                                              .prepare = api_op_prepare,
                                              .summarize = api_call_summary},
    {"POST",   "/v1/ops/{op}/workspace-size", .handle = api_op_plan, ROUTE_BULK,
                                              .prepare = api_op_prepare},
    {"POST",   "/v1/batch",                   .handle = api_batch_run, ROUTE_BULK | ROUTE_NO_ETAG,
                                              {"format"}, .prepare = api_batch_prepare,
                                              .summarize = api_batch_summary},
    {"GET",    "/v1/ops",                     .handle = api_op_list, ROUTE_OWN},
    {"GET",    "/v1/ops/{op}",                .handle = api_op_get, ROUTE_OWN},

    {"POST",   "/v1/executors/{id}/execute",  .handle = api_executor_run, 0, {"format"},
                                              .summarize = api_call_summary},
    {"GET",    "/v1/executors/{id}",          .handle = api_executor_get},
    {"DELETE", "/v1/executors/{id}",          .handle = api_executor_delete, ROUTE_NO_ETAG},

    {"GET",    "/v1/tensors/{name}",          .handle = api_tensor_get, 0, {"format", "rows"}},
    {"PUT",    "/v1/tensors/{name}",          .handle = api_upload, ROUTE_BULK, {UPLOAD_PARAMETERS},
                                              .prepare = api_upload_prepare,
                                              .summarize = api_upload_answer},
    {"PATCH",  "/v1/tensors/{name}",          .handle = api_patch, ROUTE_BULK,
                                              {"offset", "row", "dtype", "shape"},
                                              .prepare = api_patch_prepare,
                                              .summarize = api_answer_tensor},
    {"DELETE", "/v1/tensors/{name}",          .handle = api_tensor_delete,
                                              .summarize = api_answer_nothing},
    {"POST",   "/v1/tensors/{name}/resize",   .handle = api_tensor_resize,
                                              .summarize = api_answer_tensor},
    {"POST",   "/v1/tensors/{name}/rename",   .handle = api_tensor_rename,
                                              .summarize = api_answer_tensor},
    {"GET",    "/v1/tensors",                 .handle = api_tensor_list, 0,
                                              {"prefix", "after", "limit"}},
    {"POST",   "/v1/tensors",                 .handle = api_upload, ROUTE_BULK, {UPLOAD_PARAMETERS},
                                              .prepare = api_upload_prepare,
                                              .summarize = api_upload_answer},

    {"POST",   "/v1/streams",                 .handle = api_stream_create, ROUTE_NO_ETAG},
    {"GET",    "/v1/streams/{id}",            .handle = api_stream_get},
    {"DELETE", "/v1/streams/{id}",            .handle = api_stream_delete, ROUTE_NO_ETAG},
    {"POST",   "/v1/streams/{id}/synchronize", .handle = api_stream_synchronize,
                                              ROUTE_DRAINS | ROUTE_NO_ETAG},

    {"GET",    "/metrics",                    .handle = api_metrics, ROUTE_DRAINS | ROUTE_OWN},
    {"GET",    "/v1/openapi.json",            .handle = api_openapi, ROUTE_OWN},

    {"GET",    "/v2",                         .handle = api_inference_about, ROUTE_OWN},
    {"GET",    "/v2/health/live",             .handle = api_inference_live, ROUTE_PROBE},
    {"GET",    "/v2/health/ready",            .handle = api_inference_ready, ROUTE_PROBE},
    {"POST",   "/v2/repository/index",        .handle = api_model_index},
    {"GET",    "/v2/models/stats",            .handle = api_model_stats},
    {"GET",    "/v2/models/{op}",             .handle = api_model_get},
    {"GET",    "/v2/models/{op}/ready",       .handle = api_model_ready},
    {"GET",    "/v2/models/{op}/config",      .handle = api_model_config},
    {"GET",    "/v2/models/{op}/stats",       .handle = api_model_stats},
    {"POST",   "/v2/models/{op}/infer",       .handle = api_model_infer, INFER_FLAGS,
                                              .prepare = api_model_prepare,
                                              .summarize = api_model_summary},
    {"GET",    "/v2/models/{op}/versions/{version}",       .handle = api_model_get},
    {"GET",    "/v2/models/{op}/versions/{version}/ready", .handle = api_model_ready},
    {"GET",    "/v2/models/{op}/versions/{version}/config", .handle = api_model_config},
    {"GET",    "/v2/models/{op}/versions/{version}/stats", .handle = api_model_stats},
    {"POST",   "/v2/models/{op}/versions/{version}/infer", .handle = api_model_infer, INFER_FLAGS,
                                                           .prepare = api_model_prepare,
                                                           .summarize = api_model_summary},
    {0},
};
/* clang-format on */
