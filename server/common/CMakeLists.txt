# The options, the log and small helpers. Nothing here knows of tensors or requests.
add_library(server_common STATIC
  file.c log.c options.c outlet.c quantity.c secret.c)
target_link_libraries(server_common PUBLIC wire_json Threads::Threads)
scatterd_expose_headers(server_common server)
