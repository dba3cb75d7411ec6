/*
 * What the log says of itself, rather than of tensors. A follower has its leader's, from its log.
 *
 * Each start of a leader, and each promotion, begins a *history*. The ones before it are its
 * *ancestors*, each up to the position at which the next one forked from it. So a history and a
 * position name one state of the tensors, even among restored copies of a folder, and a leader can
 * tell whether that state is one that it has passed through.
 *
 * The *role* has the term, which a promotion raises, and says which follower is the standby.
 *
 * Any thread may call these.
 */
#ifndef SERVER_PERSIST_LINEAGE_H
#define SERVER_PERSIST_LINEAGE_H

#include "server/persist/item.h"

enum { ST_KNOWN_ANCESTORS = 1024 };

/* Start with st_lineage_init. */
typedef struct st_lineage {
    /* Held from a look at the rest until the record of its change is flushed. Before `lock`. */
    pthread_mutex_t changing;

    pthread_mutex_t lock; /* guards the rest; the holder of `changing` may read it without */
    st_identity identity;
    st_role role;
    _Atomic uint64_t term; /* the role's, for every reply */
    uint64_t ancestor_count;
    st_ancestor ancestors[ST_KNOWN_ANCESTORS]; /* the latest, by their number modulo the count */
} st_lineage;

void st_lineage_init(st_lineage *self);

/* Takes an IDENTITY, an ANCESTOR or a ROLE. */
void st_lineage_note(st_lineage *self, const st_item *item);

typedef bool st_item_fn(void *context, const st_item *item);

/* For a checkpoint. Gives all of it as items, until `visit` fails. */
bool st_lineage_each(st_lineage *self, st_item_fn *visit, void *context);

/* Whether a log that has been flushed so far has passed through this state. */
bool st_lineage_includes(st_lineage *self, uint64_t flushed, uint64_t history, uint64_t position);

st_identity st_lineage_identity(st_lineage *self);
st_role st_lineage_role(st_lineage *self);

#endif
