/* The ids of one call on a keyed table, and the rows that they name. It changes no stored byte. */
#ifndef SERVER_COMMANDS_IDS_H
#define SERVER_COMMANDS_IDS_H

#include "server/store/table.h"

/* Set the first four, and zero the rest. */
typedef struct st_ids {
    st_tensor *table;
    sc_runtime *runtime; /* whose idle workers help */
    bool has_padding;
    uint64_t padding_id;

    const uint64_t *ids; /* until the table is resized, since they may be one of its parts */
    int64_t count;
    st_buffer rows;  /* an int32 for each id, negative if the call is to leave it out */
    int64_t missing; /* how many are ST_NO_ROW, as the padding is not */
    int64_t padded;

    st_buffer new_ids; /* those that are to be the rows after the table's */
    int64_t added;
    st_buffer gathered;

    st_buffer widened; /* private */
} st_ids;

/* Reads an index of any integer dtype and layout, and finds its rows. */
bool st_ids_find(st_ids *self, const sc_layout *layout, const void *index, wire_fault *fault);

/* For a look-up. Copies each id's row, or its initial value, to `gathered`. `rows` then name it. */
bool st_ids_gather(st_ids *self, wire_fault *fault);

/* Refuses more distinct ids than the table's max_rows. */
bool st_ids_fit(const st_ids *self, wire_fault *fault);

/*
 * With a write claim. Gives each missing id a new row with the chance `admit`, by a draw that
 * depends on the table's count of `writes`. They are in the map at once, so the caller must either
 * store them or call st_ids_withdraw, also after a failure.
 */
bool st_ids_add(st_ids *self, double admit, int64_t writes, wire_fault *fault);
void st_ids_withdraw(st_ids *self);

/* Writes the new ids and their initial values, into rows that have been staged for them. */
void st_ids_stage(const st_ids *self);

void st_ids_release(st_ids *self);

/* Refuses an index that has an element outside [0, size). */
bool st_index_check(st_memory *memory, const char *field, const sc_layout *layout,
                    const void *index, int64_t size, wire_fault *fault);

#endif
