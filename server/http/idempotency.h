/*
 * Makes a request with an idempotency key take effect at most once. Its fingerprint, a hash of its
 * method, URL, conditions and body, tells a repeat from another request under the same key.
 *
 * The store has the keys (keys.h). A repeat gets the first reply if that was kept, and otherwise
 * the route's summary of the receipt.
 */
#ifndef SERVER_HTTP_IDEMPOTENCY_H
#define SERVER_HTTP_IDEMPOTENCY_H

#include "server/http/request.h"

/* Reads the key's header, and starts the fingerprint if one may be needed. */
bool idempotency_begin(http_request *request);

/* Adds a piece of the body to the fingerprint. */
void idempotency_feed(http_request *request, const void *bytes, size_t size);

bool idempotency_set_key(http_request *request, const char *key);

/* True if the key has been used, so that this request may be due the first reply. */
bool idempotency_may_repeat(const http_request *request);

/* After ST_KEY_KNOWN the request has its reply. With no key, ST_KEY_CLAIMED. */
st_key_verdict idempotency_claim(http_request *request);

/* Refuses a repeat whose reply does not fit in memory now. Always returns false. */
bool idempotency_fail_memory(http_request *request);

/* After ST_KEY_RUNNING: has `wake` called, on any thread, when it is time to claim again. */
void idempotency_await(http_request *request, void (*wake)(void *request));

/* Remembers the reply, if there is one and the request took effect, and frees the rest. */
void idempotency_end(http_request *request);

#endif
