# The daemon as a service: what holds whatever the route.
foreach(topic access drain idempotency limits protocol)
  scatterd_test(http_${topic} SOURCES test_${topic}.c LIBRARIES http_support scatterd_client)
endforeach()

set(pytest -m pytest -q -rs -p no:cacheprovider)
scatterd_python_test(http_tokens ${pytest} tests/server/http/test_tokens.py tests/server/http/test_audit.py)
scatterd_python_test(http_spill ${pytest} tests/server/http/test_spill.py)
scatterd_python_test(http_outlets ${pytest} tests/server/http/test_outlets.py)

if(SCATTERD_PYTHON)
  scatterd_python_test(http_status_page ${pytest} tests/server/http/test_status_page.py)
  set_tests_properties(http_status_page PROPERTIES LABELS "python;slow")
endif()
