foreach(topic inference keys openapi settings)
  scatterd_test(server_${topic} SOURCES test_${topic}.c LIBRARIES server openapi)
endforeach()

add_library(state_fixture STATIC fixture.c)
target_link_libraries(state_fixture PUBLIC state wire sc_base http_support)

foreach(topic calls executors memory readers snapshots store turns)
  scatterd_test(state_${topic} SOURCES test_${topic}.c LIBRARIES state_fixture)
endforeach()
