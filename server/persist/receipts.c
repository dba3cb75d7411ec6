#include "server/persist/receipts.h"

#include <stdlib.h>

void st_receipts_init(st_receipts *receipts)
{
    *receipts =
        (st_receipts){PTHREAD_MUTEX_INITIALIZER, STAILQ_HEAD_INITIALIZER(receipts->list), 0};
}

static size_t encode(const st_receipt *receipt, char *out)
{
    st_encoder encoder = {.chunk = out};
    st_item_encode(&encoder, &(st_item){ST_ITEM_RECEIPT, .receipt = *receipt});
    return encoder.size;
}

st_kept_receipt *st_receipt_allocate(const st_receipt *receipt)
{
    return malloc(sizeof(st_kept_receipt) + encode(receipt, NULL));
}

void st_receipts_add(st_receipts *receipts, st_kept_receipt *kept, const st_receipt *receipt,
                     uint64_t position)
{
    kept->position = position;
    kept->expires = receipt->expires;
    kept->size = encode(receipt, kept->item);
    receipts->bytes += kept->size;
    pthread_mutex_lock(&receipts->lock);
    STAILQ_INSERT_TAIL(&receipts->list, kept, link);
    pthread_mutex_unlock(&receipts->lock);
}

void st_receipts_expire(st_receipts *receipts, uint64_t now)
{
    for (;;) {
        pthread_mutex_lock(&receipts->lock);
        st_kept_receipt *first = STAILQ_FIRST(&receipts->list);
        bool expired = first && first->expires <= now;
        if (expired)
            STAILQ_REMOVE_HEAD(&receipts->list, link);
        pthread_mutex_unlock(&receipts->lock);
        if (!expired)
            return;
        receipts->bytes -= first->size;
        free(first);
    }
}

const st_kept_receipt *st_receipts_next(st_receipts *receipts, const st_kept_receipt *kept)
{
    pthread_mutex_lock(&receipts->lock);
    kept = kept ? STAILQ_NEXT(kept, link) : STAILQ_FIRST(&receipts->list);
    pthread_mutex_unlock(&receipts->lock);
    return kept;
}
