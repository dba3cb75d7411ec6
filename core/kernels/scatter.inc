/*
 * The loops that reduce rows into a table, written once over the reduction.
 *
 * A short row costs less than finding its place, so the common sizes get a loop of their own in
 * which the size is a constant. Such a loop reads a group's keys before its first store, because
 * cloud hosts often forbid a load to overtake a store whose address is not yet known.
 */

enum { GROUP = 8 };

/* How far ahead a prefetch covers a trip to memory: so many short rows, or bytes of long ones. */
enum { SHORT_ROWS_AHEAD = 48, BYTES_AHEAD = 2048, MOST_ROWS_AHEAD = 24 };

/* Software prefetching covers the start of a long row, and the hardware's takes over from there. */
enum { MOST_PREFETCHED = 512 };

/* Prefetches a group's rows some way ahead, and a share of what the next batch will read. */
INLINE void look_ahead(const sc_batch *batch, size_t i, size_t size)
{
    __builtin_prefetch(sc_ahead(batch->next_keys, i * batch->next_key_size));
    sc_prefetch(sc_ahead(batch->next_values, i * size), GROUP * size);
    if (!batch->far || i + SHORT_ROWS_AHEAD + GROUP > batch->count)
        return;
    UNROLLED for (size_t j = 0; j < GROUP; j++)
    {
        const void *row = sc_ahead(batch->cells, batch->keys[i + SHORT_ROWS_AHEAD + j] * size);
        __builtin_prefetch(row);
        if (size > 16 || size & (size - 1)) /* It may end on the next line. */
            __builtin_prefetch(sc_ahead(row, size - 1));
    }
}

static inline size_t rows_ahead(size_t size)
{
    return (size_t)sc_clamp(BYTES_AHEAD / (i64)size, 1, MOST_ROWS_AHEAD);
}

INLINE void prefetch_row(const char *row, size_t size)
{
    sc_prefetch(row, sc_min((i64)size, MOST_PREFETCHED) + (uintptr_t)row % 64);
}

static inline bool is_packed(const sc_batch *batch)
{
    return batch->cell_step == batch->size && batch->value_step == batch->size && !batch->places;
}

/* Reduces `rows` rows of values, `step` apart, into one piece of a row that stays in a register. */
INLINE void fold_piece(combine_fn *combine, char *cells, const char *values, size_t size,
                       size_t rows, size_t step)
{
    vector total = load(cells, size);
    for (size_t row = 0; row < rows; row++)
        total = combine(total, load(values + row * step, size));
    store(cells, total, size);
}

/* The same for a whole row. Pieces never overlap, so each can be forwarded to the next load. */
INLINE void fold(combine_fn *combine, size_t element, char *cells, const char *values, size_t size,
                 size_t rows)
{
    size_t done = 0;
    for (; size - done >= 2 * VECTOR; done += 2 * VECTOR) {
        fold_piece(combine, cells + done, values + done, VECTOR, rows, size);
        fold_piece(combine, cells + done + VECTOR, values + done + VECTOR, VECTOR, rows, size);
    }
    if (done == size)
        return;
    UNROLLED for (size_t piece = VECTOR; piece >= element; piece /= 2)
    {
        if (size & piece) {
            fold_piece(combine, cells + done, values + done, piece, rows, size);
            done += piece;
        }
    }
}

/* How many keys from the first are equal to it, in whole groups. */
static inline size_t run_length(const u32 *keys, size_t count)
{
    size_t length = 0;
    for (u64 twice = keys[0] * UINT64_C(0x100000001); count - length >= GROUP; length += GROUP) {
        u64 pairs[GROUP / 2];
        memcpy(pairs, keys + length, sizeof pairs);
        if ((pairs[0] ^ twice) | (pairs[1] ^ twice) | (pairs[2] ^ twice) | (pairs[3] ^ twice))
            break;
    }
    return length;
}

typedef void fold_fn(char *cells, const char *values, size_t size, size_t rows);

/* Applies the whole groups of a packed batch, and returns how many rows that was. */
INLINE size_t scatter_short(combine_fn *combine, size_t element, fold_fn *fold_run,
                            const sc_batch *batch, size_t size)
{
    size_t i = 0;
    while (batch->count - i >= GROUP) {
        const u32 *keys = batch->keys + i;
        const char *values = batch->values + i * size;
        size_t run = keys[0] == keys[GROUP - 1] ? run_length(keys, batch->count - i) : 0;
        if (__builtin_expect(run > 0, 0)) { /* Each of these would wait for the last one's store. */
            fold_run((char *)sc_ahead(batch->cells, keys[0] * size), values, size, run);
            i += run;
            continue;
        }
        look_ahead(batch, i, size);
        size_t group[GROUP];
        UNROLLED for (size_t j = 0; j < GROUP; j++) group[j] = keys[j];
        UNROLLED for (size_t j = 0; j < GROUP; j++)
            fold(combine, element, (char *)sc_ahead(batch->cells, group[j] * size),
                 values + j * size, size, 1);
        i += GROUP;
    }
    return i;
}

typedef void row_fn(char *cells, const char *values, size_t size);

/* Any size and steps, from row `i` on. Each row's addresses are found before the last's stores. */
__attribute__((noinline)) static void scatter_long(row_fn *reduce, const sc_batch *shared, size_t i)
{
    const sc_batch batch = *shared;
    size_t ahead = rows_ahead(batch.size), last = batch.count - 1;
    char *cells = sc_cells_of(&batch, i), *values = sc_values_of(&batch, i);
    for (; i <= last; i++) {
        size_t next = i < last ? i + 1 : last, later = i + ahead < last ? i + ahead : last;
        char *next_cells = sc_cells_of(&batch, next), *next_values = sc_values_of(&batch, next);
        if (batch.far)
            prefetch_row(sc_cells_of(&batch, later), batch.size);
        prefetch_row(sc_values_of(&batch, later), batch.size);
        reduce(cells, values, batch.size);
        cells = next_cells;
        values = next_values;
    }
}

/* The sizes that have a loop of their own: up to a cache line, 1, 2, 3, 4, 8 or 16 elements. */
#define SHORT_CASE(elements)                                                                       \
    if ((elements)*element <= 64 && batch.size == (elements)*element)                              \
    done = scatter_short(combine, element, fold_run, &batch, (elements)*element)

INLINE void scatter(combine_fn *combine, size_t element, fold_fn *fold_run, row_fn *reduce,
                    const sc_batch *shared)
{
    const sc_batch batch = *shared; /* which the stores, unlike `shared`, are known not to change */
    size_t done = 0;
    if (is_packed(&batch)) {
        SHORT_CASE(1);
        SHORT_CASE(2);
        SHORT_CASE(3);
        SHORT_CASE(4);
        SHORT_CASE(8);
        SHORT_CASE(16);
    }
    if (done < batch.count)
        scatter_long(reduce, shared, done);
}

#define DEFINE_REDUCER(name, combine, type)                                                        \
    FLATTEN __attribute__((noinline)) static void name##_fold(char *cells, const char *values,     \
                                                              size_t size, size_t rows)            \
    {                                                                                              \
        fold(combine, sizeof(type), cells, values, size, rows);                                    \
    }                                                                                              \
                                                                                                   \
    FLATTEN static void name##_row(char *cells, const char *values, size_t size)                   \
    {                                                                                              \
        fold(combine, sizeof(type), cells, values, size, 1);                                       \
    }                                                                                              \
                                                                                                   \
    FLATTEN static void name##_scatter(const sc_batch *batch)                                      \
    {                                                                                              \
        scatter(combine, sizeof(type), name##_fold, name##_row, batch);                            \
    }

#define DEFINE_ONE(verb, type) DEFINE_REDUCER(verb##_##type, verb##_##type, type)
#define DEFINE_SUMS(type) DEFINE_ONE(add, type) DEFINE_ONE(mul, type)
#define DEFINE_ORDER(type) DEFINE_ONE(max, type) DEFINE_ONE(min, type)
#define DEFINE_REPLACE(type) DEFINE_REDUCER(replace_##type, replace, type)

typedef u16 f16, bf16;

/* clang-format off */
FOR_UNSIGNED(DEFINE_REPLACE)
FOR_UNSIGNED(DEFINE_SUMS) FOR_FLOATS(DEFINE_SUMS) DEFINE_ONE(mul, c64) DEFINE_ONE(mul, c128)
FOR_UNSIGNED(DEFINE_ORDER) FOR_SIGNED(DEFINE_ORDER) FOR_FLOATS(DEFINE_ORDER)
DEFINE_ORDER(f16) DEFINE_ORDER(bf16) DEFINE_ONE(any, u8) DEFINE_ONE(all, u8)
    /* clang-format on */
