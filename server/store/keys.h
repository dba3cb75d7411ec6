/*
 * The idempotency keys, and what the requests that took effect under them are remembered by: a
 * receipt, which the log keeps too, and the reply itself if the receipt does not tell all of it.
 * A batch's receipt comes with the descriptions of its outputs. All are only bytes here. Any thread
 * may call these.
 *
 * Invariants:
 * - At most one request runs under a key. Its repeats wait, and then claim again.
 * - A request that took effect is always remembered. Its claim reserves room for that, so a full
 *   table refuses a request before it runs, and never forgets a key early.
 * - Waiters are woken outside the table's lock.
 */
#ifndef SERVER_STORE_KEYS_H
#define SERVER_STORE_KEYS_H

#include "proto/text/text.h"
#include "server/memory/memory.h"

typedef struct st_keys st_keys;
typedef struct st_key st_key;

/* The same in every run, since the log keeps it. */
typedef struct st_key_id {
    uint64_t hash[2];     /* of the client's text and token */
    uint64_t fingerprint; /* of the request */
} st_key_id;

/* `capacity` is in bytes. Beyond the first 16 MiB they are taken from `memory`. NULL on failure. */
st_keys *st_keys_create(st_memory *memory, uint64_t capacity, uint64_t ttl_ms);

/* Accepts NULL. No key is held. */
void st_keys_destroy(st_keys *keys);

/* To be called now and then, so that a quiet daemon gives the memory back. */
void st_keys_expire(st_keys *keys);

/* Forgets every key. None is held. */
void st_keys_clear(st_keys *keys);

/* It looks at the hash alone. */
bool st_keys_has(st_keys *keys, const st_key_id *id);

typedef enum st_key_verdict {
    ST_KEY_CLAIMED, /* go ahead, then call st_key_finish */
    ST_KEY_RUNNING, /* the same request is under way: call st_keys_await, then claim again */
    ST_KEY_KNOWN,   /* it has taken effect: answer from st_key_outcome, then call st_key_release */
    ST_KEY_REFUSED,
} st_key_verdict;

/* Sets `*key` if it is claimed or known. What `frees_memory` may claim when the budget is spent. */
st_key_verdict st_keys_claim(st_keys *keys, const st_key_id *id, bool frees_memory, st_key **key,
                             wire_fault *fault);

typedef struct st_key_waiter {
    void (*wake)(void *context);
    void *context;
    struct st_key_waiter *next; /* private */
} st_key_waiter;

/* Wakes the waiter once the key is not running: here, or later on any thread. */
void st_keys_await(st_keys *keys, const st_key_id *id, st_key_waiter *waiter);

enum { ST_KEY_ROOM = 1536 }; /* this much can always be remembered */

typedef struct st_outcome {
    wire_span receipt;
    wire_span head, body; /* of the reply; both are empty if it is not kept */
} st_outcome;

/* For a claimed key, once, before its batch changes anything. The bytes are copied. */
bool st_key_set_outputs(st_keys *keys, st_key *key, wire_span outputs, wire_fault *fault);

/* For a held key. Empty unless they were set. */
wire_span st_key_outputs(const st_key *key);

/* For a claimed key. False, with nothing changed, if there is no room for so much. */
bool st_key_remember(st_keys *keys, st_key *key, st_outcome outcome);

/* For a known key. Valid until that is released. */
st_outcome st_key_outcome(const st_key *key);

/* Ends a claim and releases the key, which is forgotten unless it was remembered or committed. */
void st_key_finish(st_keys *keys, st_key *key);

/* For a call on a stream, which commits after its request has finished. */
void st_key_hold(st_keys *keys, st_key *key);
void st_key_release(st_keys *keys, st_key *key);

/* The rest is for the data folder. */

typedef struct st_logged_key {
    st_key_id id;
    uint64_t expires; /* in milliseconds of the Unix epoch */
    wire_span receipt, outputs;
} st_logged_key;

/* What a record will say of a held key, but for the receipt. */
st_logged_key st_key_describe(const st_keys *keys, const st_key *key);

/* Notes that a transaction of that epoch has logged the held key. */
void st_key_commit(st_keys *keys, st_key *key, wire_span receipt, uint64_t epoch);

/* Remembers a key from the log, whatever the capacity, and for no longer than a new one. */
bool st_keys_restore(st_keys *keys, const st_logged_key *logged, wire_fault *fault);

typedef bool st_key_fn(void *context, const st_logged_key *logged);

/* Visits the keys that were logged before `epoch`, until `visit` fails. One thread at a time. */
bool st_keys_each(st_keys *keys, uint64_t epoch, st_key_fn *visit, void *context);

/* About what the logged keys take in a checkpoint. */
uint64_t st_keys_logged_bytes(st_keys *keys);

#endif
