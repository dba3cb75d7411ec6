/*
 * The thread that accepts connections and enforces time-outs. libmicrohttpd's own accept loop is
 * not used, since in 0.9.75 MHD_quiesce_daemon can abort under traffic.
 */
#ifndef SERVER_NET_ACCEPTOR_H
#define SERVER_NET_ACCEPTOR_H

#include "server/net/listener.h"
#include "server/net/transport.h"

#include <pthread.h>

/* All zero is one that has not started. */
typedef struct http_acceptor {
    http_service *service;
    http_transport *transport;
    int socket;
    atomic_bool running;
    pthread_t thread;
} http_acceptor;

/* All three are borrowed until it is stopped. */
bool acceptor_start(http_acceptor *acceptor, http_service *service, const http_listener *listener,
                    http_transport *transport, wire_fault *fault);

/* The socket refuses connections from here on. */
void acceptor_stop(http_acceptor *acceptor);

#endif
