/*
 * The loops that reduce short rows into a table, written once over the reduction.
 *
 * A short row costs less than finding its place, so the common sizes get a loop of their own in
 * which the size is a constant. Such a loop reads a group's keys before its first store, because
 * cloud hosts often forbid a load to overtake a store whose address is not yet known.
 */

enum { GROUP = 8 };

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

/* Unlike `shared`, a copy is known not to change with the loop's stores. */
INLINE sc_batch own_copy(const sc_batch *shared)
{
    sc_batch batch = *shared;
    batch.far = batch.far && batch.count > SHORT_ROWS_AHEAD && !is_sequential(shared);
    return batch;
}

/* How far a loop has come. Pointers that only step on take the fewest instructions. */
typedef struct cursor {
    const u32 *keys, *end;
    const u32 *far_end; /* of the groups that prefetch a later group's rows */
    char *values;
    const void *next_keys;
    size_t next_values; /* from `values` */
} cursor;

INLINE cursor cursor_at(const sc_batch *batch, size_t i, size_t size)
{
    size_t far = batch->far ? sc_max((i64)batch->count - SHORT_ROWS_AHEAD - GROUP + 1, 0) : 0;
    return (cursor){.keys = batch->keys + i,
                    .end = batch->keys + i + (batch->count - i) / GROUP * GROUP,
                    .far_end = batch->keys + far,
                    .values = batch->values + i * size,
                    .next_keys = sc_ahead(batch->next_keys, i * batch->next_key_size),
                    .next_values = (uintptr_t)batch->next_values - (uintptr_t)batch->values};
}

INLINE void next_group(cursor *at, const sc_batch *batch, size_t size)
{
    at->keys += GROUP;
    at->values += GROUP * size;
    at->next_keys = sc_ahead(at->next_keys, GROUP * batch->next_key_size);
}

/* Prefetches a later group's rows, and this group's share of the next batch's keys. */
INLINE void prefetch_keyed(const cursor *at, const sc_batch *batch, size_t size)
{
    __builtin_prefetch(at->next_keys);
    if (at->keys >= at->far_end)
        return;
    ROW_BY_ROW for (size_t j = 0; j < GROUP; j++)
    {
        const void *row = sc_ahead(batch->cells, at->keys[SHORT_ROWS_AHEAD + j] * size);
        __builtin_prefetch(row);
        if (size > 16 || size & (size - 1)) /* It may end on the next line. */
            __builtin_prefetch(sc_ahead(row, size - 1));
    }
}

/* The same, and its share of the next batch's values. */
INLINE void look_ahead(const cursor *at, const sc_batch *batch, size_t size)
{
    sc_prefetch(sc_ahead(at->values, at->next_values), GROUP * size);
    prefetch_keyed(at, batch, size);
}

/* Whether a run seems to start that is long enough to make up for a mispredicted branch. */
static inline bool starts_long_run(const u32 *keys, size_t count)
{
    return count >= 4 * GROUP && ((keys[0] ^ keys[1]) | (keys[0] ^ keys[4 * GROUP - 1])) == 0;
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

/* The single cells that so many keys name, side by side. */
INLINE vector collect(const char *cells, const size_t *keys, size_t size, size_t count)
{
    VECTOR_OF(u16) halves = {0};
    VECTOR_OF(u32) words = {0};
    vector doubles = {0};
    UNROLLED for (size_t j = 0; j < count; j++)
    {
        const void *cell = sc_ahead(cells, keys[j] * size);
        if (size == 2)
            halves[j] = *(const u16 *)cell;
        else if (size == 4)
            words[j] = *(const u32 *)cell;
        else
            doubles[j] = *(const u64 *)cell;
    }
    return size == 2 ? (vector)halves : size == 4 ? (vector)words : doubles;
}

/* `after`, but by a branch, so that the next step need not wait for it if it is seldom new. */
INLINE vector seldom_new(vector before, vector after)
{
    if (__builtin_expect(is_zero(before ^ after), 1))
        return before;
    __asm__ volatile(""); /* keeps the branch */
    return after;
}

/* Whether any of a group's updates, on its own, would change its cell. */
INLINE bool changes_any(combine_fn *combine, const char *cells, const size_t *keys,
                        const char *values, size_t size)
{
    size_t count = GROUP * size < VECTOR ? GROUP : VECTOR / size;
    vector changes = {0};
    UNROLLED for (size_t j = 0; j < GROUP; j += count)
    {
        vector before = collect(cells, keys + j, size, count);
        changes |= before ^ combine(before, load(values + j * size, count * size));
    }
    return !is_zero(changes);
}

typedef void fold_fn(char *cells, const char *values, size_t size, size_t rows);

/* What the loops know about a reducer. It is all constant where they are inlined. */
typedef struct reduction {
    combine_fn *combine;
    cell_fn *combine_cell; /* or NULL */
    fold_fn *fold_run;
    size_t element;
    size_t longest; /* elements in a row that has a loop of its own; a lower limit saves code */
    /* A maximum or minimum: most updates soon change nothing, which a vector shows for many. */
    bool settles;
} reduction;

INLINE void apply_row(reduction how, const sc_batch *batch, size_t key, const char *values,
                      size_t size)
{
    char *cells = (char *)sc_ahead(batch->cells, key * size);
    if (how.combine_cell && size == how.element)
        how.combine_cell(cells, values);
    else
        fold(how.combine, how.element, cells, values, size, 1);
}

/* Applies the groups from `at` to its end. */
INLINE void apply_groups(reduction how, const sc_batch *batch, cursor at, size_t size)
{
    enum { UNTESTED = 2 }; /* groups, after one that changed something */
    for (int untested = 0; at.keys < at.end; next_group(&at, batch, size)) {
        look_ahead(&at, batch, size);
        size_t group[GROUP];
        UNROLLED for (size_t j = 0; j < GROUP; j++) group[j] = at.keys[j];
        if (how.settles && size == how.element && untested-- == 0) {
            bool changes = changes_any(how.combine, batch->cells, group, at.values, size);
            untested = changes ? UNTESTED : 0;
            if (!changes)
                continue;
        }
        ROW_BY_ROW for (size_t j = 0; j < GROUP; j++)
            apply_row(how, batch, group[j], at.values + j * size, size);
    }
}

/*
 * Applies the whole groups of a packed batch, and returns how many rows that was. Now and then it
 * looks for a run of one key, each of whose rows would otherwise wait for the last one's store.
 */
INLINE size_t scatter_short(reduction how, const sc_batch *batch, size_t size)
{
    enum { BETWEEN_LOOKS = 32 * GROUP };
    size_t i = 0, whole = batch->count / GROUP * GROUP;
    while (i < whole) {
        const u32 *keys = batch->keys + i;
        size_t run = starts_long_run(keys, whole - i) ? run_length(keys, whole - i) : 0;
        if (run > 0)
            how.fold_run((char *)sc_ahead(batch->cells, keys[0] * size), batch->values + i * size,
                         size, run);
        i += run;
        cursor at = cursor_at(batch, i, size);
        i += sc_min((i64)(whole - i), run > 0 ? GROUP : BETWEEN_LOOKS);
        at.end = batch->keys + i;
        apply_groups(how, batch, at, size);
    }
    return whole;
}

/* The same for single cells whose values are at rising places, such as every other one. */
INLINE size_t scatter_placed(reduction how, const sc_batch *batch)
{
    size_t size = how.element;
    const u16 *places = batch->places;
    for (cursor at = cursor_at(batch, 0, size); at.keys < at.end;
         next_group(&at, batch, size), places += GROUP) {
        prefetch_keyed(&at, batch, size);
        __builtin_prefetch(sc_ahead(batch->next_values, (places - batch->places) * sizeof *places));
        sc_prefetch(sc_ahead(batch->values, places[0] * size + SC_READ_AHEAD), 2 * GROUP * size);
        size_t group[GROUP];
        UNROLLED for (size_t j = 0; j < GROUP; j++) group[j] = at.keys[j];
        ROW_BY_ROW for (size_t j = 0; j < GROUP; j++)
            apply_row(how, batch, group[j], batch->values + places[j] * size, size);
    }
    return batch->count / GROUP * GROUP;
}

/* The sizes that have a loop of their own: up to a cache line, 1, 2, 3, 4, 8 or 16 elements. */
#define SHORT_CASE(elements)                                                                       \
    if ((elements) <= how.longest && (elements)*how.element <= 64 &&                               \
        batch.size == (elements)*how.element)                                                      \
    return scatter_short(how, &batch, (elements)*how.element)

INLINE size_t short_rows(reduction how, const sc_batch *shared)
{
    const sc_batch batch = own_copy(shared);
    if (batch.cell_step != batch.size || batch.value_step != batch.size)
        return 0;
    if (batch.places)
        return how.combine_cell && batch.size == how.element ? scatter_placed(how, &batch) : 0;
    SHORT_CASE(1);
    SHORT_CASE(2);
    SHORT_CASE(3);
    SHORT_CASE(4);
    SHORT_CASE(8);
    SHORT_CASE(16);
    return 0;
}

#define DEFINE_REDUCER(name, combine, cell, type, longest, settles)                                \
    DEFINE_ROW(name, combine, type)                                                                \
                                                                                                   \
    static inline vector name##_step(vector cells, vector values)                                  \
    {                                                                                              \
        return (settles) ? seldom_new(cells, combine(cells, values)) : combine(cells, values);     \
    }                                                                                              \
                                                                                                   \
    FLATTEN __attribute__((noinline)) static void name##_fold(char *cells, const char *values,     \
                                                              size_t size, size_t rows)            \
    {                                                                                              \
        fold(name##_step, sizeof(type), cells, values, size, rows);                                \
    }                                                                                              \
                                                                                                   \
    FLATTEN static size_t name##_short_rows(const sc_batch *batch)                                 \
    {                                                                                              \
        return short_rows((reduction){combine, cell, name##_fold, sizeof(type), longest, settles}, \
                          batch);                                                                  \
    }

#define DEFINE_WITH_CELL(name, type, longest)                                                      \
    DEFINE_REDUCER(name, name, name##_cell, type, longest, false)
#define DEFINE_RARE(verb, type) DEFINE_REDUCER(verb##_##type, verb##_##type, NULL, type, 2, false)
#define DEFINE_SUMS(type) DEFINE_WITH_CELL(add_##type, type, 16) DEFINE_RARE(mul, type)
#define DEFINE_ORDER(type, longest)                                                                \
    DEFINE_WITH_CELL(max_##type, type, longest) DEFINE_WITH_CELL(min_##type, type, longest)
#define DEFINE_FLOAT_ORDER(type)                                                                   \
    DEFINE_REDUCER(max_##type, max_##type, NULL, type, 16, true)                                   \
    DEFINE_REDUCER(min_##type, min_##type, NULL, type, 16, true)
#define DEFINE_REPLACE(type)                                                                       \
    DEFINE_REDUCER(replace_##type, replace, replace_##type##_cell, type, 16, false)

typedef u16 f16, bf16;

/* clang-format off */
FOR_UNSIGNED(DEFINE_REPLACE)
FOR_UNSIGNED(DEFINE_SUMS) FOR_FLOATS(DEFINE_SUMS) DEFINE_RARE(mul, c64) DEFINE_RARE(mul, c128)
DEFINE_ORDER(u8, 16) DEFINE_ORDER(u16, 1) DEFINE_ORDER(u32, 1) DEFINE_ORDER(u64, 1)
DEFINE_ORDER(i8, 1) DEFINE_ORDER(i16, 1) DEFINE_ORDER(i32, 16) DEFINE_ORDER(i64, 16)
FOR_FLOATS(DEFINE_FLOAT_ORDER) DEFINE_FLOAT_ORDER(f16) DEFINE_FLOAT_ORDER(bf16)
DEFINE_RARE(any, u8) DEFINE_RARE(all, u8)
    /* clang-format on */
