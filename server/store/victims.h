/*
 * Chooses the rows that a keyed table is to lose, and takes them out.
 *
 * The table stays dense: each hole is filled with a row from its end, both in rising order. So the
 * order of the rows depends only on which ones go.
 */
#ifndef SERVER_STORE_VICTIMS_H
#define SERVER_STORE_VICTIMS_H

#include "server/store/table.h"
#include "server/store/transaction.h"

/* Set the first three, and zero the rest. */
typedef struct st_victims {
    st_tensor *table;
    sc_runtime *runtime; /* whose idle workers help */
    int64_t rows;        /* those that the table has, and any that are staged after them */

    int64_t count, holes; /* the first `holes` lie among the rows that are left */

    /* Private. */
    st_buffer list;   /* their rows, rising */
    st_buffer movers; /* for each hole, the row that fills it */
} st_victims;

/* One of these chooses them. `rows` may repeat, and a negative one is passed over. */
bool st_victims_named(st_victims *self, const int32_t *rows, int64_t count, wire_fault *fault);

/* Those whose last write came before write number `first`. */
bool st_victims_idle(st_victims *self, int64_t first, wire_fault *fault);

/* By last write and then id, until `keep` are left. It spares `rows`, which has all staged ones. */
bool st_victims_oldest(st_victims *self, int64_t keep, const int32_t *rows, int64_t count,
                       wire_fault *fault);

/* Moves the rows and mends the map. With `holes`, it needs an overwrite of each part with rows. */
void st_victims_remove(const st_victims *self, st_change *const changes[WIRE_PARTS]);

void st_victims_release(st_victims *self);

#endif
