# What both ends of the wire need: dtypes, shapes, checked arithmetic. No kernels, no threads.
add_library(sc_base OBJECT cgroup.c dtype.c layout.c names.c)
target_include_directories(sc_base PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>)
scatterd_expose_headers(sc_base)
