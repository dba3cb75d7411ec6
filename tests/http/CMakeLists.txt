add_subdirectory(support)

# The daemon as a service: what holds whatever the route.
foreach(topic access drain idempotency limits protocol)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_support scatterd_client)
endforeach()

# The contract, through raw HTTP and the C client.
add_library(http_fixture STATIC fixture.c)
target_link_libraries(http_fixture PUBLIC http_support scatterd_client sc_base)
target_include_directories(http_fixture INTERFACE .)
foreach(topic cases concurrency encodings executors expiry memory operators routes streams tensors)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_fixture)
endforeach()
target_compile_definitions(http_cases PRIVATE CASES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/cases")
