if(NOT SCATTERD_PYTHON)
  return()
endif()

set(pytest -m pytest -q -rs -p no:cacheprovider)
scatterd_python_test(python_client ${pytest} tests/python/client)
scatterd_python_test(python_sharded ${pytest} tests/python/sharded)
scatterd_python_test(python_ecosystem ${pytest} tests/python/ecosystem -k "not schemathesis")
scatterd_python_test(python_schemathesis ${pytest} tests/python/ecosystem/test_schemathesis.py)

# The example plug-in, where rig.py looks for it.
set(example ${PROJECT_SOURCE_DIR}/docs/examples/less)
add_library(python_less MODULE ${example}/less.c)
target_include_directories(python_less PRIVATE ${PROJECT_SOURCE_DIR}/core/include)
set_target_properties(python_less PROPERTIES OUTPUT_NAME less
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)
configure_file(${example}/less.ini plugins/less.ini COPYONLY)

if(NOT SCATTERD_SANITIZE)
  scatterd_python_test(python_install ${pytest} tests/python/test_install.py)
  scatterd_python_test(python_ray tests/python/loopback_only.py ${pytest} tests/python/test_ray.py)
  set_tests_properties(python_ray PROPERTIES LABELS "python;slow" SKIP_RETURN_CODE 77 PROCESSORS 2)
endif()
