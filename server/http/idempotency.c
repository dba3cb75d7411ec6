#include "server/http/idempotency.h"

#include "server/persist/item.h"

#include <string.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

enum { LONGEST_KEY = 255 };

/* The headers that change what a request means. */
static const char *const fingerprinted_headers[] = {"If-Match", "If-None-Match",
                                                    WIRE_HEADER_JSON_LENGTH, NULL};

static st_keys *keys_of(const http_request *request)
{
    return st_store_keys(st_state_store(request->service->state));
}

/* The hash is not cryptographic, so the owner has 48 bits that no choice of key can touch. */
static st_key_id id_of(const char *key, uint64_t owner)
{
    const uint64_t from_key = owner ? UINT16_MAX : UINT64_MAX;
    XXH128_hash_t hash = XXH3_128bits(key, strlen(key));
    return (st_key_id){.hash = {hash.low64, (hash.high64 & from_key) | (owner & ~from_key)}};
}

bool idempotency_set_key(http_request *request, const char *key)
{
    size_t length = strlen(key);
    if (length == 0 || length > LONGEST_KEY)
        return WIRE_FAIL(&request->fault, WIRE_INVALID, NULL,
                         "the idempotency key has %zu bytes, but must have 1 to %d", length,
                         LONGEST_KEY);
    request->idempotency.id = id_of(key, request->caller.rights.owner);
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
    return request->idempotency.has_key && st_keys_has(keys_of(request), &request->idempotency.id);
}

/* Repeating */

/* What is kept of a reply besides its body. Only as much of `headers` as is in use. */
typedef struct kept_head {
    const char *media_type;
    unsigned status;
    char headers[REPLY_HEADERS_MAX];
} kept_head;

bool idempotency_fail_memory(http_request *request)
{
    return WIRE_FAIL(&request->fault, WIRE_UNAVAILABLE, NULL,
                     "no memory to repeat the first answer");
}

static bool repeat_reply(http_request *request, st_outcome first)
{
    wire_text_append(&request->text, first.body.at, first.body.size);
    if (request->text.failed)
        return idempotency_fail_memory(request);
    kept_head head;
    memcpy(&head, first.head.at, first.head.size);
    http_reply *reply = &request->reply;
    reply->status = head.status;
    reply->media_type = head.media_type;
    reply->body = (wire_span){request->text.at, first.body.size};
    reply->headers_size = first.head.size - offsetof(kept_head, headers);
    memcpy(reply->headers, head.headers, reply->headers_size);
    return true;
}

static bool repeat(http_request *request, const st_key *key)
{
    st_outcome first = st_key_outcome(key);
    st_receipt receipt;
    wire_fault ignored;
    if (!st_receipt_unpack(first.receipt, &receipt) ||
        (first.head.size == 0 && !request->route->summarize))
        return WIRE_FAIL(&request->fault, WIRE_BUG, NULL,
                         "the key's receipt does not fit its route");
    if (request->caller.asks_follower && first.head.size == 0) /* only a write has no reply kept */
        return st_fail_follower(&request->fault);
    st_caller rights = {.rights = request->caller.rights};
    if (receipt.scope[0] && !st_caller_may_use(&rights, receipt.scope, receipt.writes, &ignored))
        return WIRE_FAIL(&request->fault, WIRE_FORBIDDEN, NULL,
                         "this request has taken effect under its idempotency key, but token "
                         "\"%s\" no longer has the rights that it needed",
                         request->caller.rights.name);
    if (first.head.size > 0)
        return repeat_reply(request, first);
    return st_result_recall(request->service->state, &receipt, st_key_outputs(key),
                            &request->result)
               ? request->route->summarize(request)
               : idempotency_fail_memory(request);
}

st_key_verdict idempotency_claim(http_request *request)
{
    request_idempotency *own = &request->idempotency;
    if (!own->has_key)
        return ST_KEY_CLAIMED;
    own->id.fingerprint = XXH3_64bits_digest(own->fingerprint);
    bool frees_memory = strcmp(request->method, "DELETE") == 0;
    st_key *key;
    st_key_verdict verdict =
        st_keys_claim(keys_of(request), &own->id, frees_memory, &key, &request->fault);
    if (verdict == ST_KEY_CLAIMED) {
        request->receipt = (st_receipt){.key = key};
        request->caller.receipt = &request->receipt;
    } else if (verdict == ST_KEY_KNOWN) {
        if (repeat(request, key))
            reply_header(&request->reply, "Idempotent-Replayed", "true");
        else
            verdict = ST_KEY_REFUSED;
        st_key_release(keys_of(request), key);
    }
    return verdict;
}

void idempotency_await(http_request *request, void (*wake)(void *request))
{
    request_idempotency *own = &request->idempotency;
    own->waiter = (st_key_waiter){.wake = wake, .context = request};
    st_keys_await(keys_of(request), &own->id, &own->waiter);
}

/* Remembering */

static bool remember_reply(http_request *request, wire_span receipt, const http_reply *reply)
{
    kept_head head = {reply->media_type, .status = reply->status};
    memcpy(head.headers, reply->headers, reply->headers_size);
    wire_span used = {(const char *)&head, offsetof(kept_head, headers) + reply->headers_size};
    return !reply->source.pull && st_key_remember(keys_of(request), request->receipt.key,
                                                  (st_outcome){receipt, used, reply->body});
}

/* The reply, unless the receipt tells as much. A request that changed nothing may be forgotten. */
static void remember(http_request *request)
{
    const http_reply *reply = &request->reply;
    st_packed_receipt packed;
    st_result_summarize(&request->result, &request->receipt);
    wire_span receipt = st_receipt_pack(&request->receipt, &packed);
    if (!reply->is_summary &&
        (remember_reply(request, receipt, reply) || request->effect == EFFECT_NONE))
        return;
    if (request->route->summarize)
        st_key_remember(keys_of(request), request->receipt.key, (st_outcome){.receipt = receipt});
    else
        remember_reply(request, receipt,
                       &(http_reply){reply->status, MEDIA_JSON, .body = {"{}", 2}});
}

void idempotency_end(http_request *request)
{
    unsigned status = request->reply.status;
    bool took_effect = status != 0 && (status < 300 || (request->effect == EFFECT_ALWAYS &&
                                                        request->fault.cause != WIRE_UNAVAILABLE));
    if (request->caller.receipt) {
        if (took_effect)
            remember(request);
        st_key_finish(keys_of(request), request->receipt.key);
    }
    XXH3_freeState(request->idempotency.fingerprint);
    request->idempotency = (request_idempotency){0};
    request->caller.receipt = NULL;
}
