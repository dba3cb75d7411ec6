/* Collects a request's body in memory, within the budget. */
#ifndef SERVER_HTTP_BODY_H
#define SERVER_HTTP_BODY_H

#include "server/http/request.h"

/* Takes the memory for a body of declared length, so that a refusal comes before the body. */
bool body_reserve(http_request *request);

/* A request_feed_fn. */
bool body_collect(http_request *request, const void *bytes, size_t size);

/* Refuses a body of `size` bytes if that is past the route's limit. */
bool body_check_size(http_request *request, uint64_t size);

/* Replaces a compressed body with what it holds. Not for an I/O thread. */
bool body_inflate(http_request *request);

/* What has been collected. `at` is never NULL. */
wire_span body_bytes(const http_request *request);

/* Nothing but white space, if anything. */
bool body_is_blank(const http_request *request);

void body_release(http_request *request);

#endif
