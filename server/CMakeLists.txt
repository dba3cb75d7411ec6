pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd>=0.9.75)
pkg_check_modules(LIBCURL REQUIRED IMPORTED_TARGET GLOBAL libcurl)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)

add_subdirectory(common)
add_subdirectory(memory)
add_subdirectory(store)
add_subdirectory(persist)
add_subdirectory(commands)
add_subdirectory(follow)
add_subdirectory(http)
add_subdirectory(net)
add_subdirectory(api)
add_subdirectory(plugins)

# All of the daemon but main(), so that tests can run it in their own process.
add_library(server STATIC server.c)
target_link_libraries(server PUBLIC server_api server_net server_plugins)
scatterd_expose_headers(server)

add_executable(scatterd main.c)
target_link_libraries(scatterd PRIVATE server)
