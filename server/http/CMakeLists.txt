# A request from its headers to its reply, apart from any socket and any route.
add_library(server_http STATIC
  access.c admission.c arena.c body.c coding.c exchange.c headers.c idempotency.c metrics.c
  range.c replay_cache.c reply.c request.c route.c target.c tokens.c trace.c)
target_link_libraries(server_http PUBLIC server_common server_commands PRIVATE PkgConfig::XXHASH PkgConfig::ZLIB)
scatterd_expose_headers(server_http server)
