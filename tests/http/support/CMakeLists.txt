# For every test that talks to the real daemon.
add_library(http_support STATIC daemon.c expect.c proxy.c raw.c testing.c)
target_compile_definitions(http_support
                           PRIVATE SCATTERD_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/scatterd")
target_link_libraries(http_support PUBLIC PkgConfig::CMOCKA PkgConfig::JANSSON Threads::Threads)
scatterd_expose_headers(http_support)
if(TARGET scatterd)
  add_dependencies(http_support scatterd)
endif()
