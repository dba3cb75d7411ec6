/* The store's own struct. */
#ifndef SERVER_STORE_INTERNAL_H
#define SERVER_STORE_INTERNAL_H

#ifndef ST_BUILDING_STORE
#error "only server/store may include this header"
#endif

#include "server/store/store.h"

struct st_store {
    st_memory *memory;
    uint64_t max_tensors;
    _Atomic uint64_t id;
    uint64_t history;             /* of the versions that this run gives */
    _Atomic uint64_t last_number; /* of a version or an id */
    st_keys *keys;
    st_readers readers;
    st_journal *journal; /* or NULL */

    pthread_mutex_t scan_lock; /* guards the scans, and the `epoch` of each entry */
    LIST_HEAD(, st_scan) scans;

    pthread_mutex_t lock; /* guards the rest */
    st_tree entries;      /* by name */
    st_tree ids;          /* the entries whose tensors have an id */
    st_sweeper sweeper;
    _Atomic uint64_t epoch;    /* how many scans have begun */
    uint64_t promised_tensors; /* new ones, that transactions have yet to commit */

    /* Only a commit changes these. */
    uint64_t tensor_count;
    uint64_t tensor_bytes;
    uint64_t durable_changes;
    uint64_t durable_bytes;
    uint64_t dropped_bytes;
    uint64_t loaded_at;  /* where the log ended once the tensors had been loaded */
    uint64_t logged_at;  /* where the log's last record ends */
    uint64_t removed_at; /* what that was at the last removal */
};

/* Gives up what adding it took, for a change that will not be made. */
void st_change_forgo(struct st_change *change);

/* For a commit. They move the entry's hold on its tensor out, if it has one, and in. */
st_tensor *st_entry_take(st_store *store, st_entry *entry);
void st_entry_give(st_store *store, st_entry *entry, st_tensor *tensor);

/* Likewise, once the entry's tensor has changed in place from a size of `before`. */
void st_entry_recount(st_store *store, st_entry *entry, st_size before);

#endif
