/* How the other calls add themselves to a batch. */
#ifndef CLIENT_BATCH_H
#define CLIENT_BATCH_H

#include "send.h"

/* Opens an item with its first member. The others go into the request that this returns. */
scd_request *scd_batch_begin(scd_batch *batch, const char *kind, const char *subject);

typedef struct scd_item_options {
    const char *if_match, *if_none_match, *idempotency_key;
    const scd_operand *out; /* of a call; else NULL */
} scd_item_options;

/* Closes the item, and makes its outcome the client's last reply. */
scd_status scd_batch_end(scd_client *client, scd_batch *batch, scd_item_options options);

#endif
