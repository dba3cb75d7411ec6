foreach(topic batches client followers replies tables transport)
  scatterd_test(c_${topic} SOURCES test_${topic}.c LIBRARIES http_fixture)
endforeach()

set(client ${PROJECT_SOURCE_DIR}/clients/c)
add_test(NAME c_exports
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../check_exports.sh $<TARGET_FILE:scatterd_client>
                 ${client}/include/scatterd/client.h)

scatterd_program_test(c_from_cpp SOURCES from_cpp.cpp LIBRARIES scatterd_client_static)
scatterd_program_test(c_example SOURCES ${client}/example/two_phases.c
                      LIBRARIES scatterd_client)
set_tests_properties(c_example PROPERTIES
                     PASS_REGULAR_EXPRESSION "^.-3,1,-1,3,-1,1,0,7,8,9,10,11.\n$")
