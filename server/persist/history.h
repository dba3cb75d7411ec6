/* The beginning and the end of a leader's history (lineage.h), and when its store id changes. */
#ifndef SERVER_PERSIST_HISTORY_H
#define SERVER_PERSIST_HISTORY_H

#include "server/persist/redo.h"

typedef struct st_history_start {
    uint64_t new_id;     /* for the store, if it has none or may have lost an answered write */
    bool lossy;          /* see st_identity */
    const char *standby; /* NULL, or the name of one to have from now on */
    bool is_logged;      /* or else the caller takes a checkpoint next */
} st_history_start;

/* At start-up, with the journal attached. */
bool st_history_begin(st_redo *redo, st_history_start start, wire_fault *fault);

/* At a stop. A lazy log that has been flushed to its end has lost nothing, so the id can stay. */
bool st_history_close(st_redo *redo);

/* For a follower that applies no more records. Only the standby keeps the id. */
bool st_history_promote(st_redo *redo, bool lossy, wire_fault *fault);

#endif
