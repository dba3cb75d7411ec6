/*
 * The commit point. Every change to the store is an st_change, and takes effect in st_commit.
 *
 *   create, replace   st_change_put, st_commit
 *   delete            st_change_remove, st_commit
 *   rename            st_change_remove, st_change_put of the same tensor, one st_commit
 *   overwrite         st_change_overwrite, st_change_reserve, st_change_will_write for each
 *                     range, write, st_commit
 *   expire            a removal that the sweeper commits, once no command uses the name
 *
 * Beginning a change hands the old tensor to the scans that still need it, and announcing a range
 * copies it for the readers that still need it. Committing gives each change its version, and
 * updates the index, the leases and the count by which snapshots know that they are stale. With a
 * log (journal.h), the changes of one commit to tensors without a ttl become one record.
 *
 * Invariants: a change is made under a granted write claim on its name, so nobody sees it half
 * done. Commits run under the store's lock, so they have one order, which versions and records
 * follow. The changes of one commit take effect together or not at all.
 */
#ifndef SERVER_STORE_COMMIT_H
#define SERVER_STORE_COMMIT_H

#include "server/store/claim.h"
#include "server/store/ranges.h"
#include "server/store/receipt.h"

typedef enum st_change_kind { ST_CHANGE_PUT, ST_CHANGE_REMOVE, ST_CHANGE_OVERWRITE } st_change_kind;

/* Disk space that the log has set aside. All zero is none. */
typedef struct st_room {
    uint64_t bytes;
    unsigned round; /* private to the log */
} st_room;

typedef struct st_change {
    st_change_kind kind;
    bool logged;      /* it goes to the log, and so `ranges` and `room` are in use */
    bool has_readers; /* that still need some blocks of the tensor that is overwritten */
    st_entry *entry;
    st_tensor *owned; /* the tensor to put; once committed, the one that the change displaced */
    st_cow cow;       /* the tensor that is overwritten */
    uint64_t version; /* set by the commit, unless recovery has set it before */

    /* How a put's bytes came about, so that the log need not hold them. */
    const st_entry *source;           /* NULL, or see st_change_inherit */
    uint64_t kept;                    /* the bytes that are the source's */
    const struct wire_random *random; /* the caller may set it, if it drew all the other cells */

    const st_receipt *receipt; /* the caller may set it, on the change that its reply is about */
    st_ranges ranges;
    st_room room;
} st_change;

/* Takes over `tensor`. */
st_change st_change_put(st_store *store, const st_claim *claim, st_tensor *tensor);
st_change st_change_remove(st_store *store, const st_claim *claim);

/*
 * Says that a put's tensor begins with the bytes of `source`'s, as far as both reach. The same
 * commit replaces or removes that one, and the put is its last change.
 */
void st_change_inherit(st_change *put, const st_claim *source);

/*
 * Begins to change the claimed tensor in place. Offsets will count from byte `base`. Returns false
 * if nothing depends on the ranges, so that the caller need not work them out.
 */
bool st_change_overwrite(st_change *change, st_store *store, const st_claim *claim, int64_t base);

/*
 * Sets aside room in the log for ranges that take at most `bytes`, counting ST_RANGE_COST for each.
 * After a refusal, abort the change.
 */
bool st_change_reserve(st_store *store, st_change *change, uint64_t bytes, wire_fault *fault);

enum { ST_RANGE_COST = 12 };

/* An sc_write_fn, with an overwrite as its context. With nothing to copy it takes nanoseconds. */
void st_change_will_write(void *context, uint64_t offset, uint64_t size);

/* Whether overwriting the claimed tensor may have to copy blocks. Accepts NULL. */
bool st_overwrite_may_copy(const st_claim *claim);

/*
 * Commits and ends the changes, without the lock. A put or a removal can be refused, and an
 * overwrite cannot be undone, so one commit never has both.
 */
bool st_commit(st_store *store, st_change *changes, size_t count, wire_fault *fault);

/* Ends changes without committing them. Nothing may have been written. */
void st_changes_abort(st_store *store, st_change *changes, size_t count);

#endif
