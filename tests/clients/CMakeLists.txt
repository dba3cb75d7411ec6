# A folder for each client. `ecosystem` has those of other projects, such as Triton's.
add_subdirectory(c)
add_subdirectory(acl)

if(NOT SCATTERD_PYTHON)
  return()
endif()

set(pytest -m pytest -q -rs -p no:cacheprovider)
scatterd_python_test(cli ${pytest} tests/clients/cli)
scatterd_python_test(python_client ${pytest} tests/clients/python/client)
scatterd_python_test(python_sharded ${pytest} tests/clients/python/sharded)
scatterd_python_test(python_tables ${pytest} tests/clients/python/tables)
scatterd_python_test(python_ecosystem ${pytest} tests/clients/ecosystem -k "not schemathesis")
scatterd_python_test(python_schemathesis ${pytest} tests/clients/ecosystem/test_schemathesis.py)

# The example plug-in, where rig.py looks for it.
set(example ${PROJECT_SOURCE_DIR}/docs/examples/less)
add_library(python_less MODULE ${example}/less.c)
target_include_directories(python_less PRIVATE ${PROJECT_SOURCE_DIR}/core/include)
set_target_properties(python_less PROPERTIES OUTPUT_NAME less
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)
configure_file(${example}/less.ini plugins/less.ini COPYONLY)

if(NOT SCATTERD_SANITIZE)
  scatterd_python_test(python_followers ${pytest} tests/clients/python/followers)
  scatterd_python_test(python_install ${pytest} tests/clients/python/test_install.py)
  scatterd_python_test(python_local ${pytest} tests/clients/python/local)
  scatterd_python_test(python_torch ${pytest} tests/clients/python/pytorch)
  scatterd_python_test(python_wheels ${pytest} tests/clients/python/test_wheels.py)
  set_tests_properties(python_torch python_wheels PROPERTIES LABELS "python;slow")
  scatterd_python_test(python_ray tests/clients/python/loopback_only.py ${pytest} tests/clients/python/test_ray.py)
  set_tests_properties(python_ray PROPERTIES LABELS "python;slow" SKIP_RETURN_CODE 77 PROCESSORS 2)
endif()
