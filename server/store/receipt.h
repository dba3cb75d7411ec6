/*
 * A receipt: what a request with an idempotency key did, in few enough bytes for the log. A repeat
 * is answered from it, after a restart too.
 */
#ifndef SERVER_STORE_RECEIPT_H
#define SERVER_STORE_RECEIPT_H

#include "proto/tensor/params.h"
#include "server/store/tensor.h"

typedef struct st_receipt {
    struct st_key *key; /* under which the request runs: see keys.h */

    /* The rights that a repeat needs. A token that reaches `scope` reaches every name it used. */
    char scope[WIRE_NAME_MAX + 2]; /* "" if it used none */
    bool writes;

    /* The tensor that its reply describes. */
    const char *name; /* borrowed; "" if it was not stored */
    sc_layout layout; /* only the dtype and the shape are kept */
    st_version version;
    bool created;
    bool queued; /* the call went to a stream, so the reply has no version */
} st_receipt;

#endif
