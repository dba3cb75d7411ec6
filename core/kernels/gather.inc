/* The loops that only copy. They go by a row's size, whatever its dtype. */

/* `size` is a constant power of two. GCC's own memcpy would move 16 bytes at a time. */
INLINE void copy_piece(char *to, const char *from, size_t size)
{
    if (size < VECTOR)
        memcpy(to, from, size);
    UNROLLED for (size_t at = 0; at + VECTOR <= size; at += VECTOR)
    {
        *(loose_vector *)(to + at) = *(const loose_vector *)(from + at);
    }
}

/* Copies `size` bytes as two pieces that may overlap: piece <= size <= 2 * piece. */
INLINE void copy_in_two(char *to, const char *from, size_t size, size_t piece)
{
    copy_piece(to, from, piece);
    if (size != piece)
        copy_piece(to + size - piece, from + size - piece, piece);
}

/* Copies the whole groups of a packed batch, and returns how many rows that was. */
INLINE size_t gather_short(const sc_batch *batch, size_t size, size_t piece)
{
    for (cursor at = cursor_at(batch, 0, batch->count, size); at.keys < at.end;
         next_group(&at, batch, size)) {
        look_ahead(&at, batch, size, size);
        ROW_BY_ROW for (size_t j = 0; j < GROUP; j++) copy_in_two(
            at.values + j * size, sc_ahead(batch->cells, at.keys[j] * size), size, piece);
    }
    return batch->count / GROUP * GROUP;
}

/* The same past the cache, for rows that fill whole pieces or share one. */
INLINE size_t stream_short(const sc_batch *batch, size_t size)
{
    size_t rows = size < STREAMED ? STREAMED / size : 1;
    for (cursor at = cursor_at(batch, 0, batch->count, size); at.keys < at.end;
         next_group(&at, batch, size)) {
        prefetch_keyed(&at, batch, size);
        ROW_BY_ROW for (size_t j = 0; j < GROUP; j += rows)
        {
            const char *row = sc_ahead(batch->cells, at.keys[j] * size);
            for (size_t done = 0; done < size; done += STREAMED)
                stream_piece(at.values + j * size + done,
                             rows > 1 ? collect(batch->cells, at.keys + j, size, rows)
                                      : load(row + done, STREAMED),
                             STREAMED);
        }
    }
    return batch->count / GROUP * GROUP;
}

#define STREAM_CASE(bytes)                                                                         \
    if (batch.size == (bytes))                                                                     \
    return sweep.next_cells.size > 0 ? stream_short(&sweep, bytes) : stream_short(&batch, bytes)

__attribute__((noinline)) static size_t stream_short_rows(const sc_batch *shared)
{
    sc_batch batch = own_copy(shared, false), sweep = own_copy(shared, true);
    batch.far = is_far(shared);
    STREAM_CASE(2);
    STREAM_CASE(4);
    STREAM_CASE(8);
    if (batch.size == STREAMED)
        return stream_short(&batch, STREAMED);
    return batch.size % STREAMED == 0 ? stream_short(&batch, batch.size) : 0;
}

#define GATHER_CASES(piece)                                                                        \
    if (batch.size == (piece))                                                                     \
        return gather_short(&batch, piece, piece);                                                 \
    if (batch.size > (piece) && batch.size < 2 * (piece))                                          \
    return gather_short(&batch, batch.size, piece)

#define SWEEP_CASE(bytes)                                                                          \
    if (sweep.size == (bytes) && sweep.next_cells.size > 0)                                        \
    return gather_short(&sweep, bytes, bytes)

__attribute__((noinline)) static size_t gather_short_rows(const sc_batch *shared)
{
    sc_batch batch = own_copy(shared, false), sweep = own_copy(shared, true);
    batch.far = is_far(shared);
    SWEEP_CASE(1);
    SWEEP_CASE(2);
    SWEEP_CASE(4);
    SWEEP_CASE(8);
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

/* Prefetches a line of `later`, which may be NULL, for each line that it copies. */
INLINE void copy_row(char *to, const char *from, size_t size, const char *later)
{
    if (later)
        __builtin_prefetch(sc_ahead(later, size - 1));
    if (size < LINE) {
        __builtin_prefetch(later ? later : from);
        memcpy(to, from, size);
        return;
    }
    for (size_t at = 0; at < size - LINE; at += LINE) {
        if (later)
            __builtin_prefetch(sc_ahead(later, at));
        copy_piece(to + at, from + at, LINE);
    }
    copy_piece(to + size - LINE, from + size - LINE, LINE);
}

/* Copies the rows of a batch, from its `i`-th, to the values. */
INLINE void gather_any(const sc_batch *shared, size_t i)
{
    const sc_batch batch = *shared;
    size_t ahead = sc_rows_ahead(batch.size), within = ahead == 0 ? SC_READ_AHEAD : 0;
    for (; i < batch.count && !batch.far; i++)
        copy_row(batch.values + i * batch.value_step, sc_cells_of(&batch, i), batch.size, NULL);
    for (; i < batch.count; i++)
        copy_row(batch.values + i * batch.value_step, sc_cells_of(&batch, i), batch.size,
                 sc_ahead(sc_cells_of(&batch, i + ahead < batch.count ? i + ahead : i), within));
}

static void gather(const sc_batch *batch)
{
    size_t done = 0;
    if (batch->cell_step == batch->size && batch->value_step == batch->size) {
        if (batch->streams && (uintptr_t)batch->values % STREAMED == 0)
            done = stream_short_rows(batch);
        if (done == 0)
            done = gather_short_rows(batch);
    }
    gather_any(batch, done);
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
