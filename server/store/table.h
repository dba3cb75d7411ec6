/*
 * What a table's parts mean.
 *
 * An optimiser's state has a row for each of the table's, but for Adam's count of steps. A *keyed*
 * table is dense too. Its part `ids` names each row, and `last_write` has the number of the last
 * write that named it. `writes` counts those, and `settings` has the JSON text of its limits and
 * initial values. So the log, checkpoints and exports know only of parts. The map from ids to rows
 * is derived from them, and is never stored.
 */
#ifndef SERVER_STORE_TABLE_H
#define SERVER_STORE_TABLE_H

#include "proto/tensor/keyed.h"
#include "server/store/id_map.h"
#include "server/store/tensor.h"

typedef struct st_keyed {
    wire_table_settings settings;
    st_id_map map; /* guarded as the table's bytes are */
} st_keyed;

/* NULL unless the tensor is a keyed table. Accepts NULL. */
static inline st_keyed *st_keyed_of(const st_tensor *tensor)
{
    return tensor && tensor->parts ? tensor->parts->keyed : NULL;
}

static inline bool st_part_has_rows(wire_part part)
{
    return part != WIRE_ADAM_STEP && part < WIRE_WRITES;
}

/* What a part of a table with rows must look like. That of `settings` may have any length. */
sc_layout st_part_layout(const sc_layout *table, wire_part part);

/* Refuses a layout that is not st_part_layout's, and a table that can have no such part. */
bool st_part_fits(const sc_layout *table, wire_part part, const sc_layout *layout,
                  wire_fault *fault);

/* A part of zeros, for the caller to attach or put. NULL on failure. */
st_tensor *st_part_create(const st_tensor *table, wire_part part, wire_fault *fault);

/* The functions below are for a table that nobody else uses yet. */

/* Makes an empty table keyed. */
bool st_table_make_keyed(st_tensor *table, const wire_table_settings *settings, wire_fault *fault);

/* For one that was loaded or imported: checks its parts, and builds the map if it is keyed. */
bool st_table_open(st_tensor *table, wire_fault *fault);

/* Accepts NULL. */
void st_keyed_destroy(st_memory *memory, st_keyed *keyed);

#endif
