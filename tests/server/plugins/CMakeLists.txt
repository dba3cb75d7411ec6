set(example ${PROJECT_SOURCE_DIR}/docs/examples/less)

add_library(specimens MODULE specimens.c)
target_include_directories(specimens PRIVATE ${PROJECT_SOURCE_DIR}/core/include)
set_target_properties(specimens PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

scatterd_test(plugins_loading SOURCES test_loading.c LIBRARIES http_support)
target_compile_definitions(plugins_loading PRIVATE SPECIMENS="$<TARGET_FILE:specimens>")
add_dependencies(plugins_loading specimens)

# The example's own unit tests, built here too so that the sanitizers and clang-tidy see it.
scatterd_test(plugins_less SOURCES ${example}/less.c ${example}/test/less_test.c LIBRARIES scatter_static)

if(test_prefix)
  add_executable(drive_less drive_less.c)
  target_link_libraries(drive_less PRIVATE scatterd_client)
  set_target_properties(drive_less PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME plugins_out_of_tree
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/out_of_tree.sh ${test_prefix} $<TARGET_FILE:drive_less>)
  set_tests_properties(plugins_out_of_tree PROPERTIES FIXTURES_REQUIRED installed TIMEOUT 600)
endif()
