add_library(reference STATIC element.c reference.c)
target_link_libraries(reference PRIVATE m)
scatterd_expose_headers(reference)
