/*
 * A transaction: a command's claims, its changes to any number of tensors, their room in the log
 * and its receipt. Calls, uploads, renames, expiry and recovery all change the store through one.
 *
 *   claim the names (claim.h) -> admit -> begin -> add changes -> commit -> release the claims
 *                                                              \> abort  /
 *
 * Adding a change does all that can fail. It reserves memory, *room* (disk space in the log) and a
 * place among --max-tensors, and hands the old tensor to the scans that still need it. So a command
 * adds its overwrites before it writes a byte, a commit is never refused, and nothing is undone.
 * Before that, being admitted gives it an *allowance*: a share of the longest log that is allowed.
 *
 * Invariants: a change is made under a granted write claim on its name, so nobody sees it half
 * done. Commits run under the store's lock, so they have one order, which the log's records follow.
 * With a log (journal.h), a commit's changes to tensors without a ttl become one record.
 *
 * One thread at a time uses a transaction, without the store's lock.
 */
#ifndef SERVER_STORE_TRANSACTION_H
#define SERVER_STORE_TRANSACTION_H

#include "proto/tensor/tensor.h"
#include "server/store/claim.h"
#include "server/store/ranges.h"
#include "server/store/receipt.h"

typedef enum st_change_kind {
    ST_CHANGE_PUT,
    ST_CHANGE_REMOVE,
    ST_CHANGE_RENAME,
    ST_CHANGE_RESIZE, /* from here on the tensor stays the same one */
    ST_CHANGE_OVERWRITE,
} st_change_kind;

/* What makes some new bytes. All zero says nothing about a put, and gives a resize zeros. */
typedef struct st_filler {
    const wire_random *random; /* or NULL */
    wire_span pattern;         /* one element, or all the bytes */
} st_filler;

st_filler st_zeros_of(sc_dtype dtype);

typedef struct st_change {
    struct st_change *next;
    st_change_kind kind;
    st_entry *entry;   /* the name that changes */
    wire_part part;    /* of that name's tensor, if the change is to one */
    st_entry *source;  /* of a rename: the name that the tensor leaves */
    st_tensor *tensor; /* what the name or the part has afterwards; NULL after a removal */
    bool replaces;     /* it had a tensor before */
    bool is_implied;   /* by another change, and so not audited; the caller may set it */
    double ttl;        /* the tensor's, afterwards */
    st_version version;

    /*
     * Each is 0 unless there is such a tensor, and it has no ttl. Renaming tensor 7 over tensor 3
     * has 7, 7 and 3. Putting tensor 8 there has 8, 0 and 3. A part has its table's id.
     */
    uint64_t id;           /* the tensor's, afterwards */
    uint64_t old_id;       /* the same tensor's, before */
    uint64_t displaced_id; /* of another one, which had the name and is now gone */

    /* Of a put or a resize. */
    sc_layout layout; /* the tensor's, afterwards */
    uint64_t kept;    /* its first bytes, which the log already has */
    uint64_t lost;    /* the bytes that it had after those */
    st_filler filler; /* of the other bytes; with nothing in it, the log reads them */

    /* Of an overwrite. */
    st_ranges ranges; /* if it is `logged` */
    st_cow cow;
    bool has_readers; /* that still need some of its blocks */
    bool is_scratch;  /* the caller may set it, on a workspace: even an abort keeps its bytes */

    /* Private. */
    bool logged;
    struct st_change *earlier; /* under the same claim */
    st_tensor *table;          /* the name's tensor, afterwards */
    st_tensor *displaced;      /* from the commit until it is dropped */
    st_parts *parts;           /* for a table that has none yet */
    uint64_t capacity;         /* that a resized tensor had */

    /* The journal's. */
    struct st_file *file; /* where its bytes go, if they are too many for the log */
    wire_span data;
    uint64_t checksum;
} st_change;

/* Whether it gives the name another tensor, or none. */
static inline bool st_change_rebinds(const st_change *change)
{
    return !change->part && change->kind < ST_CHANGE_RESIZE;
}

/* Whether it concerns a tensor without a ttl. */
static inline bool st_change_is_durable(const st_change *change)
{
    return change->id || change->old_id || change->displaced_id;
}

/* Disk space that the log has set aside. All zero is none. */
typedef struct st_room {
    uint64_t bytes;
    unsigned round; /* private to the log */
} st_room;

/* Set `store`, and zero the rest. */
typedef struct st_transaction {
    st_store *store;
    st_claim_set claims;
    st_change *first, *last;
    st_version version;        /* that the changes get; recovery may set it before adding each */
    const st_receipt *receipt; /* the caller may set it before the first change, to be logged too */
    bool is_replayed;          /* it has passed the limits once, perhaps in another order */
    wire_span copied;          /* on a follower: its leader's items, which are logged as they are */
    uint64_t epoch;            /* the store's, when it began: see scan.h */

    /* Private. */
    uint64_t new_tensors;
    st_room room;
    uint64_t allowance; /* of the log's length */
    bool is_over;
} st_transaction;

/* A transaction that waits for a checkpoint to shorten the log. */
typedef struct st_admission {
    st_transaction *transaction;
    uint64_t bytes;                               /* the most that it will log, roughly */
    wire_fault *fault;                            /* set if the log cannot be shortened */
    void (*resume)(struct st_admission *waiting); /* on any thread; must not block */
    STAILQ_ENTRY(st_admission) link;              /* private */
} st_admission;

/*
 * Keeps the log within its bound, for a transaction whose claims are granted. After false, wait:
 * `resume` is then called once it has been admitted or refused.
 */
bool st_transaction_admit(st_admission *admission);
void st_transaction_await(st_admission *admission);

/* With all claims granted. From here on it waits for no other transaction and no checkpoint. */
void st_transaction_begin(st_transaction *self);

/* The claimed tensor or its part, as the changes so far leave it. NULL if there is none. */
st_tensor *st_transaction_tensor(const st_claim *claim, wire_part part);

/*
 * These add a change, and return NULL if it is refused. See st_claim_allows for changes to the same
 * name; a part may also be put once its table has been. What a filler points to is borrowed.
 */

/* Takes over the tensor even then. It has its final bytes, and may bring parts and its id. */
st_change *st_transaction_put(st_transaction *self, st_claim *claim, wire_part part,
                              st_tensor *tensor, st_filler made_by, wire_fault *fault);
st_change *st_transaction_remove(st_transaction *self, st_claim *claim, wire_part part,
                                 wire_fault *fault);
st_change *st_transaction_rename(st_transaction *self, st_claim *source, st_claim *target,
                                 double ttl, wire_fault *fault);

typedef struct st_resizing {
    int64_t rows;
    st_filler filler;
    /*
     * Or instead of a filler: zeros up to this many rows, which is no fewer than `rows`. They are
     * the caller's to write without announcing it, and nobody else sees them before the commit.
     */
    int64_t staged_rows;
} st_resizing;

/* In place, though the bytes may move. It comes before any overwrite of the tensor. */
st_change *st_transaction_resize(st_transaction *self, st_claim *claim, wire_part part,
                                 st_resizing resizing, wire_fault *fault);

enum {
    ST_RANGE_COST = 12,
    ST_LARGEST_LOGGED_PUT = 1 << 20, /* a larger tensor goes to a file of its own */
};

/* What an overwrite will write. */
typedef struct st_extent {
    int64_t base;    /* the byte of the tensor from which its offsets count */
    uint64_t bytes;  /* at most, counting ST_RANGE_COST for each range; UINT64_MAX if not known */
    uint64_t ranges; /* how many it expects to announce */
} st_extent;

/* The caller then announces each range with st_change_will_write, and writes it in place. */
st_change *st_transaction_overwrite(st_transaction *self, st_claim *claim, wire_part part,
                                    st_extent extent, wire_fault *fault);

/* An sc_write_fn, with an overwrite as its context. With nothing to copy it takes nanoseconds. */
void st_change_will_write(void *context, uint64_t offset, uint64_t size);

/* Overwrites all of the tensor, by exchanging its buffer with one of the same size. */
void st_change_swap(st_change *change, st_buffer *buffer);

/* False if nothing depends on an overwrite's ranges, so that the caller need not work them out. */
static inline bool st_change_is_watched(const st_change *change)
{
    return change->logged || change->has_readers;
}

/* Whether overwriting the claimed tensor may have to copy blocks. Accepts a NULL claim. */
bool st_overwrite_may_copy(const st_store *store, const st_claim *claim, wire_part part);

/* Makes all the changes take effect. They can still be read afterwards, but not their tensors. */
void st_transaction_commit(st_transaction *self);

/* Drops the changes, none of which has written anything. Does nothing after a commit. */
void st_transaction_abort(st_transaction *self);

/* Frees the changes and the claims, which are released, and leaves it ready for use. */
void st_transaction_free(st_transaction *self);

#endif
