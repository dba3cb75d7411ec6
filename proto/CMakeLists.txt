# The wire format, shared by the daemon and the clients.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(wire OBJECT
  array.c base64.c base64_avx2.c document.c encoder.c envelope.c error.c fault.c npy.c
  number_parse.c number_print.c operand.c params.c powers.c scan.c tensor.c text.c unicode.c
  upload.c upload_json.c)
target_link_libraries(wire PUBLIC sc_base PkgConfig::JANSSON)
scatterd_expose_headers(wire)

# openapi.json as a C array. It is a library of its own, since no client needs it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(READ openapi.json openapi_hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," openapi_bytes "${openapi_hex}")
configure_file(openapi.c.in openapi.c @ONLY)
add_library(openapi STATIC ${CMAKE_CURRENT_BINARY_DIR}/openapi.c)
target_link_libraries(openapi PUBLIC wire)
