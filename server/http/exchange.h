/*
 * Runs a request. The states are in exchange.c; this is what handlers and the transport call.
 *
 * A handler is a chain of steps. A step ends in one of three ways:
 *
 *   return request_answer(request, 200);       the reply is made
 *   return WIRE_FAIL(&request->fault, ...);    the request is refused
 *   return request_await(request, next);       or request_offload, or request_idempotent
 *
 * Steps run on the connection's I/O thread unless offloaded, and must not block or take long there.
 */
#ifndef SERVER_HTTP_EXCHANGE_H
#define SERVER_HTTP_EXCHANGE_H

#include "server/http/request.h"

/* Runs `next` on a thread of that pool. */
bool request_offload(http_request *request, st_pool pool, request_step *next);

/*
 * Waits for the operation just started on request->result. Runs `next` if it succeeds, and
 * otherwise refuses the request with its fault. `next` runs even if the client has gone, and must
 * answer.
 */
bool request_await(http_request *request, request_step *next);

/* Runs `next` once the log has reached the position, or else at the deadline. */
bool request_wait(http_request *request, st_level level, uint64_t position, uint64_t deadline,
                  request_step *next);

/*
 * Stops counting as admitted, so that neither a drain nor the loading of a copy waits for it, and
 * its reply does not wait for the log. Only a leader's log is sure to outlast it from then on.
 */
void request_leave(http_request *request);

/*
 * For an idempotency key in the body (ROUTE_BODY_KEY): runs `next`, or replays the first reply if
 * `key` has been used. An Idempotency-Key header needs no such call, and takes precedence.
 */
bool request_idempotent(http_request *request, const char *key, request_step *next);

/* The transport calls the rest in this order, from the connection's I/O thread. */

/*
 * The strings are borrowed until the request is finished. False if its head is malformed or its
 * body has no clear end: the refusal must be sent at once and the connection closed.
 */
bool exchange_begin(http_request *request, http_service *service, http_connection *connection,
                    const char *method, const char *uri);

/* Whatever that returned. False if the connection was paused: call again once it is resumed. */
bool exchange_admit(http_request *request);

void exchange_feed(http_request *request, const void *bytes, size_t size);

/* True if request->reply is final, or `is_dropped`. Before the body's end it is a refusal. */
bool exchange_has_reply(const http_request *request);

/* After the body. False if the connection was paused: call again once it has been resumed. */
bool exchange_advance(http_request *request);

enum { EXCHANGE_PAUSED = -2, EXCHANGE_CUT = -1 };

/* For a reply with a source. Returns how many bytes it wrote, 0 at the end, or one of the above. */
int64_t exchange_pull(http_request *request, void *out, size_t capacity);

/* However far the request came. `delivered` says that the whole reply went out. */
void exchange_finish(http_request *request, bool delivered);

#endif
