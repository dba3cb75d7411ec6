# Loads operators at start-up.
add_library(server_plugins STATIC ini_file.c op_info.c plugins.c)
target_link_libraries(server_plugins PUBLIC server_common wire scatter_static
                      PRIVATE ${CMAKE_DL_LIBS})
scatterd_expose_headers(server_plugins server)
