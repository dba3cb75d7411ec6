#include "server/http/idempotency.h"

#include <string.h>
#include <xxhash.h>

enum { LONGEST_KEY = 255 };

/* Those that change what a request means. */
static const char *const fingerprinted_headers[] = {"If-Match", "If-None-Match",
                                                    WIRE_HEADER_JSON_LENGTH, NULL};

static bool set_key(http_request *request, const char *key)
{
    size_t length = strlen(key);
    if (length == 0 || length > LONGEST_KEY)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, NULL,
                         "the idempotency key has %zu bytes, but must have 1 to %d", length,
                         LONGEST_KEY);
    request->key.id = replay_cache_id_of(request->service->replays, key);
    request->key.given = true;
    return true;
}

static void feed_string(http_request *request, const char *text)
{
    idempotency_feed(request, text ? text : "", text ? strlen(text) + 1 : 1);
}

bool idempotency_begin(http_request *request)
{
    if (strcmp(request->route->method, "GET") == 0)
        return true;
    const char *key = request_header(request, "Idempotency-Key");
    if (!key && !(request->route->flags & ROUTE_BODY_KEY))
        return true;
    request->key.fingerprint = XXH3_createState();
    if (!request->key.fingerprint)
        return WIRE_FAIL(&request->fault, WIRE_NO_SPACE, NULL, "the system is out of memory");
    XXH3_64bits_reset(request->key.fingerprint);
    feed_string(request, request->method);
    feed_string(request, request->uri);
    for (const char *const *name = fingerprinted_headers; *name; name++)
        feed_string(request, request_header(request, *name));
    return !key || set_key(request, key);
}

void idempotency_feed(http_request *request, const void *bytes, size_t size)
{
    if (request->key.fingerprint)
        XXH3_64bits_update(request->key.fingerprint, bytes, size);
}

bool idempotency_may_repeat(const http_request *request)
{
    return request->key.given && replay_cache_has(request->service->replays, request->key.id);
}

static bool claim_key(http_request *request)
{
    replay_claim claim = {
        .id = request->key.id,
        .fingerprint = XXH3_64bits_digest(request->key.fingerprint),
        .frees_memory = strcmp(request->method, "DELETE") == 0,
        .reply = &request->reply,
        .text = &request->text,
    };
    switch (replay_cache_claim(request->service->replays, &claim, &request->fault)) {
    case REPLAY_CLAIMED:
        request->key.claimed = true;
        return request->key.guarded(request);
    case REPLAY_RUNNING:
        request->next = claim_key;
        request->wait = WAIT_KEY;
        return true;
    case REPLAY_ANSWERED:
        reply_header(&request->reply, "Idempotent-Replayed", "true");
        return true;
    case REPLAY_REFUSED:
        break;
    }
    return false;
}

bool idempotency_guard(http_request *request, request_step *step)
{
    request->key.guarded = step;
    return request->key.given ? claim_key(request) : step(request);
}

bool request_idempotent(http_request *request, const char *key, request_step *step)
{
    if (request->key.given)
        return step(request);
    return set_key(request, key) && idempotency_guard(request, step);
}

void idempotency_end(http_request *request)
{
    unsigned status = request->reply.status;
    bool took_effect = status != 0 && (status < 300 || (request->effect == EFFECT_ALWAYS &&
                                                        request->fault.cause != WIRE_UNAVAILABLE));
    if (request->key.claimed && took_effect)
        replay_cache_remember(request->service->replays, request->key.id, &request->reply,
                              request->effect == EFFECT_NONE);
    else if (request->key.claimed)
        replay_cache_forget(request->service->replays, request->key.id);
    XXH3_freeState(request->key.fingerprint);
    request->key = (request_key){0};
}
