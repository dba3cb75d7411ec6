# The wire format, shared by the daemon and the clients.
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

add_library(wire OBJECT fault.c)
target_link_libraries(wire PUBLIC sc_base PkgConfig::JANSSON)
scatterd_expose_headers(wire)
