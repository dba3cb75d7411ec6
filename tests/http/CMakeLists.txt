add_subdirectory(support)

# The daemon as a service: what holds whatever the route.
foreach(topic access drain idempotency limits protocol)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_support scatterd_client)
endforeach()

# The contract, through raw HTTP and the C client.
add_library(http_fixture STATIC fixture.c)
target_link_libraries(http_fixture PUBLIC http_support scatterd_client sc_base)
foreach(topic cases concurrency encodings executors expiry memory operators routes streams tensors)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_fixture)
endforeach()
target_compile_definitions(http_cases PRIVATE CASES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/cases")

# The C client itself.
foreach(topic client client_replies client_transport)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_fixture)
endforeach()

set(client ${PROJECT_SOURCE_DIR}/clients/c)
add_test(NAME client_exports
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_exports.sh $<TARGET_FILE:scatterd_client>
                 ${client}/exports.map ${client}/include/scatterd/client.h)

scatterd_program_test(client_from_cpp SOURCES client_from_cpp.cpp LIBRARIES scatterd_client_static)
scatterd_program_test(client_example SOURCES ${client}/example/two_phases.c
                      LIBRARIES scatterd_client)
set_tests_properties(client_example PROPERTIES
                     PASS_REGULAR_EXPRESSION "^.-3,1,-1,3,-1,1,0,7,8,9,10,11.\n$")
