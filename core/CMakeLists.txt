add_subdirectory(base)

# scatter_layer(NAME BELOW file...): a target sc_NAME, which can include only its own folder and
# those of the target BELOW and of what is under that. The flags change no result.
function(scatter_layer name below)
  add_library(sc_${name} OBJECT ${ARGN})
  target_link_libraries(sc_${name} PUBLIC ${below})
  target_compile_options(sc_${name} PRIVATE -fno-strict-aliasing -fno-trapping-math -fno-math-errno)
  scatterd_expose_headers(sc_${name})
endfunction()

set(objects $<TARGET_OBJECTS:sc_base>)
foreach(layer kernels runtime plan engine ops)
  add_subdirectory(${layer})
  list(APPEND objects $<TARGET_OBJECTS:sc_${layer}>)
endforeach()
# These leave the work to the kernels, so -O3 would only make them larger.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT SCATTERD_SANITIZE)
  foreach(layer plan ops)
    target_compile_options(sc_${layer} PRIVATE -O2 -ftree-vectorize)
  endforeach()
endif()
if(TARGET sc_avx2)
  list(APPEND objects $<TARGET_OBJECTS:sc_avx2> $<TARGET_OBJECTS:sc_avx512>)
endif()

add_library(scatter SHARED ${objects})
add_library(scatter_static STATIC ${objects})
foreach(library scatter scatter_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PUBLIC Threads::Threads)
endforeach()
set_target_properties(scatter PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${SCATTERD_SOVERSION})
set_target_properties(scatter_static PROPERTIES OUTPUT_NAME scatter)
