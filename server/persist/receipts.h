/*
 * The receipts of idempotency keys that have not expired, oldest first. The log holds them too, but
 * a checkpoint discards the log and so has to carry them over. They come from malloc, and are
 * fewer and smaller than the replies that --idempotency-memory bounds.
 *
 * Any thread may add one. All else is for one thread at a time.
 */
#ifndef SERVER_PERSIST_RECEIPTS_H
#define SERVER_PERSIST_RECEIPTS_H

#include "server/persist/record.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

typedef struct st_kept_receipt {
    STAILQ_ENTRY(st_kept_receipt) link;
    uint64_t position; /* of its record */
    uint64_t expires;
    size_t size;
    char item[]; /* encoded */
} st_kept_receipt;

typedef struct st_receipts {
    pthread_mutex_t lock;
    STAILQ_HEAD(, st_kept_receipt) list;
    _Atomic uint64_t bytes; /* of all the items */
} st_receipts;

void st_receipts_init(st_receipts *receipts);

/* Enough for st_receipts_add, to be freed unless it is added. NULL on failure. */
st_kept_receipt *st_receipt_allocate(const st_receipt *receipt);

/* Takes over `kept`. */
void st_receipts_add(st_receipts *receipts, st_kept_receipt *kept, const st_receipt *receipt,
                     uint64_t position);

/* Frees those that have expired at `now`, as far as they are in order. */
void st_receipts_expire(st_receipts *receipts, uint64_t now);

/* The first one, or the one after `kept`. NULL at the end. */
const st_kept_receipt *st_receipts_next(st_receipts *receipts, const st_kept_receipt *kept);

#endif
