/*
 * What a transaction asks of the data folder. It is a table of functions because the store lies
 * below server/persist, where redo.c fills it in.
 *
 * A position counts the bytes that the log has ever taken. A reply may show a change once the log
 * is safe up to the position at which the change's record ends.
 */
#ifndef SERVER_STORE_JOURNAL_H
#define SERVER_STORE_JOURNAL_H

#include "server/store/transaction.h"

struct st_journal {
    /* Refuses a change that cannot be kept, or adds its room. `bytes` is that of an st_extent. */
    bool (*reserve)(st_journal *journal, st_transaction *transaction, st_change *change,
                    uint64_t bytes, wire_fault *fault);

    /* The rest are NULL for a folder without a log. The first two are st_transaction's. */
    bool (*admit)(st_journal *journal, st_admission *admission);
    void (*await)(st_journal *journal, st_admission *admission);

    /* Records the `logged` changes or the `copied` items, and calls st_transaction_apply. */
    void (*commit)(st_journal *journal, st_transaction *transaction);

    /* These give back what was not used: a change's file, and the room and the allowance. */
    void (*discard)(st_journal *journal, st_change *change);
    void (*release)(st_journal *journal, st_transaction *transaction);
};

/* Gives a record its place in the log, under the store's lock. Returns where it will end. */
typedef uint64_t st_place_fn(void *context);

/* Makes the changes take effect, and runs `place`, unless NULL, at the same instant. */
void st_transaction_apply(st_transaction *self, st_place_fn *place, void *context);

/* While no command runs. `journal` may be NULL. Its log has all the tensors up to `position`. */
void st_store_set_journal(st_store *store, st_journal *journal, uint64_t position);

void st_store_set_id(st_store *store, uint64_t id);

/*
 * While no other transaction writes: sees to it that new ids and versions are above `number`, and
 * that the epoch is no lower.
 */
void st_store_advance(st_store *store, uint64_t number, uint64_t epoch);

#endif
