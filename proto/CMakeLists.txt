# The wire format, shared by the daemon and the clients.
add_library(wire OBJECT fault.c)
target_link_libraries(wire PUBLIC sc_base)
scatterd_expose_headers(wire)
