# Installs in one place and moves to another, so that an absolute path in the result fails a test.
add_test(NAME install
         COMMAND sh -ec [[rm -rf "$3" && "$1" --install "$2" --prefix "$3.first" && mv "$3.first" "$3"]]
                 sh ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${test_prefix})
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)

add_test(NAME install_outside_programs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${test_prefix})
set_tests_properties(install_outside_programs PROPERTIES FIXTURES_REQUIRED installed TIMEOUT 600)
