add_executable(time_bags time_bags.c)
target_link_libraries(time_bags PRIVATE scatterd_client)

find_package(absl REQUIRED)
add_executable(time_ids time_ids.c abseil_map.cpp)
target_link_libraries(time_ids PRIVATE server_store absl::flat_hash_map m)

add_library(stream MODULE stream.c)
target_link_libraries(stream PRIVATE Threads::Threads)
set_target_properties(stream PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Keeps the benchmark working. NumPy, which the tests have anyway, stands in for the peers.
scatterd_python_test(bench_tiny -m bench --build ${PROJECT_BINARY_DIR} --tiny --rounds 1 --workers 2
                     --peers numpy --calls 30 --draws 1 --baseline $<TARGET_FILE:scatterd>)
