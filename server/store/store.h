/* The index of names. Unless stated, the caller holds the state's lock. */
#ifndef STATE_STORE_H
#define STATE_STORE_H

#include "server/store/tensor.h"

/*
 * A name. It is in the index while it has a tensor or a task mentions it, so that tasks can queue
 * for a tensor that does not exist yet.
 */
typedef struct st_entry {
    st_node node;
    st_lease lease;
    st_tensor *tensor; /* or NULL; a claim will do in place of the lock to look at it */
    size_t users;
    uint64_t epoch;                         /* of the last census that counted it */
    TAILQ_HEAD(st_claims, st_claim) claims; /* in order of arrival, so the granted ones first */
    char name[];
} st_entry;

/* Finds or adds the name, and keeps its tensor from expiring until it is closed. */
st_entry *st_entry_open(st_state *state, const char *name, wire_fault *fault);
void st_entry_close(st_state *state, st_entry *entry);

/* Renews it. NULL if there is none. */
st_tensor *st_store_find(st_state *state, const char *name);

/* Refuses one more tensor past the limit. */
bool st_store_has_room(const st_state *state, wire_fault *fault);

/*
 * With a write claim, and without the lock: the entry takes over `tensor`, which may be NULL, and
 * drops its old one. On failure `tensor` is dropped.
 */
bool st_entry_replace(st_state *state, st_entry *entry, st_tensor *tensor, wire_fault *fault);

/* At the end, when no other thread is left. */
void st_store_clear(st_state *state);

/* Always returns false. */
bool st_fail_no_tensor(wire_fault *fault, const char *field, const char *name);

#endif
