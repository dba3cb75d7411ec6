pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.75)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET GLOBAL inih)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash>=0.8)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)

add_subdirectory(commands)
add_subdirectory(common)
add_subdirectory(http)
add_subdirectory(net)
add_subdirectory(api)

# All of the daemon but main(), so that tests can run it in their own process.
add_library(server STATIC server.c plugins/ini_file.c plugins/op_info.c plugins/plugins.c)
target_link_libraries(server PUBLIC server_api server_net PRIVATE PkgConfig::INIH ${CMAKE_DL_LIBS})
scatterd_expose_headers(server)

add_executable(scatterd main.c)
target_link_libraries(scatterd PRIVATE server)
