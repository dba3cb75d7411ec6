/* A relay on loopback that counts requests and breaks connections on demand. For any thread. */
#ifndef SUPPORT_PROXY_H
#define SUPPORT_PROXY_H

#include "support/testing.h"

typedef enum proxy_fault {
    PROXY_CUT_BEFORE_REQUEST, /* the daemon sees nothing of it */
    PROXY_CUT_BEFORE_REPLY,   /* the daemon has answered, and the client sees nothing of that */
    PROXY_CUT_IN_REPLY,       /* after its head, and before its last byte */
    PROXY_HOLD_REPLY,         /* the connection stays open and silent */
} proxy_fault;

typedef struct test_proxy test_proxy;

/* `target` is a daemon's URL. */
test_proxy *proxy_start(const char *target);
void proxy_stop(test_proxy *proxy);

const char *proxy_url(const test_proxy *proxy);

/* Sends new connections elsewhere, as if the daemon had been restarted. */
void proxy_retarget(test_proxy *proxy, const char *target);

/* Applies to the next `count` requests. */
void proxy_break(test_proxy *proxy, proxy_fault fault, int count);

typedef struct proxy_seen {
    int connections;
    int requests;
    char last_request[2048]; /* how it began */
} proxy_seen;

proxy_seen proxy_report(test_proxy *proxy);

#endif
