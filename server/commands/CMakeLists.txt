# What a request asks for. It knows nothing of HTTP.
add_library(server_commands STATIC
  apply.c audit.c batch.c calls.c command.c condition.c execute.c executor.c export.c gate.c ids.c
  import.c items.c listing.c parts.c prepared.c result.c run.c state.c streams.c table_run.c
  table_use.c tensors.c)
target_link_libraries(server_commands PUBLIC server_persist scatter_static)
target_compile_definitions(server_commands PRIVATE ST_BUILDING_COMMANDS)
scatterd_expose_headers(server_commands server)
