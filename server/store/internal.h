/* The store's own struct. */
#ifndef SERVER_STORE_INTERNAL_H
#define SERVER_STORE_INTERNAL_H

#ifndef ST_BUILDING_STORE
#error "only server/store may include this header"
#endif

#include "server/store/lease.h"
#include "server/store/reader.h"

struct st_store {
    st_memory *memory;
    uint64_t max_tensors;
    st_readers readers;
    st_journal *journal; /* or NULL */

    pthread_mutex_t scan_lock; /* guards the scans, and the `epoch` of each entry */
    LIST_HEAD(, st_scan) scans;

    pthread_mutex_t lock; /* guards the rest */
    st_tree entries;      /* by name */
    st_sweeper sweeper;
    uint64_t epoch; /* how many scans have begun */

    /* Only st_commit changes these. */
    uint64_t tensor_count;
    uint64_t tensor_bytes;
    uint64_t last_version;
    uint64_t durable_changes;
    uint64_t durable_bytes;
    uint64_t dropped_bytes;
    uint64_t logged_at;  /* where the log's last record ends */
    uint64_t removed_at; /* what that was at the last removal */
};

#endif
