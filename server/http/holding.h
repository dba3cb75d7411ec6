/*
 * For exchange.c: decides what a request has to wait for in the log. A function that says to wait
 * has set request->waiter, and is to be asked again once that has been woken.
 */
#ifndef SERVER_HTTP_HOLDING_H
#define SERVER_HTTP_HOLDING_H

#include "server/http/request.h"

/* Whether request->waiter has its position, or is past its deadline. */
bool holding_is_due(const http_request *request);

/* Before it runs, for Scatterd-Min-Position. If that does not come, the request gets a fault. */
bool holding_keeps_request(http_request *request);

/*
 * Before a reply is sent, which may show no change that a crash or a promotion could take back.
 * Start with a waiter that is all zero. It may set `is_dropped`.
 */
bool holding_keeps_reply(http_request *request);

#endif
