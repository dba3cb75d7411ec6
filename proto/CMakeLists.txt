# The wire format, shared by the daemon and the clients.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(wire OBJECT
  array.c base64.c base64_avx2.c document.c encoder.c envelope.c error.c fault.c npy.c
  number_parse.c number_print.c operand.c params.c powers.c scan.c tensor.c text.c unicode.c
  upload.c upload_json.c)
target_link_libraries(wire PUBLIC sc_base PkgConfig::JANSSON)
scatterd_expose_headers(wire)
