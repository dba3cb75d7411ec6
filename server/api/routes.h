/* Every route that the daemon serves. */
#ifndef SERVER_API_ROUTES_H
#define SERVER_API_ROUTES_H

#include "server/http/route.h"

/* Ended by a row without a method. */
extern const http_route api_routes[];

/* daemon.c */
request_step api_health, api_ready, api_about, api_openapi, api_snapshot;

/* role.c */
request_step api_standby, api_promote;

/* feed.c */
request_step api_log, api_log_file;

/* status.c.in */
request_step api_status_page;

/* uploads.c */
request_step api_upload_prepare, api_upload, api_patch_prepare, api_patch;

/* tensors.c */
request_step api_tensor_get, api_tensor_delete, api_tensor_list;
request_step api_tensor_resize, api_tensor_rename;

/* export.c */
request_step api_export;

/* import.c */
request_step api_import_prepare, api_import;

/* ops.c */
request_step api_op_list, api_op_get, api_op_prepare, api_op_run, api_op_plan;

/* batch.c */
request_step api_batch_prepare, api_batch_run;

/* executors.c */
request_step api_executor_run, api_executor_get, api_executor_delete;

/* streams.c */
request_step api_stream_create, api_stream_get, api_stream_synchronize, api_stream_delete;

/* metrics.c */
request_step api_metrics;

/* models.c */
request_step api_inference_about, api_inference_live, api_inference_ready, api_model_index;
request_step api_model_get, api_model_ready, api_model_config, api_model_stats;

/* inference.c */
request_step api_model_prepare, api_model_infer;

/* Summaries: see http_route. */
request_step api_upload_answer, api_call_summary, api_batch_summary, api_model_summary;
request_step api_import_answer;

#endif
