# Byte strings, their encodings, and the faults that every part reports.
add_library(wire_text STATIC base64.c base64_avx2.c fault.c text.c unicode.c)
target_link_libraries(wire_text PUBLIC sc_base)
scatterd_expose_headers(wire_text proto)
