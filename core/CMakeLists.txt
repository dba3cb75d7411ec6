add_subdirectory(base)

# core's own headers, and the flags that its loops rely on. None of them changes a result.
add_library(sc_internal INTERFACE)
target_include_directories(sc_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR} include)
set(loop_options -fno-strict-aliasing -fno-trapping-math)

add_library(sc_core OBJECT
  kernels/kernels.c
  engine/binned.c engine/bins.c engine/copies.c engine/feed.c engine/gather.c engine/lanes.c
  engine/resolve.c engine/shares.c engine/slices.c engine/sorted.c engine/split.c engine/stage.c engine/tiles.c
  ops/frameworks.c ops/gather.c ops/gather_nd.c ops/indexed.c ops/registry.c ops/scatter.c
  ops/scatter_nd.c
  plan/copy.c plan/execute.c plan/nest.c plan/plan.c engine/problem.c engine/program.c
  plan/prototype.c engine/tiling.c plan/writes.c
  runtime/machine.c runtime/pool.c runtime/runtime.c)
target_link_libraries(sc_core PRIVATE sc_internal)
target_compile_options(sc_core PRIVATE ${loop_options})
set(objects $<TARGET_OBJECTS:sc_base> $<TARGET_OBJECTS:sc_core>)

# The kernels again. Nothing else is built for AVX2, so the library runs on any x86-64.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_library(sc_avx2 OBJECT kernels/kernels.c)
  target_link_libraries(sc_avx2 PRIVATE sc_internal)
  target_compile_options(sc_avx2 PRIVATE ${loop_options} -mavx2 -mf16c)
  target_compile_definitions(sc_avx2 PRIVATE SC_BUILD_AVX2)
  list(APPEND objects $<TARGET_OBJECTS:sc_avx2>)
endif()

add_library(scatter SHARED ${objects})
add_library(scatter_static STATIC ${objects})
foreach(library scatter scatter_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PUBLIC Threads::Threads)
endforeach()
set_target_properties(scatter PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(scatter_static PROPERTIES OUTPUT_NAME scatter)
