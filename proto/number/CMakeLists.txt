# Numbers to and from decimal text.
add_library(wire_number STATIC parse.c powers.c print.c)
target_link_libraries(wire_number PUBLIC wire_text)
scatterd_expose_headers(wire_number proto)
