/*
 * Enforces the deadlines of open connections. It works on their sockets from outside, since the
 * HTTP library is silent while headers trickle in, and cannot reply in the middle of a body.
 * Only closing would leave the sender of a long upload that is refused without the reason.
 */
#ifndef SERVER_NET_WATCHDOG_H
#define SERVER_NET_WATCHDOG_H

#include "server/http/reply.h"

#include <pthread.h>
#include <stdatomic.h>

#define WATCH_NEVER UINT64_MAX

/* One connection. */
typedef struct watch {
    _Atomic uint64_t deadline_ms; /* its owner may set this at any time */
    int socket;

    /* Private. */
    struct watch *previous, *next;
    const http_reply *refusal;
    uint64_t refusal_ms;
    bool refused;
} watch;

typedef struct watchdog {
    atomic_size_t count;

    /* Private. */
    pthread_mutex_t lock;
    watch *first;
    int hangups; /* an epoll set */
} watchdog;

/* To be destroyed also if this fails. */
bool watchdog_init(watchdog *dog);
void watchdog_destroy(watchdog *dog);

/* The socket must stay open until it is removed. Returns how many there are now. */
size_t watchdog_add(watchdog *dog, watch *entry, int socket, uint64_t deadline_ms);
void watchdog_remove(watchdog *dog, watch *entry);

/*
 * Has `refusal`, whose body is an error, written to the socket in plain text at `when_ms`, unless
 * it is withdrawn first.
 */
void watchdog_refuse_at(watchdog *dog, watch *entry, const http_reply *refusal, uint64_t when_ms);

/* False if it is too late: the refusal was sent, and nothing more can be. */
bool watchdog_withdraw(watchdog *dog, watch *entry);

/* Sends the refusals that are due, and shuts down the sockets whose deadline is not after `now`. */
void watchdog_sweep(watchdog *dog, uint64_t now_ms);

#endif
