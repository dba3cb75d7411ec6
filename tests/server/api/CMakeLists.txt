foreach(topic inference openapi)
  scatterd_test(server_${topic} SOURCES test_${topic}.c LIBRARIES server openapi)
endforeach()

# The routes, through raw HTTP and the C client.
foreach(topic cases concurrency dialects encodings executors expiry memory operators routes streams
        tensors)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_fixture)
endforeach()
target_compile_definitions(http_cases PRIVATE CASES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/cases")
