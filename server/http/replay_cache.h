/*
 * The replies of requests that took effect, by idempotency key. Any thread may call these.
 *
 * An entry is running from its claim until it is settled, and a remembered reply is
 * kept for a fixed time. The cache keeps these invariants:
 *
 * - At most one request runs under a key. Its repeats wait, and then claim again.
 * - A request that took effect is always remembered. Its claim reserves room for a summary, so a
 *   full cache refuses a request before it runs, and never evicts an entry early.
 * - Waiters are woken outside the cache's lock.
 */
#ifndef SERVER_HTTP_REPLAY_CACHE_H
#define SERVER_HTTP_REPLAY_CACHE_H

#include "server/http/reply.h"
#include "server/memory/memory.h"

typedef struct replay_cache replay_cache;

/* A hash of the client's text and token. The log keeps it, so it is the same in every run. */
typedef struct replay_id {
    uint64_t low, high;
} replay_id;

/* `capacity` is in bytes. Beyond the first 16 MiB they are taken from `memory`. NULL on failure. */
replay_cache *replay_cache_create(st_memory *memory, uint64_t capacity, uint64_t ttl_ms);

/* Accepts NULL. No entry is running. */
void replay_cache_destroy(replay_cache *cache);

/* `owner` is that of st_rights. No choice of `key` gives an id of another owner. */
replay_id replay_cache_id_of(const char *key, uint64_t owner);

/* An st_receipt_fn: remembers a request from before the restart, whatever the capacity. */
bool replay_cache_restore(void *cache, wire_span receipt);

bool replay_cache_has(replay_cache *cache, replay_id id);

typedef enum replay_verdict {
    REPLAY_CLAIMED, /* go ahead, then call replay_cache_settle */
    REPLAY_RUNNING, /* the same request is under way: call replay_cache_await, then claim again */
    REPLAY_ANSWERED,
    REPLAY_RECALLED, /* it took effect before a restart: its encoded receipt is in `text` */
    REPLAY_REFUSED,
} replay_verdict;

typedef struct replay_claim {
    replay_id id;
    uint64_t fingerprint; /* of the request */
    bool frees_memory;    /* such a request may claim even when the budget is spent */

    /* For REPLAY_ANSWERED: the first answer, with its body appended to `text`. */
    http_reply *reply;
    wire_text *text;
} replay_claim;

replay_verdict replay_cache_claim(replay_cache *cache, const replay_claim *claim,
                                  wire_fault *fault);

typedef struct replay_waiter {
    void (*wake)(void *context);
    void *context;
    struct replay_waiter *next; /* private */
} replay_waiter;

/* Wakes the waiter once the key is not running: here, or later on any thread. */
void replay_cache_await(replay_cache *cache, replay_id id, replay_waiter *waiter);

/*
 * Ends a claim. Keeps the whole reply if it is small, and otherwise its summary, or nothing if
 * `optional`. A NULL `reply` frees the key.
 */
void replay_cache_settle(replay_cache *cache, replay_id id, const http_reply *reply, bool optional);

/* To be called now and then, so that a quiet daemon gives the memory back. */
void replay_cache_expire(replay_cache *cache);

#endif
