#include "server/net/acceptor.h"

#include "server/http/clock.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum { TICK_MS = 50 };

/* Returns an errno, or 0. */
static int accept_one(http_acceptor *acceptor)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    int socket =
        accept4(acceptor->socket, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return errno;
    transport_adopt(acceptor->transport, socket, (struct sockaddr *)&peer, size);
    return 0;
}

static bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

static void *run(void *argument)
{
    http_acceptor *acceptor = argument;
    uint64_t next_tick_ms = 0;
    bool warned = false;
    while (acceptor->running) {
        int error = accept_one(acceptor);
        if (is_shortage(error) && !warned) {
            log_line(&acceptor->service->log, LOG_WARNING, "cannot accept a connection: %s",
                     strerror(error));
            warned = true;
        }
        /* In a shortage the socket stays readable, so only time is waited for. */
        struct pollfd waiting = {.fd = acceptor->socket, .events = POLLIN};
        if (error)
            poll(&waiting, is_shortage(error) ? 0 : 1, TICK_MS);
        if (clock_ms() >= next_tick_ms) {
            transport_tick(acceptor->transport);
            st_keys_expire(st_store_keys(st_state_store(acceptor->service->state)));
            next_tick_ms = clock_ms() + TICK_MS;
        }
    }
    return NULL;
}

bool acceptor_start(http_acceptor *acceptor, http_service *service, const http_listener *listener,
                    http_transport *transport, wire_fault *fault)
{
    *acceptor = (http_acceptor){
        .service = service, .transport = transport, .socket = listener->socket, .running = true};
    int error = pthread_create(&acceptor->thread, NULL, run, acceptor);
    if (!error)
        return true;
    acceptor->running = false;
    return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "cannot start a thread: %s", strerror(error));
}

void acceptor_stop(http_acceptor *acceptor)
{
    if (!atomic_exchange(&acceptor->running, false))
        return;
    shutdown(acceptor->socket, SHUT_RDWR); /* which also ends the poll */
    pthread_join(acceptor->thread, NULL);
}
