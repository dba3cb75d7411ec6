pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# scatterd_test(NAME SOURCES file... LIBRARIES target...): one cmocka program, run by ctest.
function(scatterd_test name)
  cmake_parse_arguments(TEST "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${TEST_SOURCES})
  target_link_libraries(${name} PRIVATE ${TEST_LIBRARIES} PkgConfig::CMOCKA)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_subdirectory(unit/core)
if(NOT SCATTERD_CORE_ONLY)
  add_subdirectory(unit/proto)
  add_subdirectory(unit/server)
  add_subdirectory(http)
endif()
