/* HTTP and TLS on accepted sockets. This is the only module that knows libmicrohttpd. */
#ifndef SERVER_HTTP_TRANSPORT_H
#define SERVER_HTTP_TRANSPORT_H

#include "server/http/service.h"

/* Connections that are taken past --max-connections, for probes and to be told of the limit. */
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

/* One connection, for whichever thread has its request. */
typedef struct http_link http_link;

const char *link_header(const http_link *link, const char *name);
size_t link_count_headers(const http_link *link, const char *name);

/* It is past --max-connections. */
bool link_is_surplus(http_link *link);

/* Only from its I/O thread. Until it is resumed it is not read, written, timed out or closed. */
void link_pause(http_link *link);

/* From any thread, which must then leave the link and its request alone. */
void link_resume(http_link *link);

#endif
