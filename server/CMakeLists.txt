pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.75)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET GLOBAL inih)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash>=0.8)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)

add_subdirectory(commands)

# All of the daemon but main(), so that tests can run it in their own process.
add_library(server STATIC
  file.c log.c options.c quantity.c server.c
  http/acceptor.c http/access.c http/arena.c http/body.c http/exchange.c http/gate.c http/keys.c
  http/listener.c http/once.c http/range.c http/reply.c http/request.c http/route.c http/target.c
  http/transport.c http/watchdog.c
  api/call.c api/common.c api/daemon.c api/download.c api/executors.c api/fields.c api/ops.c
  api/routes.c api/streams.c api/tensors.c api/uploads.c
  api/snapshot.c plugins/ini_file.c plugins/op_info.c plugins/plugins.c
  api/inference.c api/inference_fields.c api/metrics.c http/coding.c http/trace.c metrics.c)
target_link_libraries(server PUBLIC state PRIVATE PkgConfig::MICROHTTPD PkgConfig::XXHASH)
target_link_libraries(server PRIVATE openapi PkgConfig::INIH PkgConfig::ZLIB ${CMAKE_DL_LIBS})
scatterd_expose_headers(server)

add_executable(scatterd main.c)
target_link_libraries(scatterd PRIVATE server)
