# Sockets, TLS and time-outs. Only this folder knows libmicrohttpd.
add_library(server_net STATIC
  acceptor.c listener.c transport.c watchdog.c)
target_link_libraries(server_net PUBLIC server_http PRIVATE PkgConfig::MICROHTTPD)
scatterd_expose_headers(server_net server)
