/*
 * What the commit point asks of a write-ahead log. server/persist/redo.c implements it.
 *
 * A position counts the bytes that the log has ever taken. A reply may show a change once the log
 * is safe up to the position at which the change's record ends.
 */
#ifndef SERVER_STORE_JOURNAL_H
#define SERVER_STORE_JOURNAL_H

#include "server/store/commit.h"

struct st_journal {
    /* Makes an overwrite's room enough for a record with so many bytes of ranges. */
    bool (*reserve)(st_journal *journal, st_change *change, uint64_t bytes, wire_fault *fault);

    /* Records the changes that are `logged`, and applies all of them with st_apply. */
    bool (*commit)(st_journal *journal, st_change *changes, size_t count, wire_fault *fault);

    void (*release)(st_journal *journal, st_room *room);
};

/* Gives a record its place in the log, under the store's lock. Returns where it will end. */
typedef uint64_t st_place_fn(void *context);

/* Makes the changes take effect, or refuses them all. `place`, unless NULL, runs if they do. */
bool st_apply(st_store *store, st_change *changes, size_t count, st_place_fn *place, void *context,
              wire_fault *fault);

/* Only while no command runs. `journal` may be NULL. */
void st_store_set_journal(st_store *store, st_journal *journal);

/* With the lock: sees to it that new versions are above this one. */
void st_store_skip_versions(st_store *store, uint64_t last_used);

#endif
