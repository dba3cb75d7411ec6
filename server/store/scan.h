/*
 * A scan: the tensors without a ttl, all as of one moment, without stopping any writer.
 *
 * The moment is a consistent cut in the order of claims. A scan begins a new epoch, and a claim
 * notes the epoch in which it was queued. The scan must see the changes of all earlier claims and
 * of no later one. It visits the names in order, at its own pace, and takes a reader of each
 * tensor. It cannot pass a name while an earlier write claim is queued there. If a later claim is
 * about to change a name that the scan has not reached, the writer takes the reader for it first.
 *
 * Invariant: an entry's `epoch` is that of the last claim that began to change it. So the entry is
 * as it was at the cut exactly if its epoch is below the scan's, and it is taken only once.
 *
 * Any number of scans may run at once. One thread at a time uses each.
 */
#ifndef SERVER_STORE_SCAN_H
#define SERVER_STORE_SCAN_H

#include "proto/tensor/params.h"
#include "server/store/store.h"

typedef struct st_scanned {
    STAILQ_ENTRY(st_scanned) link;
    st_tensor *tensor; /* for its layout and metadata; its bytes may have changed or gone */
    uint64_t version;
    st_reader *reader; /* NULL if `skip_bytes` said so */
    char name[];
} st_scanned;

typedef struct st_scan {
    /* Set by the caller, who zeroes the rest. `skip_bytes` may be NULL, and runs on any thread. */
    st_store *store;
    const char *prefix;
    bool (*skip_bytes)(const void *context, const st_tensor *tensor);
    const void *context;

    char blocked_at[WIRE_NAME_MAX + 1]; /* see st_scan_next */

    /* Private. */
    LIST_ENTRY(st_scan) link;
    uint64_t epoch;
    char cursor[WIRE_NAME_MAX + 1]; /* the last name visited */
    STAILQ_HEAD(, st_scanned) taken;
    wire_fault fault;
} st_scan;

void st_scan_begin(st_scan *scan);

/*
 * The next tensor, in no particular order, for the caller to release. It never waits. With NULL,
 * `blocked_at` is either a name whose earlier writers must finish before the scan can go on, or ""
 * if the scan is complete or has failed.
 */
st_scanned *st_scan_next(st_scan *scan);
void st_scanned_release(st_scanned *scanned);

/* Reports whether it failed, and leaves `fault` alone if not. */
bool st_scan_end(st_scan *scan, wire_fault *fault);

/* For commit.c, with a granted write claim. */
static inline bool st_scans_may_need(const st_claim *claim)
{
    return claim->entry->epoch != claim->epoch;
}

void st_scans_before_change(st_store *store, const st_claim *claim);

#endif
