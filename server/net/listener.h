/* The listening socket. */
#ifndef SERVER_NET_LISTENER_H
#define SERVER_NET_LISTENER_H

#include "server/http/access.h"

#include <sys/socket.h>

typedef struct http_listener {
    int socket; /* non-blocking; -1 until opened */
    access_reach reach;
    struct sockaddr_storage address;
    socklen_t address_size;
    char url[160]; /* once opened: "http://HOST:PORT" with the real port, or "unix:PATH" */
} http_listener;

/* Reads "HOST:PORT", "[IPV6]:PORT" or "unix:PATH", so that `reach` is known before binding. */
bool listener_resolve(http_listener *listener, const char *address, wire_fault *fault);

/* Binds and listens. A Unix socket that nobody answers on any more is replaced. */
bool listener_open(http_listener *listener, bool tls, wire_fault *fault);

/* Also removes a Unix socket's file. */
void listener_close(http_listener *listener);

/* Writes an IP address as "HOST:PORT" or "[HOST]:PORT". */
void listener_format_address(const struct sockaddr *address, char *out, size_t size);

#endif
