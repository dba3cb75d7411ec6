/* The loops that reduce rows of any size. Sizes count the bytes of cells, which may be widened. */

enum { LINE = 64 };

/* Reduces `rows` rows of values, `step` apart, into a piece of a row that stays in a register. */
INLINE void fold_piece(combine_fn *combine, convert_fn *widen, char *cells, const char *values,
                       size_t size, size_t rows, size_t step)
{
    vector total = load(cells, size);
    for (size_t row = 0; row < rows; row++) {
        if (rows > 1)
            __builtin_prefetch(sc_ahead(values, row * step + SC_READ_AHEAD));
        total = combine(total, load_wide(widen, values + row * step, size));
    }
    store(cells, total, size);
}

/* Rows to prefetch, a line for each line that is reduced. They are NULL if there are none. */
typedef struct later_rows {
    const char *cells, *values;
} later_rows;

INLINE void prefetch_later(const later_rows *later, convert_fn *widen, size_t at)
{
    if (later) {
        __builtin_prefetch(sc_ahead(later->cells, at));
        __builtin_prefetch(sc_ahead(later->values, narrow_size(widen, at)));
    }
}

/* The same for a whole row. Pieces never overlap, so each can be forwarded to the next load. */
INLINE void fold(combine_fn *combine, convert_fn *widen, size_t element, char *cells,
                 const char *values, size_t size, size_t rows, const later_rows *later)
{
    size_t done = 0, step = narrow_size(widen, size);
    for (; size - done >= LINE; done += LINE) {
        prefetch_later(later, widen, done);
        UNROLLED for (size_t at = done; at != done + LINE; at += VECTOR) fold_piece(
            combine, widen, cells + at, values + narrow_size(widen, at), VECTOR, rows, step);
    }
    prefetch_later(later, widen, size - 1);
    if (done == size)
        return;
    prefetch_later(later, widen, done);
    UNROLLED for (size_t piece = LINE / 2; piece >= element; piece /= 2)
    {
        if (!(size & piece))
            continue;
        for (size_t part = 0; part < piece; part += VECTOR)
            fold_piece(combine, widen, cells + done + part,
                       values + narrow_size(widen, done + part), piece < VECTOR ? piece : VECTOR,
                       rows, step);
        done += piece;
    }
}

/* Applies a batch from its `i`-th row, and returns how far it came. */
INLINE size_t scatter_any(combine_fn *combine, convert_fn *widen, size_t element,
                          const sc_batch *shared, size_t i)
{
    const sc_batch batch = *shared; /* which the stores, unlike `shared`, are known not to change */
    if (i == batch.count)
        return i;
    size_t last = batch.count - 1, ahead = sc_rows_ahead(batch.size);
    size_t within = ahead == 0 ? SC_READ_AHEAD : 0;
    char *cells = sc_cells_of(&batch, i), *values = sc_values_of(&batch, i);
    while (i <= last) {
        /* Each row's addresses are found before the last one's stores. */
        size_t key = batch.keys[i], next = i < last ? i + 1 : last;
        size_t soon = i + ahead < last ? i + ahead : last;
        char *next_cells = sc_cells_of(&batch, next), *next_values = sc_values_of(&batch, next);
        later_rows later = {sc_ahead(sc_cells_of(&batch, soon), within),
                            batch.places ? sc_ahead(sc_values_of(&batch, soon), within)
                                         : sc_ahead(values, ahead * batch.value_step + within)};
        __builtin_prefetch(sc_ahead(batch.next_keys, i * batch.next_key_size));
        fold(combine, widen, element, cells, values, batch.size, 1, &later);
        cells = next_cells;
        values = next_values;
        i++;
        if (batch.counts && ++batch.counts[key] == 0)
            break;
    }
    return i;
}

#define DEFINE_ROW(name, combine, type)                                                            \
    FLATTEN static void name##_row(char *cells, const char *values, size_t size)                   \
    {                                                                                              \
        fold(combine, NULL, sizeof(type), cells, values, size, 1, NULL);                           \
    }
