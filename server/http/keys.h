/*
 * Idempotency keys: the answers of requests that took effect, each kept for a fixed time. Any
 * thread may call these.
 */
#ifndef SERVER_HTTP_KEYS_H
#define SERVER_HTTP_KEYS_H

#include "server/http/reply.h"
#include "server/memory/memory.h"

typedef struct key_table key_table;

/* A 128-bit hash of the client's text. */
typedef struct key_id {
    uint64_t low, high;
} key_id;

/* `capacity` is in bytes. Beyond the first 16 MiB they are taken from `memory`. NULL on failure. */
key_table *keys_create(st_memory *memory, uint64_t capacity, uint64_t ttl_ms);

/* Accepts NULL. Every claim has been settled. */
void keys_destroy(key_table *table);

key_id keys_id_of(const key_table *table, const char *key);

bool keys_contain(key_table *table, key_id id);

typedef enum key_verdict {
    KEY_CLAIMED, /* go ahead, then call keys_remember or keys_forget */
    KEY_RUNNING, /* the same request is under way: call keys_await, then claim again */
    KEY_ANSWERED,
    KEY_REFUSED,
} key_verdict;

typedef struct key_claim {
    key_id id;
    uint64_t fingerprint; /* of the request */
    bool frees_memory;    /* and so is let in when the budget is spent */

    /* For KEY_ANSWERED: the first answer, with its body appended to `text`. */
    http_reply *reply;
    wire_text *text;
} key_claim;

/* A claim sets room aside, so that remembering cannot fail. */
key_verdict keys_claim(key_table *table, const key_claim *claim, wire_fault *fault);

typedef struct key_waiter {
    void (*wake)(void *context);
    void *context;
    struct key_waiter *next; /* private */
} key_waiter;

/* Wakes the waiter once the key is not running: here, or later on any thread. */
void keys_await(key_table *table, key_id id, key_waiter *waiter);

/* Keeps the whole reply if it is small. Otherwise keeps the brief one, or if `optional` none. */
void keys_remember(key_table *table, key_id id, const http_reply *reply, bool optional);
void keys_forget(key_table *table, key_id id);

/* To be called now and then, so that a quiet daemon gives the memory back. */
void keys_expire(key_table *table);

#endif
