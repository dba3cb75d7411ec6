# The operators as naive loops, which `scatterctl test` and the tests compare libscatter with.
# It is no part of that library, and cannot include its headers.
add_library(reference STATIC cells.c element.c reference.c rows.c view.c)
target_link_libraries(reference PRIVATE m)
scatterd_expose_headers(reference)
