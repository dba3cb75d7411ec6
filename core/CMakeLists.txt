add_subdirectory(base)

add_library(scatter_static STATIC $<TARGET_OBJECTS:sc_base>)
target_include_directories(scatter_static PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(scatter_static PUBLIC Threads::Threads)
set_target_properties(scatter_static PROPERTIES OUTPUT_NAME scatter)
