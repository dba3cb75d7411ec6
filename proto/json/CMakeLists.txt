# JSON documents, whose large arrays bypass jansson.
add_library(wire_json STATIC array.c cursor.c document.c envelope.c error.c scan.c)
target_link_libraries(wire_json PUBLIC wire_number PkgConfig::JANSSON)
scatterd_expose_headers(wire_json proto)
