scatterd_test(server_keys SOURCES test_keys.c LIBRARIES server)

# The daemon as a service: what holds whatever the route.
foreach(topic access drain idempotency limits protocol)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_support scatterd_client)
endforeach()
