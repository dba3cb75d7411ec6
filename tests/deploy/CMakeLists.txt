# container.sh compiles this for the image. It is built here too, so that it cannot fall behind.
add_executable(deploy_writer writer.c)
target_link_libraries(deploy_writer PRIVATE scatterd_client)

if(NOT SCATTERD_SANITIZE)
  scatterd_python_test(deploy_commands -m pytest -q -p no:cacheprovider tests/deploy/test_commands.py)
endif()
