# One folder for each of the server's.
add_library(state_fixture STATIC fixture.c)
target_link_libraries(state_fixture PUBLIC server_commands wire sc_base http_support)
target_include_directories(state_fixture INTERFACE .)

# In the test's own process, without a socket.
foreach(path memory/memory store/readers store/store persist/snapshots commands/calls
             commands/executors commands/export commands/ordering commands/write_set)
  get_filename_component(folder ${path} DIRECTORY)
  get_filename_component(topic ${path} NAME)
  scatterd_test(state_${topic} SOURCES ${folder}/test_${topic}.c LIBRARIES state_fixture)
endforeach()

scatterd_test(state_power_cuts
              SOURCES persist/test_power_cuts.c persist/recorder.c persist/workload.c
              LIBRARIES state_fixture PkgConfig::XXHASH)
if(SCATTERD_SANITIZE) # Each image starts a store with its threads, which a sanitizer makes slow.
  target_compile_definitions(state_power_cuts PRIVATE SUBSET_STEP=13)
endif()

scatterd_test(http_pools SOURCES commands/test_pools.c LIBRARIES http_fixture)
target_compile_definitions(http_pools PRIVATE SPECIMENS="$<TARGET_FILE:specimens>")
add_dependencies(http_pools specimens)

scatterd_test(server_settings SOURCES test_settings.c LIBRARIES server)

scatterd_test(log_flushes SOURCES persist/test_flushes.c LIBRARIES server http_support)
scatterd_test(snapshots_daemon SOURCES persist/test_daemon.c LIBRARIES http_support)
scatterd_python_test(snapshots_format -m pytest -q -p no:cacheprovider tests/server/persist)

add_subdirectory(http)
add_subdirectory(api)
add_subdirectory(plugins)
