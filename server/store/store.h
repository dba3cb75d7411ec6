/*
 * The store: an index from names to tensors.
 *
 * One lock guards the index, the queues of claims and all leases. Nothing slow runs under it: no
 * copying, no walk over the index, and no allocation but the _fast kind. A tensor's contents are
 * guarded by claims (claim.h), and every change is part of a transaction (transaction.h).
 * docs/architecture.md gives the order of all locks.
 */
#ifndef SERVER_STORE_STORE_H
#define SERVER_STORE_STORE_H

#include "server/store/keys.h"
#include "server/store/lease.h"
#include "server/store/reader.h"

typedef struct st_store st_store;
typedef struct st_entry st_entry;
typedef struct st_journal st_journal;

typedef enum st_claim_use { ST_USE_NONE, ST_USE_IN_PLACE, ST_USE_REBOUND } st_claim_use;

/* The right to read or write one name, or a place in the queue for that right. */
typedef struct st_claim {
    TAILQ_ENTRY(st_claim) link; /* in the name's queue */
    struct st_claim_set *set;
    struct st_claim *next; /* in the set */
    st_node node;          /* likewise */
    st_entry *entry;
    st_tensor *pinned; /* NULL, or a held tensor to use in place of the entry's */
    unsigned moves;    /* those of `pinned`, when it was pinned */
    uint64_t epoch;    /* its transaction's, or UINT64_MAX until that has begun */
    st_claim_use use;  /* what its transaction has done to the name */
    unsigned item;     /* its command's: the first item of a batch to use it, counted from 1 */
    bool is_shared;    /* likewise: another item uses it too */
    struct st_change *last_change; /* that its transaction has added */
    bool writes;
    bool granted;
    char name[];
} st_claim;

/* A name. It also exists without a tensor while it is open, so that claims can queue for it. */
struct st_entry {
    st_node node;
    st_node id_node;
    st_lease lease;
    st_tensor *tensor; /* or NULL; read it with the lock or with a granted claim */
    size_t users;
    uint64_t epoch;                         /* of its last change: see scan.h */
    TAILQ_HEAD(st_claims, st_claim) claims; /* in order of arrival, so the granted ones first */
    char name[];
};

typedef struct st_store_stats {
    uint64_t tensors;
    uint64_t tensor_bytes;
    uint64_t durable_changes; /* rises with each change that a snapshot would show */
    uint64_t durable_bytes;   /* the footprints and names of the tensors without a ttl */
    uint64_t dropped_bytes;   /* of all such tensors that were ever deleted or replaced */
    uint64_t last_number;     /* of a version or an id */
    uint64_t history;
    uint64_t expired_leases;
    uint64_t evicted_readers;
} st_store_stats;

typedef struct st_store_options {
    uint64_t max_tensors;
    uint64_t key_bytes, key_ttl_ms; /* see st_keys_create */
    uint64_t seed;                  /* balances the index, and must be secret */
    uint64_t history;               /* random: see st_version */
    uint64_t id;                    /* until a data folder gives it another */
} st_store_options;

/* Starts the sweeper. NULL on failure. */
st_store *st_store_create(st_memory *memory, const st_store_options *options, wire_fault *fault);

/* The sweeper has been stopped, and no claim, reader or scan is left. */
void st_store_destroy(st_store *store);

/* Drops every tensor and key. No claim or scan is left, and no journal is attached. */
void st_store_clear(st_store *store);

/* It stays the same for as long as no answered write can have been lost. */
uint64_t st_store_id(const st_store *store);

st_memory *st_store_memory(st_store *store);
st_keys *st_store_keys(st_store *store);
st_readers *st_store_readers(st_store *store);
st_sweeper *st_store_sweeper(st_store *store);
st_store_stats st_store_stats_of(st_store *store);

/* Whether changes to tensors without a ttl go to a log. */
bool st_store_has_log(const st_store *store);

/* Always returns false. */
bool st_fail_no_tensor(wire_fault *fault, const char *field, const char *name);

/* The functions below these two need the lock. */
void st_store_lock(st_store *store);
void st_store_unlock(st_store *store);

/* Finds or adds the name, and keeps its tensor from expiring until it is closed. */
st_entry *st_entry_open(st_store *store, const char *name, wire_fault *fault);
void st_entry_close(st_store *store, st_entry *entry);

/* Renews the tensor's lease. NULL if there is none. */
st_tensor *st_store_find(st_store *store, const char *name);

/* The name whose tensor has this id, or NULL. */
st_entry *st_store_find_id(st_store *store, uint64_t id);

/* The first name that has `prefix` and comes after `after`, which may be "". Or NULL. */
st_entry *st_store_next(st_store *store, const char *prefix, const char *after);

/* The log's position up to which it has all that a name shows. Accepts a NULL tensor. */
uint64_t st_store_logged_at(const st_store *store, const st_tensor *tensor);

/* Refuses if `count` more tensors would pass the limit. */
bool st_store_has_room(const st_store *store, uint64_t count, wire_fault *fault);

#endif
