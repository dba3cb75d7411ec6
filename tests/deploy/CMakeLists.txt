# container.sh compiles this for the image. It is built here too, so that it cannot fall behind.
add_executable(deploy_writer writer.c)
target_link_libraries(deploy_writer PRIVATE scatterd_client)

scatterd_python_test(deploy_followers -m pytest -q -p no:cacheprovider tests/deploy/test_followers.py)
