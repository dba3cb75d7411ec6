/*
 * The loops that reduce short rows into a table, written once over the reduction.
 *
 * A short row costs less than finding its place, so the common sizes get a loop of their own in
 * which the size is a constant. Such a loop reads a group's keys before its first store, because
 * cloud hosts often forbid a load to overtake a store whose address is not yet known.
 */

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
INLINE vector collect(const char *cells, const u32 *keys, size_t size, size_t count)
{
    VECTOR_OF(u16) halves = {0};
    words singles = {0};
    vector doubles = {0};
    UNROLLED for (size_t j = 0; j < count; j++)
    {
        union { /* A gather's "cell" may be a row of smaller ones, and no more aligned than they. */
            u16 half;
            u32 single;
            u64 whole;
        } cell;
        memcpy(&cell, sc_ahead(cells, keys[j] * size), size < sizeof cell ? size : sizeof cell);
        if (size == 2)
            halves[j] = cell.half;
        else if (size == 4)
            singles[j] = cell.single;
        else
            doubles[j] = cell.whole;
    }
    return size == 2 ? (vector)halves : size == 4 ? (vector)singles : doubles;
}

/* `after`, but by a branch, so that the next step need not wait for it if it is seldom new. */
INLINE vector seldom_new(vector before, vector after)
{
    if (__builtin_expect(is_zero(before ^ after), 1))
        return before;
    __asm__ volatile(""); /* keeps the branch */
    return after;
}

/* What the loops know about a reducer. It is all constant where they are inlined. */
typedef struct reduction {
    combine_fn *combine;
    size_t element; /* of the cells */
    size_t longest; /* elements in a row that has a loop of its own; a lower limit saves code */
    cell_fn *combine_cell; /* or NULL */
    convert_fn *widen;     /* or NULL */
    bool counts;           /* the batch has them */
    /* A maximum or minimum: most updates soon change nothing, which a vector shows for many. */
    bool settles;
} reduction;

INLINE void apply_row(reduction how, char *table, size_t key, const char *values, size_t size)
{
    char *cells = (char *)sc_ahead(table, key * size);
    if (how.combine_cell && size == how.element)
        how.combine_cell(cells, values);
    else
        fold(how.combine, how.widen, how.element, cells, values, size, 1, NULL);
}

/* `places` may be NULL. */
INLINE void apply_group(reduction how, char *cells, const u32 *keys, const char *values,
                        const u16 *places, size_t size)
{
    size_t group[GROUP], step = narrow_size(how.widen, size);
    UNROLLED for (size_t j = 0; j < GROUP; j++) group[j] = keys[j];
    ROW_BY_ROW for (size_t j = 0; j < GROUP; j++)
        apply_row(how, cells, group[j], values + (places ? places[j] : j) * step, size);
}

/* Counts at most a group of keys. False, with none counted, if a count would reach 0. */
INLINE bool count_keys(i32 *counts, const u32 *keys, size_t count)
{
    size_t group[GROUP];
    UNROLLED for (size_t j = 0; j < count; j++) group[j] = keys[j];
    UNROLLED for (size_t j = 0; j < count; j++)
    {
        if (__builtin_expect(++counts[group[j]] != 0, 1))
            continue;
        UNROLLED for (size_t i = 0; i <= j; i++) counts[group[i]]--;
        return false;
    }
    return true;
}

/* Whether so many updates are known to change no cell. After a change, a few go untested. */
INLINE bool is_settled(reduction how, int *untested, const char *cells, const u32 *keys,
                       const char *values, size_t count)
{
    enum { UNTESTED = 2 };
    if ((*untested)-- > 0)
        return false;
    size_t size = how.element, each = count * size < VECTOR ? count : VECTOR / size;
    vector changes = {0};
    UNROLLED for (size_t j = 0; j < count; j += each)
    {
        vector before = collect(cells, keys + j, size, each);
        changes |= before ^ how.combine(before, load(values + j * size, each * size));
    }
    *untested = is_zero(changes) ? 0 : UNTESTED;
    return is_zero(changes);
}

/* The same reduction, for values that have been widened. */
INLINE reduction widened(reduction how)
{
    how.widen = NULL;
    how.combine_cell = how.combine == add_f32 ? add_f32_cell : NULL;
    return how;
}

/* These apply the whole groups from row `i` up to row `end`, and return how far they came. */

enum { BETWEEN_LOOKS = 64 * GROUP }; /* the most rows at a time */

INLINE size_t apply_groups(reduction how, sc_batch batch, size_t i, size_t end, size_t size)
{
    size_t step = narrow_size(how.widen, size);
    cursor at = cursor_at(&batch, i, end, step);
    for (int untested = 0; at.keys < at.end; next_group(&at, &batch, step)) {
        look_ahead(&at, &batch, size, step);
        if (how.counts && !count_keys(batch.counts, at.keys, GROUP))
            break;
        if (!how.settles || size != how.element ||
            !is_settled(how, &untested, batch.cells, at.keys, at.values, GROUP))
            apply_group(how, batch.cells, at.keys, at.values, NULL, size);
    }
    return at.keys - batch.keys;
}

/* Values that would fill less than half a vector are widened all at once. */
INLINE size_t widen_and_apply(reduction how, sc_batch batch, size_t i, size_t end, size_t size)
{
    enum { LONGEST = 3 * sizeof(f32) };
    if (!how.widen || size > LONGEST)
        return apply_groups(how, batch, i, end, size);
    vector wide[BETWEEN_LOOKS * LONGEST / VECTOR];
    const char *values = batch.values + i * size / 2;
    for (size_t j = 0; j < (end - i) * size / VECTOR; j++)
        wide[j] = load_wide(how.widen, values + j * VECTOR / 2, VECTOR);
    batch.values = (char *)sc_ahead(wide, -(i * size));
    batch.next_values = sc_ahead(batch.next_values, -(i * size / 2));
    return apply_groups(widened(how), batch, i, end, size);
}

INLINE size_t packed(reduction how, const sc_batch *batch, size_t i, size_t end, size_t size)
{
    return size > LINE ? i : widen_and_apply(how, own_copy(batch, false), i, end, size);
}

INLINE size_t swept(reduction how, const sc_batch *batch, size_t i, size_t end, size_t size)
{
    return widen_and_apply(how, own_copy(batch, true), i, end, size);
}

/* For values that are at rising places, such as every other one. */
INLINE size_t placed(reduction how, const sc_batch *shared, size_t i, size_t end, size_t size)
{
    enum { LONGEST = 24 }; /* With longer rows, it pays to prefetch only those that are wanted. */
    const sc_batch batch = own_copy(shared, false);
    size_t step = narrow_size(how.widen, size);
    const u16 *places = batch.places + i;
    cursor at = cursor_at(&batch, i, size > LONGEST ? i : end, step);
    for (; at.keys < at.end; next_group(&at, &batch, step), places += GROUP) {
        prefetch_keyed(&at, &batch, size);
        __builtin_prefetch(sc_ahead(batch.next_values, (places - batch.places) * sizeof *places));
        sc_prefetch(sc_ahead(batch.values, places[0] * step + SC_READ_AHEAD), 2 * GROUP * step);
        if (how.counts && !count_keys(batch.counts, at.keys, GROUP))
            break;
        apply_group(how, batch.cells, at.keys, batch.values, places, size);
    }
    return at.keys - batch.keys;
}

/* Each loop is a function of its own, since it needs all the registers. */

typedef size_t loop_fn(const sc_batch *batch, size_t i, size_t end);
typedef void fold_fn(char *cells, const char *values, size_t size, size_t rows);

typedef struct short_loops {
    const reduction *how;
    fold_fn *fold_run;
    loop_fn *swept, *packed[16 + 1], *placed[4 + 1]; /* by the elements in a row */
} short_loops;

static loop_fn *loop_for(const short_loops *loops, const sc_batch *batch)
{
    size_t elements = batch->size / loops->how->element;
    if (batch->cell_step != batch->size || elements > loops->how->longest ||
        batch->value_step != narrow_size(loops->how->widen, batch->size))
        return NULL;
    if (batch->places)
        return elements < SC_COUNT_OF(loops->placed) ? loops->placed[elements] : NULL;
    return batch->next_cells.size > 0 && elements == 1 ? loops->swept : loops->packed[elements];
}

/* Applies the run of one key that starts at row `i`, if it is long, and returns its length. */
static size_t apply_run(fold_fn *fold_run, const sc_batch *batch, size_t i)
{
    const u32 *keys = batch->keys + i;
    if (batch->places || !starts_long_run(keys, batch->count - i))
        return 0;
    size_t run = run_length(keys, batch->count - i);
    if (batch->counts) {
        if (batch->counts[*keys] + (i64)run >= 0)
            return 0;
        batch->counts[*keys] += (i32)run;
    }
    fold_run(sc_cells_of(batch, i), sc_values_of(batch, i), batch->size, run);
    return run;
}

/*
 * Applies whole groups if there is a loop for the batch, and returns how many rows that was. Now
 * and then it looks for a run of one key, each of whose rows would wait for the last one's store.
 */
__attribute__((noinline)) static size_t scatter_short(const short_loops *loops,
                                                      const sc_batch *shared)
{
    loop_fn *loop = loop_for(loops, shared);
    if (!loop)
        return 0;
    sc_batch batch = *shared;
    batch.far = is_far(shared);
    size_t i = 0, end = 0, whole = batch.count / GROUP * GROUP;
    while (i == end && i < whole) {
        size_t run = apply_run(loops->fold_run, &batch, i);
        i += run;
        end = i + sc_min((i64)(whole - i), run > 0 ? GROUP : BETWEEN_LOOKS);
        i = loop(&batch, i, end);
    }
    return i;
}

#define DEFINE_LOOP(name, kind, elements)                                                          \
    FLATTEN static size_t name##_##kind##elements(const sc_batch *batch, size_t i, size_t end)     \
    {                                                                                              \
        return (elements) > name##_how.longest                                                     \
                   ? i                                                                             \
                   : kind(name##_how, batch, i, end, (elements)*name##_how.element);               \
    }
#define LIST_LOOP(name, kind, elements) .kind[elements] = name##_##kind##elements,

/* clang-format off */
#define FOR_LOOPS(with, name) \
    with(name, packed, 1) with(name, packed, 2) with(name, packed, 3) with(name, packed, 4) \
    with(name, packed, 8) with(name, packed, 16) \
    with(name, placed, 1) with(name, placed, 2) with(name, placed, 3) with(name, placed, 4)
/* clang-format on */

/* What follows `type` are the members of a reduction from `longest` on. */
#define DEFINE_ROWS(name, combine, type, ...)                                                      \
    static const reduction name##_how = {combine, sizeof(type), .longest = __VA_ARGS__};           \
    FOR_LOOPS(DEFINE_LOOP, name)                                                                   \
    DEFINE_LOOP(name, swept, 1)                                                                    \
                                                                                                   \
    static inline vector name##_step(vector cells, vector values)                                  \
    {                                                                                              \
        vector result = combine(cells, values);                                                    \
        return name##_how.settles ? seldom_new(cells, result) : result;                            \
    }                                                                                              \
                                                                                                   \
    FLATTEN static void name##_fold(char *cells, const char *values, size_t size, size_t rows)     \
    {                                                                                              \
        fold(name##_step, name##_how.widen, sizeof(type), cells, values, size, rows, NULL);        \
    }                                                                                              \
                                                                                                   \
    FLATTEN static size_t name##_rows(const sc_batch *batch)                                       \
    {                                                                                              \
        static const short_loops loops = {&name##_how, name##_fold, name##_swept1,                 \
                                          FOR_LOOPS(LIST_LOOP, name)};                             \
        return scatter_any(combine, name##_how.widen, sizeof(type), batch,                         \
                           scatter_short(&loops, batch));                                          \
    }

#define DEFINE_REDUCER(name, combine, type, ...)                                                   \
    DEFINE_ROW(name, combine, type) DEFINE_ROWS(name, combine, type, __VA_ARGS__)
#define DEFINE_RARE(verb, type) DEFINE_REDUCER(verb##_##type, verb##_##type, type, 1)
#define DEFINE_SUMS(type, longest_mean)                                                            \
    DEFINE_REDUCER(add_##type, add_##type, type, 16, add_##type##_cell)                            \
    DEFINE_ROWS(mean_##type, add_##type, type, longest_mean, add_##type##_cell, .counts = true)    \
    DEFINE_RARE(mul, type)
#define DEFINE_HALF_SUMS(type)                                                                     \
    DEFINE_ROWS(add_##type, add_f32, f32, 16, .widen = widened_##type)                             \
    DEFINE_ROWS(mean_##type, add_f32, f32, 16, .widen = widened_##type, .counts = true)            \
    DEFINE_ROWS(mul_##type, mul_f32, f32, 1, .widen = widened_##type)
#define DEFINE_ORDER(type, longest)                                                                \
    DEFINE_REDUCER(max_##type, max_##type, type, longest, max_##type##_cell)                       \
    DEFINE_REDUCER(min_##type, min_##type, type, longest, min_##type##_cell)
#define DEFINE_FLOAT_ORDER(type)                                                                   \
    DEFINE_REDUCER(max_##type, max_##type, type, 16, .settles = true)                              \
    DEFINE_REDUCER(min_##type, min_##type, type, 16, .settles = true)
#define DEFINE_REPLACE(type)                                                                       \
    DEFINE_REDUCER(replace_##type, replace, type, 16, replace_##type##_cell)

typedef u16 f16, bf16;

/* clang-format off */
FOR_UNSIGNED(DEFINE_REPLACE)
DEFINE_SUMS(u8, 1) DEFINE_SUMS(u16, 1) DEFINE_SUMS(u32, 4) DEFINE_SUMS(u64, 4)
DEFINE_SUMS(f32, 16) DEFINE_SUMS(f64, 16)
DEFINE_RARE(mul, c64) DEFINE_RARE(mul, c128)
DEFINE_ORDER(u8, 16) DEFINE_ORDER(u16, 1) DEFINE_ORDER(u32, 1) DEFINE_ORDER(u64, 1)
DEFINE_ORDER(i8, 1) DEFINE_ORDER(i16, 1) DEFINE_ORDER(i32, 16) DEFINE_ORDER(i64, 16)
FOR_FLOATS(DEFINE_FLOAT_ORDER) DEFINE_FLOAT_ORDER(f16) DEFINE_FLOAT_ORDER(bf16)
DEFINE_HALF_SUMS(f16) DEFINE_HALF_SUMS(bf16) DEFINE_RARE(any, u8) DEFINE_RARE(all, u8)
    /* clang-format on */
