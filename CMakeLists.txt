cmake_minimum_required(VERSION 3.18)
project(scatterd VERSION 0.3.0 LANGUAGES C
        DESCRIPTION "Scatter operators on a worker pool, behind HTTP")

option(SCATTERD_CORE_ONLY "Build libscatter alone, which needs only libc and pthreads" OFF)
option(SCATTERD_TESTS "Build the tests, which need cmocka" OFF)
option(SCATTERD_WERROR "Treat compiler warnings as errors" OFF)
set(SCATTERD_PYTHON "" CACHE FILEPATH "The Python to build the binding for, and to run the tests with")
set(SCATTERD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(SCATTERD_SOVERSION 1) # Raised when a program built for the last release could be misread.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE SCATTERD_VERSION="${PROJECT_VERSION}")
# A fused multiply-add rounds once instead of twice, and the bits would depend on the processor.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wundef
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
# A switch over dtypes has no default, so that a new dtype fails to compile until it is handled.
add_compile_options(-Werror=switch)
if(SCATTERD_WERROR)
  add_compile_options(-Werror)
endif()
if(SCATTERD_SANITIZE)
  # Instrumented code takes several times as long to compile at -O3.
  add_compile_options(-fsanitize=${SCATTERD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${SCATTERD_SANITIZE})
endif()

include(deploy/cmake/targets.cmake)

add_subdirectory(core)
add_subdirectory(core/reference)
if(NOT SCATTERD_CORE_ONLY)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(clients/c)
  add_subdirectory(clients/acl)
  add_subdirectory(clients/cli)
endif()
add_subdirectory(deploy)
# Python itself has no sanitizer, and so cannot load a module that has one.
if(SKBUILD OR (SCATTERD_PYTHON AND NOT SCATTERD_SANITIZE))
  add_subdirectory(clients/python-native)
endif()

if(SCATTERD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
