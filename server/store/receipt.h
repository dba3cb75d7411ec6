/* What the log keeps of a request with an idempotency key, to answer a repeat after a restart. */
#ifndef SERVER_STORE_RECEIPT_H
#define SERVER_STORE_RECEIPT_H

#include <scatter/types.h>

#include <stdbool.h>
#include <stdint.h>

typedef struct st_key {
    uint64_t id[2];       /* a hash of the client's text, the same in every run */
    uint64_t fingerprint; /* of the request */
} st_key;

typedef struct st_receipt {
    st_key key;
    sc_layout layout; /* as the reply states it; only the dtype and the shape are kept */
    bool queued;      /* the call ran on a stream */

    /* The log fills in the rest. */
    bool created;
    const char *name;
    uint64_t version; /* 0 for a removal */
    uint64_t expires; /* in milliseconds of the Unix epoch */
} st_receipt;

#endif
