/* Makes a request with an idempotency key take effect once. See also request_idempotent. */
#ifndef SERVER_HTTP_IDEMPOTENCY_H
#define SERVER_HTTP_IDEMPOTENCY_H

#include "server/http/request.h"

/* Reads the key's header, and starts the fingerprint if one may be needed. */
bool idempotency_begin(http_request *request);

/* Adds a piece of the body to the fingerprint. */
void idempotency_feed(http_request *request, const void *bytes, size_t size);

/* True if the key has been seen, so that a refusal must wait: the first answer may be due. */
bool idempotency_may_repeat(const http_request *request);

/* Runs `step` under the header's key, if there was one. */
bool idempotency_guard(http_request *request, request_step *step);

/* Remembers the reply, if there is one and the request took effect, and frees the rest. */
void idempotency_end(http_request *request);

#endif
