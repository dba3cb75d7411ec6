/* The loops over rows of any size. They only find and prefetch each row, so one build serves all.
 */
#include "kernels/kernels.h"

#include "base/checked.h"

#include <string.h>

/* How far ahead a prefetch covers a trip to memory. */
enum { BYTES_AHEAD = 4096, MOST_ROWS_AHEAD = 24 };

static size_t rows_ahead(size_t size)
{
    return (size_t)sc_clamp(BYTES_AHEAD / (int64_t)size, 1, MOST_ROWS_AHEAD);
}

void sc_scatter_rows(const sc_reducer *reducer, const sc_batch *shared)
{
    const sc_batch batch = *shared; /* which the stores, unlike `shared`, are known not to change */
    size_t i = reducer->short_rows(shared);
    if (i == batch.count)
        return;

    /* Each row's addresses are found before the last one's stores. */
    size_t ahead = rows_ahead(batch.size), last = batch.count - 1;
    char *cells = sc_cells_of(&batch, i), *values = sc_values_of(&batch, i);
    for (; i <= last; i++) {
        size_t next = i < last ? i + 1 : last, later = i + ahead < last ? i + ahead : last;
        char *next_cells = sc_cells_of(&batch, next), *next_values = sc_values_of(&batch, next);
        if (batch.far)
            sc_prefetch_row(sc_cells_of(&batch, later), batch.size);
        sc_prefetch_row(sc_values_of(&batch, later), batch.size);
        reducer->row(cells, values, batch.size);
        cells = next_cells;
        values = next_values;
    }
}

void sc_gather_rows(const sc_kernels *kernels, const sc_batch *shared)
{
    const sc_batch batch = *shared;
    size_t ahead = rows_ahead(batch.size);
    for (size_t i = kernels->gather_short_rows(shared); i < batch.count; i++) {
        if (batch.far && i + ahead < batch.count)
            sc_prefetch_row(sc_cells_of(&batch, i + ahead), batch.size);
        memcpy(sc_values_of(&batch, i), sc_cells_of(&batch, i), batch.size);
    }
}
