#include "server/http/idempotency.h"

#include "server/persist/record.h"

#include <string.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

enum { LONGEST_KEY = 255 };

/* The headers that change what a request means. */
static const char *const fingerprinted_headers[] = {"If-Match", "If-None-Match",
                                                    WIRE_HEADER_JSON_LENGTH, NULL};

bool idempotency_set_key(http_request *request, const char *key)
{
    size_t length = strlen(key);
    if (length == 0 || length > LONGEST_KEY)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, NULL,
                         "the idempotency key has %zu bytes, but must have 1 to %d", length,
                         LONGEST_KEY);
    request->idempotency.id = replay_cache_id_of(key, request->caller.rights.owner);
    request->idempotency.has_key = true;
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
    request->idempotency.fingerprint = XXH3_createState();
    if (!request->idempotency.fingerprint)
        return WIRE_FAIL(&request->fault, WIRE_NO_SPACE, NULL, "the system is out of memory");
    XXH3_64bits_reset(request->idempotency.fingerprint);
    feed_string(request, request->method);
    feed_string(request, request->uri);
    for (const char *const *name = fingerprinted_headers; *name; name++)
        feed_string(request, request_header(request, *name));
    return !key || idempotency_set_key(request, key);
}

void idempotency_feed(http_request *request, const void *bytes, size_t size)
{
    if (request->idempotency.fingerprint)
        XXH3_64bits_update(request->idempotency.fingerprint, bytes, size);
}

bool idempotency_may_repeat(const http_request *request)
{
    return request->idempotency.has_key &&
           replay_cache_has(request->service->replays, request->idempotency.id);
}

/* Has the route answer as it would have, from the receipt in request->text. */
static replay_verdict recall(http_request *request)
{
    st_item item;
    wire_span encoded = {request->text.at, request->text.size};
    if (!st_item_take(&encoded, &item) || !request->route->recall) {
        wire_fault_set(&request->fault, WIRE_BUG, NULL, "the key's receipt does not fit its route");
        return REPLAY_REFUSED;
    }
    st_result_recall(request->service->state, &item.receipt, &request->result);
    request->idempotency.queued = item.receipt.queued;
    wire_text_release(&request->text);
    return request->route->recall(request) ? REPLAY_ANSWERED : REPLAY_REFUSED;
}

replay_verdict idempotency_claim(http_request *request)
{
    request_idempotency *own = &request->idempotency;
    if (!own->has_key)
        return REPLAY_CLAIMED;
    replay_claim claim = {
        .id = own->id,
        .fingerprint = XXH3_64bits_digest(own->fingerprint),
        .frees_memory = strcmp(request->method, "DELETE") == 0,
        .reply = &request->reply,
        .text = &request->text,
    };
    replay_verdict verdict = replay_cache_claim(request->service->replays, &claim, &request->fault);
    own->claimed = verdict == REPLAY_CLAIMED;
    own->key = (st_key){{own->id.low, own->id.high}, claim.fingerprint};
    if (verdict == REPLAY_RECALLED)
        verdict = recall(request);
    if (verdict == REPLAY_ANSWERED)
        reply_header(&request->reply, "Idempotent-Replayed", "true");
    return verdict;
}

const st_key *idempotency_key(const http_request *request)
{
    return request->idempotency.claimed ? &request->idempotency.key : NULL;
}

void idempotency_await(http_request *request, void (*wake)(void *request))
{
    request_idempotency *own = &request->idempotency;
    own->waiter = (replay_waiter){.wake = wake, .context = request};
    replay_cache_await(request->service->replays, own->id, &own->waiter);
}

void idempotency_end(http_request *request)
{
    unsigned status = request->reply.status;
    bool took_effect = status != 0 && (status < 300 || (request->effect == EFFECT_ALWAYS &&
                                                        request->fault.cause != WIRE_UNAVAILABLE));
    if (request->idempotency.claimed)
        replay_cache_settle(request->service->replays, request->idempotency.id,
                            took_effect ? &request->reply : NULL, request->effect == EFFECT_NONE);
    XXH3_freeState(request->idempotency.fingerprint);
    request->idempotency = (request_idempotency){0};
}
