# An operator project, built against an installed scatterd:
#
#   cmake -S . -B build && cmake --build build && ctest --test-dir build
#   scatterd --plugin-dir build/plugins &
#   scatterctl test test/less.json
cmake_minimum_required(VERSION 3.18)
project(less LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
find_package(scatterd REQUIRED)

# A plug-in needs the headers and nothing else.
add_library(less MODULE less.c)
target_include_directories(less PRIVATE $<TARGET_PROPERTY:scatterd::scatter,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(less PROPERTIES C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY plugins)
configure_file(less.ini plugins/less.ini COPYONLY)

# The unit tests run the operator in their own process, on libscatter.
enable_testing()
add_executable(less_test test/less_test.c less.c)
target_link_libraries(less_test PRIVATE scatterd::scatter)
add_test(NAME less_test COMMAND less_test)
