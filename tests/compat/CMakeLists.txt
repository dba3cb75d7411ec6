# Programs and a plug-in that are compiled against the headers of a release, which are never edited,
# and run on today's libraries and daemon.
function(scatterd_use_released_headers target)
  target_include_directories(${target} BEFORE PRIVATE 0.1.0)
endfunction()

set(example ${PROJECT_SOURCE_DIR}/docs/examples/less)
add_library(compat_less MODULE ${example}/less.c)
scatterd_use_released_headers(compat_less)
set_target_properties(compat_less PROPERTIES OUTPUT_NAME less
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)
configure_file(${example}/less.ini plugins/less.ini COPYONLY)

scatterd_program_test(compat_plugin SOURCES ../server/plugins/drive_less.c LIBRARIES scatterd_client
                      SETTINGS SCATTERD_PLUGIN_DIR=${CMAKE_CURRENT_BINARY_DIR}/plugins)
scatterd_program_test(compat_structs SOURCES test_structs.c
                      LIBRARIES scatter scatterd_client PkgConfig::CMOCKA)
scatterd_program_test(compat_aclnn SOURCES ../install/consumer/aclnn.c LIBRARIES scatterd_acl)
set_tests_properties(compat_aclnn PROPERTIES PASS_REGULAR_EXPRESSION "^.-3,1,-1,3,-1,1,0,7,8,9,10,11.\n$")
add_dependencies(compat_plugin compat_less)
foreach(program compat_plugin compat_structs compat_aclnn)
  scatterd_use_released_headers(${program})
endforeach()
