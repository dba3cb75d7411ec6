# For every test that talks to the real daemon.
add_library(http_support STATIC daemon.c expect.c proxy.c raw.c testing.c)
target_compile_definitions(http_support
                           PRIVATE SCATTERD_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/scatterd")
target_link_libraries(http_support PUBLIC PkgConfig::CMOCKA PkgConfig::JANSSON Threads::Threads)
scatterd_expose_headers(http_support)
add_dependencies(http_support scatterd)

add_executable(with_daemon with_daemon.c)
target_link_libraries(with_daemon PRIVATE http_support)
set_target_properties(with_daemon PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# scatterd_program_test(NAME SOURCES file... LIBRARIES target... [SETTINGS SCATTERD_X=value...]):
# an ordinary program, which ctest runs with SCATTERD_URL set to a fresh daemon.
function(scatterd_program_test name)
  cmake_parse_arguments(TEST "" "" "SOURCES;LIBRARIES;SETTINGS" ${ARGN})
  add_executable(${name} ${TEST_SOURCES})
  target_link_libraries(${name} PRIVATE ${TEST_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin
                                           CXX_STANDARD 11 CXX_EXTENSIONS OFF)
  add_test(NAME ${name} COMMAND with_daemon ${TEST_SETTINGS} $<TARGET_FILE:${name}>)
endfunction()

# A daemon with a C client beside it, for tests of the routes and of the client.
add_library(http_fixture STATIC fixture.c)
target_link_libraries(http_fixture PUBLIC http_support scatterd_client sc_base)
