/* HTTP and TLS on accepted sockets. This is the only module that knows libmicrohttpd. */
#ifndef SERVER_NET_TRANSPORT_H
#define SERVER_NET_TRANSPORT_H

#include "server/http/service.h"

#include <sys/socket.h>

/* This many connections are accepted past --max-connections. They get probes answered, or a 503. */
enum { TRANSPORT_SURPLUS = 256 };

typedef struct http_transport http_transport;

/* Starts the I/O threads. `service` is borrowed. NULL on failure. */
http_transport *transport_create(http_service *service, wire_fault *fault);

/* Accepts NULL. Cuts every connection, and waits for the work that paused ones are waiting on. */
void transport_destroy(http_transport *transport);

/* Takes the socket over, also if there is no room for it. */
void transport_adopt(http_transport *transport, int socket, const struct sockaddr *peer,
                     socklen_t peer_size);

/* Enforces the time-outs. To be called several times a second. */
void transport_tick(http_transport *transport);

/* Shuts down every connection. Any thread may call it. */
void transport_cut(http_transport *transport);

#endif
