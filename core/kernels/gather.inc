/* The loops that only copy. They go by a row's size, whatever its dtype. */

/* Copies `size` bytes as two pieces that may overlap: piece <= size <= 2 * piece. */
INLINE void copy_in_two(char *to, const char *from, size_t size, size_t piece)
{
    memcpy(to, from, piece);
    if (size != piece)
        memcpy(to + size - piece, from + size - piece, piece);
}

/* Copies the whole groups of a packed batch, and returns how many rows that was. */
INLINE size_t gather_short(const sc_batch *batch, size_t size, size_t piece)
{
    for (cursor at = cursor_at(batch, 0, size); at.keys < at.end; next_group(&at, batch, size)) {
        look_ahead(&at, batch, size);
        ROW_BY_ROW for (size_t j = 0; j < GROUP; j++) copy_in_two(
            at.values + j * size, sc_ahead(batch->cells, at.keys[j] * size), size, piece);
    }
    return batch->count / GROUP * GROUP;
}

#define GATHER_CASES(piece)                                                                        \
    if (batch.size == (piece))                                                                     \
        return gather_short(&batch, piece, piece);                                                 \
    if (batch.size > (piece) && batch.size < 2 * (piece))                                          \
    return gather_short(&batch, batch.size, piece)

static size_t gather_short_rows(const sc_batch *shared)
{
    const sc_batch batch = own_copy(shared);
    if (batch.cell_step != batch.size || batch.value_step != batch.size || batch.places)
        return 0;
    if (batch.size == 1)
        return gather_short(&batch, 1, 1);
    GATHER_CASES(2);
    GATHER_CASES(4);
    GATHER_CASES(8);
    GATHER_CASES(16);
    GATHER_CASES(32);
    GATHER_CASES(64);
    return 0;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

#define DEFINE_COPY(type)                                                                          \
    static void copy_##type(void *restrict to, int64_t to_step, const void *restrict from,         \
                            int64_t from_step, size_t count)                                       \
    {                                                                                              \
        type *cells = to;                                                                          \
        const type *values = from;                                                                 \
        if (to_step == 1 && from_step == 1)                                                        \
            memcpy(cells, values, count * sizeof(type));                                           \
        else if (to_step == 1 && from_step == 0)                                                   \
            for (size_t i = 0; i < count; i++)                                                     \
                cells[i] = values[0];                                                              \
        else                                                                                       \
            for (size_t i = 0; i < count; i++)                                                     \
                cells[i * to_step] = values[i * from_step];                                        \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

FOR_UNSIGNED(DEFINE_COPY)
DEFINE_COPY(c64)
DEFINE_COPY(c128)
