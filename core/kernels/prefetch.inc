/* How the loops over short rows step through a batch, a group at a time, and prefetch. */

enum { GROUP = SC_GROUP };

/* How far ahead a prefetch covers a trip to memory. */
enum { SHORT_ROWS_AHEAD = 48 };

/* Whether the keys seem to rise in small steps, which the hardware prefetches by itself. */
static bool is_sequential(const sc_batch *batch)
{
    const u32 *keys = batch->keys;
    size_t last = batch->count - 1;
    return keys[0] < keys[last / 4] && keys[last / 4] < keys[last / 2] &&
           keys[last / 2] < keys[last - last / 4] && keys[last - last / 4] < keys[last] &&
           (keys[last] - keys[0]) * batch->size <= 32 * batch->count;
}

static bool is_far(const sc_batch *batch)
{
    return batch->far && batch->count > SHORT_ROWS_AHEAD && !is_sequential(batch);
}

/*
 * Unlike `shared`, a copy is known not to change with the loop's stores. It prefetches either the
 * cells of a sweep or those of its keys, since the registers are too few for a loop that has both.
 */
INLINE sc_batch own_copy(const sc_batch *shared, bool sweeps)
{
    sc_batch batch = *shared;
    batch.far = !sweeps && batch.far;
    batch.next_cells.size = sweeps ? batch.next_cells.size : 0;
    return batch;
}

/* How far a loop has come. Pointers that only step on take the fewest instructions. */
typedef struct cursor {
    const u32 *keys, *end;
    const u32 *far_end; /* of the groups that prefetch a later group's rows */
    char *values;
    const void *next_keys, *next_cells;
    size_t next_values; /* from `values` */
} cursor;

/* For the whole groups from row `i` up to row `end`. */
INLINE cursor cursor_at(const sc_batch *batch, size_t i, size_t end, size_t value_step)
{
    size_t far = batch->far ? sc_max((i64)batch->count - SHORT_ROWS_AHEAD - GROUP + 1, 0) : 0;
    return (cursor){.keys = batch->keys + i,
                    .end = batch->keys + i + (end - i) / GROUP * GROUP,
                    .far_end = batch->keys + far,
                    .values = (char *)sc_ahead(batch->values, i * value_step),
                    .next_keys = sc_ahead(batch->next_keys, i * batch->next_key_size),
                    .next_cells =
                        sc_ahead(batch->next_cells.first, i / GROUP * batch->next_cells.size),
                    .next_values = (uintptr_t)batch->next_values - (uintptr_t)batch->values};
}

INLINE void next_group(cursor *at, const sc_batch *batch, size_t value_step)
{
    at->keys += GROUP;
    at->values += GROUP * value_step;
    at->next_keys = sc_ahead(at->next_keys, GROUP * batch->next_key_size);
    at->next_cells = sc_ahead(at->next_cells, batch->next_cells.size);
}

INLINE void prefetch_short(const void *row, size_t size)
{
    __builtin_prefetch(row);
    if (size > 16 || size & (size - 1)) /* It may end on the next line. */
        __builtin_prefetch(sc_ahead(row, size - 1));
}

/* Prefetches later cells, and this group's share of the next batch's keys. */
INLINE void prefetch_keyed(const cursor *at, const sc_batch *batch, size_t size)
{
    __builtin_prefetch(at->next_keys);
    sc_prefetch(at->next_cells, batch->next_cells.size);
    if (at->keys >= at->far_end)
        return;
    ROW_BY_ROW for (size_t j = 0; j < GROUP; j++)
        prefetch_short(sc_ahead(batch->cells, at->keys[SHORT_ROWS_AHEAD + j] * size), size);
}

/* The same, and its share of the next batch's values. */
INLINE void look_ahead(const cursor *at, const sc_batch *batch, size_t size, size_t value_step)
{
    sc_prefetch(sc_ahead(at->values, at->next_values), GROUP * value_step);
    prefetch_keyed(at, batch, size);
}
