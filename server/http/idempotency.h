/*
 * Makes a request with an idempotency key take effect at most once. Its fingerprint, a hash of its
 * method, URL, conditions and body, tells a repeat from another request under the same key.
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

/* As replay_cache_claim, which may fill the reply or the fault. With no key, REPLAY_CLAIMED. It
 * answers a recalled request itself, and so never returns REPLAY_RECALLED. */
replay_verdict idempotency_claim(http_request *request);

/* What the log is to keep with the request's change. NULL unless it has claimed a key. */
const st_key *idempotency_key(const http_request *request);

/* After REPLAY_RUNNING: has `wake` called, on any thread, when it is time to claim again. */
void idempotency_await(http_request *request, void (*wake)(void *request));

/* Remembers the reply, if there is one and the request took effect, and frees the rest. */
void idempotency_end(http_request *request);

#endif
