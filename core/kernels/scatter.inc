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

static inline bool is_packed(const sc_batch *batch)
{
    return batch->cell_step == batch->size && batch->value_step == batch->size && !batch->places;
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
    fold_fn *fold_run;
    size_t element;
    size_t longest; /* elements in a row that has a loop of its own; a lower limit saves code */
    /* A maximum or minimum: most updates soon change nothing, which one vector can show for many.
     */
    bool settles;
} reduction;

/* Applies the whole groups of a packed batch, and returns how many rows that was. */
INLINE size_t scatter_short(reduction how, const sc_batch *batch, size_t size)
{
    enum { UNTESTED = 3 * GROUP }; /* after a group that changed something */
    size_t i = 0, test_from = 0;
    while (batch->count - i >= GROUP) {
        const u32 *keys = batch->keys + i;
        const char *values = batch->values + i * size;
        bool tests = how.settles && size == how.element;
        size_t run = !tests && keys[0] == keys[GROUP - 1] ? run_length(keys, batch->count - i) : 0;
        if (__builtin_expect(run > 0, 0)) { /* Each of these would wait for the last one's store. */
            how.fold_run((char *)sc_ahead(batch->cells, keys[0] * size), values, size, run);
            i += run;
            continue;
        }
        look_ahead(batch, i, size);
        size_t group[GROUP];
        UNROLLED for (size_t j = 0; j < GROUP; j++) group[j] = keys[j];
        if (tests && i >= test_from) {
            if (!changes_any(how.combine, batch->cells, group, values, size)) {
                i += GROUP;
                continue;
            }
            test_from = i + UNTESTED;
        }
        UNROLLED for (size_t j = 0; j < GROUP; j++)
            fold(how.combine, how.element, (char *)sc_ahead(batch->cells, group[j] * size),
                 values + j * size, size, 1);
        i += GROUP;
    }
    return i;
}

/* The sizes that have a loop of their own: up to a cache line, 1, 2, 3, 4, 8 or 16 elements. */
#define SHORT_CASE(elements)                                                                       \
    if ((elements) <= how.longest && (elements)*how.element <= 64 &&                               \
        batch.size == (elements)*how.element)                                                      \
    return scatter_short(how, &batch, (elements)*how.element)

INLINE size_t short_rows(reduction how, const sc_batch *shared)
{
    const sc_batch batch = *shared; /* which the stores, unlike `shared`, are known not to change */
    if (!is_packed(&batch))
        return 0;
    SHORT_CASE(1);
    SHORT_CASE(2);
    SHORT_CASE(3);
    SHORT_CASE(4);
    SHORT_CASE(8);
    SHORT_CASE(16);
    return 0;
}

#define DEFINE_REDUCER(name, combine, type, longest, settles)                                      \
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
        return short_rows((reduction){combine, name##_fold, sizeof(type), longest, settles},       \
                          batch);                                                                  \
    }

#define DEFINE_COMMON(verb, type) DEFINE_REDUCER(verb##_##type, verb##_##type, type, 16, false)
#define DEFINE_RARE(verb, type) DEFINE_REDUCER(verb##_##type, verb##_##type, type, 2, false)
#define DEFINE_SUMS(type) DEFINE_COMMON(add, type) DEFINE_RARE(mul, type)
#define DEFINE_ORDER(type) DEFINE_COMMON(max, type) DEFINE_COMMON(min, type)
#define DEFINE_FLOAT_ORDER(type)                                                                   \
    DEFINE_REDUCER(max_##type, max_##type, type, 16, true)                                         \
    DEFINE_REDUCER(min_##type, min_##type, type, 16, true)
#define DEFINE_RARE_ORDER(type) DEFINE_RARE(max, type) DEFINE_RARE(min, type)
#define DEFINE_REPLACE(type) DEFINE_REDUCER(replace_##type, replace, type, 16, false)

typedef u16 f16, bf16;

/* clang-format off */
FOR_UNSIGNED(DEFINE_REPLACE)
FOR_UNSIGNED(DEFINE_SUMS) FOR_FLOATS(DEFINE_SUMS) DEFINE_RARE(mul, c64) DEFINE_RARE(mul, c128)
DEFINE_ORDER(u8) DEFINE_RARE_ORDER(u16) DEFINE_RARE_ORDER(u32) DEFINE_RARE_ORDER(u64)
DEFINE_RARE_ORDER(i8) DEFINE_RARE_ORDER(i16) DEFINE_ORDER(i32) DEFINE_ORDER(i64)
FOR_FLOATS(DEFINE_FLOAT_ORDER) DEFINE_FLOAT_ORDER(f16) DEFINE_FLOAT_ORDER(bf16)
DEFINE_RARE(any, u8) DEFINE_RARE(all, u8)
    /* clang-format on */
