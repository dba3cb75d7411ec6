foreach(topic keys settings)
  scatterd_test(server_${topic} SOURCES test_${topic}.c LIBRARIES server)
endforeach()
