# The routes and their handlers.
add_library(server_api STATIC
  call.c common.c daemon.c download.c executors.c export.c fields.c inference.c inference_fields.c
  metrics.c models.c ops.c routes.c streams.c tensors.c uploads.c)
target_link_libraries(server_api PUBLIC server_http PRIVATE openapi)
scatterd_expose_headers(server_api server)
