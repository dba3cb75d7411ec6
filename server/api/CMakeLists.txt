# The routes and their handlers.
include(status.cmake)
add_library(server_api STATIC
  batch.c call.c common.c daemon.c download.c executors.c export.c feed.c fields.c import.c
  inference.c inference_fields.c metrics.c models.c ops.c outputs.c role.c routes.c streams.c tensors.c uploads.c
  ${CMAKE_CURRENT_BINARY_DIR}/status.c)
target_link_libraries(server_api PUBLIC server_http PRIVATE openapi)
scatterd_expose_headers(server_api server)
