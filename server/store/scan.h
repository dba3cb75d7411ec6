/*
 * A scan: the tensors without a ttl, all as of one moment, without stopping any writer.
 *
 * The moment is a consistent cut among the transactions. A scan begins a new epoch, and a
 * transaction notes the epoch in which it began. The scan sees all the changes of the earlier ones
 * and none of the later ones. It visits the names in order, at its own pace, and takes a reader of
 * each tensor. It cannot pass a name that an earlier transaction is still writing. If a later one
 * is about to change a name that the scan has not reached, it takes the reader for the scan first.
 *
 * Invariant: an entry's `epoch` is that of the last transaction that began to change it. So the
 * entry is as it was at the cut exactly if its epoch is below the scan's, and is taken only once.
 *
 * Any number of scans may run at once. One thread at a time uses each.
 */
#ifndef SERVER_STORE_SCAN_H
#define SERVER_STORE_SCAN_H

#include "proto/tensor/params.h"
#include "server/store/prefix.h"

typedef struct st_scanned {
    STAILQ_ENTRY(st_scanned) link;
    st_tensor *tensor; /* for its metadata; its bytes may have changed or gone */
    sc_layout layout;
    uint64_t id;
    wire_part part;
    st_version version;
    st_reader *reader; /* NULL if the scan `skips_bytes` */
    char name[];       /* in full */
} st_scanned;

typedef struct st_scan {
    /* Set by the caller, who zeroes the rest. */
    st_store *store;
    const char *prefix;
    size_t word_end;  /* see st_prefix */
    bool skips_bytes; /* it takes no readers */

    char blocked_at[WIRE_NAME_MAX + 1]; /* see st_scan_next */
    uint64_t epoch;                     /* set by st_scan_begin */

    /* Private. */
    LIST_ENTRY(st_scan) link;
    char cursor[WIRE_NAME_MAX + 1]; /* the last name visited */
    STAILQ_HEAD(, st_scanned) taken;
    wire_fault fault;
} st_scan;

void st_scan_begin(st_scan *scan);

/*
 * The next tensor or part, for the caller to release. Parts follow their table, and there is no
 * other order. It never waits. With NULL, `blocked_at` is either a name whose earlier writers must
 * finish before the scan can go on, or "" if the scan is complete or has failed.
 */
st_scanned *st_scan_next(st_scan *scan);
void st_scanned_release(st_scanned *scanned);

/* Reports whether it failed, and leaves `fault` alone if not. */
bool st_scan_end(st_scan *scan, wire_fault *fault);

/* For a transaction that has begun, and one of its write claims. */
void st_scans_before_change(st_store *store, const st_claim *claim);

#endif
