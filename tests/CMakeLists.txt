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

# scatterd_python_test(NAME argument...): runs SCATTERD_PYTHON in the source folder. It can import
# the client, the binding and tests/support, and finds the daemon at $SCATTERD_BIN.
function(scatterd_python_test name)
  if(NOT SCATTERD_PYTHON)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${SCATTERD_PYTHON} ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment
      SCATTERD_BIN=${PROJECT_BINARY_DIR}/bin/scatterd PYTHONDONTWRITEBYTECODE=1
      PYTHONPATH=${PROJECT_SOURCE_DIR}/tests:${PROJECT_SOURCE_DIR}/clients/python/src:${PROJECT_BINARY_DIR}/python)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 LABELS python ENVIRONMENT "${environment}")
endfunction()

add_subdirectory(unit/core)
if(NOT SCATTERD_CORE_ONLY)
  add_subdirectory(unit/proto)
  add_subdirectory(support)
  add_subdirectory(fuzz)
  add_subdirectory(system)
  enable_language(CXX) # the clients' headers are tested from C++ too
  add_subdirectory(smoke)
  add_subdirectory(deploy)
  add_subdirectory(clients)
endif()

if(NOT SCATTERD_CORE_ONLY AND NOT SCATTERD_SANITIZE)
  # Programs that are built without a sanitizer cannot link libraries that are built with one.
  set(test_prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
  add_subdirectory(install)
  add_subdirectory(docs)
  add_subdirectory(bench)
endif()

if(NOT SCATTERD_CORE_ONLY)
  add_subdirectory(server)
  add_subdirectory(faults)
  add_subdirectory(soak)
endif()
