# One folder for each of the server's.
add_library(state_fixture STATIC fixture.c)
target_link_libraries(state_fixture PUBLIC server_commands wire sc_base http_support)
target_include_directories(state_fixture INTERFACE .)

# In the test's own process, without a socket.
foreach(path memory/memory store/id_map store/keys store/readers store/store persist/snapshots commands/calls
             commands/executors commands/export commands/ordering commands/write_set)
  get_filename_component(folder ${path} DIRECTORY)
  get_filename_component(topic ${path} NAME)
  scatterd_test(state_${topic} SOURCES ${folder}/test_${topic}.c LIBRARIES state_fixture)
endforeach()

scatterd_test(state_power_cuts
              SOURCES persist/test_power_cuts.c persist/recorder.c persist/workload.c
                      persist/script_tables.c persist/script_tensors.c
              LIBRARIES state_fixture PkgConfig::XXHASH)
target_compile_definitions(state_power_cuts PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/persist")
if(SCATTERD_SANITIZE) # Each image starts a store with its threads, which a sanitizer makes slow.
  target_compile_definitions(state_power_cuts PRIVATE SUBSET_STEP=13)
endif()

scatterd_test(http_pools SOURCES commands/test_pools.c LIBRARIES http_fixture)
target_compile_definitions(http_pools PRIVATE SPECIMENS="$<TARGET_FILE:specimens>")
add_dependencies(http_pools specimens)

scatterd_test(server_settings SOURCES test_settings.c LIBRARIES server)

scatterd_test(log_flushes SOURCES persist/test_flushes.c LIBRARIES server http_support)
scatterd_test(snapshots_daemon SOURCES persist/test_daemon.c LIBRARIES http_support)

add_library(odd_disk MODULE persist/odd_disk.c)
set_target_properties(odd_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# It is preloaded, and so comes before any sanitizer's runtime.
target_compile_options(odd_disk PRIVATE -fno-sanitize=all)
target_link_options(odd_disk PRIVATE -fno-sanitize=all)
set(pytest -m pytest -q -rs -p no:cacheprovider)
scatterd_python_test(data_folder ${pytest} tests/server/persist --ignore tests/server/persist/followers)
scatterd_python_test(followers ${pytest} tests/server/persist/followers)
if(TEST data_folder)
  set_property(TEST data_folder followers APPEND PROPERTY ENVIRONMENT
               ODD_DISK_LIBRARY=$<TARGET_FILE:odd_disk> SANITIZE=${SCATTERD_SANITIZE})
endif()

add_subdirectory(http)
add_subdirectory(api)
add_subdirectory(plugins)
