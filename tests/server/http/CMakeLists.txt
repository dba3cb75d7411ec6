scatterd_test(server_replay_cache SOURCES test_replay_cache.c LIBRARIES server_http)

# The daemon as a service: what holds whatever the route.
foreach(topic access drain idempotency limits protocol)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_support scatterd_client)
endforeach()
