/* Reduces segments of messages into rows, which stay in registers meanwhile. */

/* Half of the registers. A longer row is folded a piece at a time. */
enum { MOST_VECTORS = VECTOR == 64 ? 16 : 8 };

enum { BYTES_AHEAD = 8192 };

/* What the loops know about a reduction. Sizes count the bytes of the totals. */
typedef struct fold_rule {
    vector identity;
    size_t element;
    combine_fn *combine;
    convert_fn *widen, *narrow; /* NULL, unless the values are half as wide as the totals */
    /* For a maximum or minimum, whose `combine` is quick but right only where no NaN occurs. */
    void (*exact_row)(char *cells, const char *values, size_t size);
    sc_dtype dtype;   /* of the values; needed only under AVX-512 */
    bool is_tailored; /* it has a loop for each count of vectors, and not only for powers of 2 */
} fold_rule;

/*
 * `size` bytes of a row are covered by `fronts` parts from their start and `rears` parts up to
 * their end, so one loop serves many sizes. Where they overlap, they get the same result.
 */
typedef struct fold_cover {
    size_t size, part, fronts, rears;
    vector *totals; /* of each part */
} fold_cover;

#define FOR_PARTS(j, cover)                                                                        \
    _Pragma("GCC unroll 16") for (size_t j = 0; (j) < (cover).fronts + (cover).rears; (j)++)

/* Where part `j` starts, in a row that `widen` would make one of totals. */
INLINE size_t part_at(fold_cover cover, convert_fn *widen, size_t j)
{
    size_t parts = cover.fronts + cover.rears, part = narrow_size(widen, cover.part);
    return j < cover.fronts || parts == 1 ? j * part
                                          : narrow_size(widen, cover.size) - (parts - j) * part;
}

/* Called for each part, it prefetches each line. */
INLINE void prefetch_part(const char *piece, fold_cover cover, convert_fn *widen, size_t j)
{
    if (narrow_size(widen, j * cover.part) % LINE == 0)
        __builtin_prefetch(sc_ahead(piece, narrow_size(widen, j * cover.part)));
    if (j > 0 && j + 1 == cover.fronts + cover.rears && cover.part > sizeof(u64))
        __builtin_prefetch(sc_ahead(piece, narrow_size(widen, cover.size) - 1));
}

/* Arithmetic on the totals' type */

INLINE vector repeated(const void *number, size_t size)
{
    u32 narrow;
    u64 wide;
    if (size == sizeof narrow)
        return memcpy(&narrow, number, size), (vector)((words){0} + narrow);
    return memcpy(&wide, number, size), (vector){0} + wide;
}

INLINE vector weighed(fold_rule rule, vector message, vector weight)
{
    return rule.element == sizeof(f32) ? mul_f32(message, weight) : mul_f64(message, weight);
}

INLINE vector divided(fold_rule rule, vector total, i64 terms)
{
    return rule.element == sizeof(f32) ? (vector)((VECTOR_OF(f32))total / (f32)terms)
                                       : (vector)((VECTOR_OF(f64))total / (f64)terms);
}

/* NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself */
INLINE vector nans_in(fold_rule rule, vector numbers)
{
    if (!rule.exact_row)
        return (vector){0};
    return rule.element == sizeof(f32)
               ? (vector)((VECTOR_OF(f32))numbers != (VECTOR_OF(f32))numbers)
               : (vector)((VECTOR_OF(f64))numbers != (VECTOR_OF(f64))numbers);
}
/* NOLINTEND(misc-redundant-expression) */

INLINE vector negative_zeros_in(fold_rule rule, vector numbers)
{
    return rule.element == sizeof(f32) ? (vector)((words)numbers == UINT32_C(1) << 31)
                                       : (vector)(numbers == UINT64_C(1) << 63);
}

/* One segment */

/* Those that return a vector give the NaNs that they saw, if the rule cares. */

INLINE vector load_totals(fold_rule rule, fold_cover cover, convert_fn *widen, const char *cells)
{
    vector nans = {0};
    FOR_PARTS(j, cover)
    {
        cover.totals[j] = load_wide(widen, cells + part_at(cover, widen, j), cover.part);
        nans |= nans_in(rule, cover.totals[j]);
    }
    return nans;
}

INLINE void divide_totals(fold_rule rule, fold_cover cover, i64 terms)
{
    FOR_PARTS(j, cover) cover.totals[j] = divided(rule, cover.totals[j], terms);
}

/* `later` may be NULL. */
INLINE void store_totals(fold_cover cover, convert_fn *narrow, char *cells, const char *later)
{
    FOR_PARTS(j, cover)
    {
        if (later)
            prefetch_part(later, cover, narrow, j);
        store(cells + part_at(cover, narrow, j), narrow ? narrow(cover.totals[j]) : cover.totals[j],
              narrow_size(narrow, cover.part));
    }
}

/* `weight` may be NULL. */
INLINE vector take_message(fold_rule rule, fold_cover cover, const char *row, const char *later,
                           const char *weight)
{
    vector nans = {0}, factor = weight ? repeated(weight, rule.element) : (vector){0};
    FOR_PARTS(j, cover)
    {
        prefetch_part(later, cover, rule.widen, j);
        vector message = load_wide(rule.widen, row + part_at(cover, rule.widen, j), cover.part);
        nans |= nans_in(rule, message);
        cover.totals[j] =
            rule.combine(cover.totals[j], weight ? weighed(rule, message, factor) : message);
    }
    return nans;
}

INLINE vector take_messages(fold_rule rule, fold_cover cover, const sc_fold *all, size_t i,
                            size_t end)
{
    size_t bytes = narrow_size(rule.widen, (cover.fronts + cover.rears) * cover.part);
    size_t ahead = (BYTES_AHEAD + bytes - 1) / bytes, step = all->value_step;
    const char *values = all->values;
    const u32 *sources = all->sources;
    vector nans = {0};
    for (; i < end && !sources; i++)
        nans |= take_message(rule, cover, values + i * step, sc_ahead(values, (i + ahead) * step),
                             NULL);
    ahead = ahead < SC_FOLD_AHEAD ? ahead : SC_FOLD_AHEAD;
    for (; i < end && !rule.exact_row && all->weights; i++)
        take_message(rule, cover, values + sources[i] * step,
                     sc_ahead(values, sources[i + ahead] * step), all->weights + i * rule.element);
    for (; i < end; i++)
        nans |= take_message(rule, cover, values + sources[i] * step,
                             sc_ahead(values, sources[i + ahead] * step), NULL);
    return nans;
}

/*
 * A maximum of adjacent short rows takes a vector of them at a time. That loses their order, which
 * matters only if there is a NaN or a -0 among them.
 */
INLINE vector take_adjacent(fold_rule rule, fold_cover cover, const char *first, const char *end)
{
    size_t step = narrow_size(rule.widen, VECTOR);
    vector best = rule.identity, doubts = {0};
    for (const char *at = first; at < end; at += step) {
        vector some = load_wide(rule.widen, at < end - step ? at : end - step, VECTOR);
        __builtin_prefetch(sc_ahead(at, SC_READ_AHEAD));
        doubts |= nans_in(rule, some) | negative_zeros_in(rule, some);
        best = rule.combine(best, some);
    }
    const vector rows[] = {best};
    rule.widen = NULL;
    for (size_t at = 0; at < VECTOR; at += cover.size)
        take_message(rule, cover, (const char *)rows + at, first, NULL);
    return doubts;
}

__attribute__((noinline, unused)) static void
fold_exactly(void (*reduce)(char *, const char *, size_t), sc_fold all, size_t segment, char *cells,
             size_t size)
{
    for (i64 i = all.starts[segment]; i < all.starts[segment + 1]; i++) {
        const char *row = all.values + (all.sources ? all.sources[i] : i) * all.value_step;
        if (i == all.starts[segment] && !all.resumes)
            memcpy(cells, row, size);
        else
            reduce(cells, row, size);
    }
}

INLINE void fold_segment(fold_rule rule, fold_cover cover, const sc_fold *all, size_t s,
                         char *cells, const char *later)
{
    bool is_narrow = rule.widen && (rule.exact_row || !all->has_wide_cells);
    size_t first = all->starts[s], end = all->starts[s + 1];
    vector nans = {0}, blank = first < end ? rule.identity : (vector){0};
    if (!all->resumes)
        FOR_PARTS(j, cover) cover.totals[j] = blank;
    else if (is_narrow)
        nans = load_totals(rule, cover, rule.widen, cells);
    else
        nans = load_totals(rule, cover, NULL, cells);

    bool are_adjacent = rule.exact_row && cover.part < VECTOR && cover.size <= VECTOR / 2 &&
                        (cover.size & (cover.size - 1)) == 0 && !all->sources &&
                        all->value_step == narrow_size(rule.widen, cover.size);
    if (are_adjacent && (end - first) * cover.size >= VECTOR)
        nans |= take_adjacent(rule, cover, all->values + first * all->value_step,
                              all->values + end * all->value_step);
    else
        nans |= take_messages(rule, cover, all, first, end);
    if (!rule.exact_row && all->averages && first < end)
        divide_totals(rule, cover, (i64)(end - first) + all->resumes);

    if (rule.exact_row && __builtin_expect(!is_zero(nans), 0))
        fold_exactly(rule.exact_row, *all, s, cells, narrow_size(rule.widen, cover.size));
    else if (is_narrow)
        store_totals(cover, rule.narrow, cells, later);
    else
        store_totals(cover, NULL, cells, later);
}

/* All segments */

INLINE void fold_each(fold_rule rule, sc_fold all, fold_cover cover)
{
    vector totals[MOST_VECTORS];
    cover.totals = totals;
    size_t ahead = sc_clamp(BYTES_AHEAD / 2 / (i64)cover.size, 1, SC_FOLD_AHEAD / 2);
    for (size_t s = 0; s < all.count; s++) {
        char *cells = all.cells + (all.rows ? (size_t)all.rows[s] : s) * all.cell_step;
        fold_segment(rule, cover, &all, s, cells,
                     all.rows ? sc_ahead(all.cells, all.rows[s + ahead] * all.cell_step) : NULL);
    }
}

/* With short rows, testing the options would cost a segment as much as several messages do. */
INLINE void fold_covered(fold_rule rule, const sc_fold *piece, fold_cover cover)
{
    const sc_fold all = *piece; /* which the stores, unlike `piece`, are known not to change */
    bool is_bag = rule.is_tailored && cover.fronts + cover.rears <= 2 && all.sources && !all.rows &&
                  !all.resumes && !all.has_wide_cells;
    /* NOLINTBEGIN(bugprone-branch-clone): each is compiled for what its condition shows */
    if (is_bag && all.weights && !all.averages)
        fold_each(rule, all, cover);
    else if (is_bag && !all.weights)
        fold_each(rule, all, cover);
    else
        fold_each(rule, all, cover);
    /* NOLINTEND(bugprone-branch-clone) */
}

#define FOLD_IF_FITS(wanted, part, fronts, rears)                                                  \
    if ((wanted) && size <= (size_t)(part) * ((fronts) + (rears)))                                 \
    return fold_covered(rule, piece, (fold_cover){size, part, fronts, rears, NULL})

INLINE void fold_a_piece(fold_rule rule, const sc_fold *piece)
{
    size_t size = piece->length * rule.element;
#ifdef SC_BUILD_AVX512
    if (size < VECTOR) /* Narrower registers add with less delay. */
        return sc_kernels_avx2.of[rule.dtype].fold[SC_REDUCE_ADD](piece);
#else
    FOLD_IF_FITS(rule.element == 4, 4, 0, 1);
    FOLD_IF_FITS(true, 8, 0, 1);
    FOLD_IF_FITS(true, 8, 1, 1);
    FOLD_IF_FITS(VECTOR > 16 && size < 32, 16, 1, 1);
#endif
    FOLD_IF_FITS(true, VECTOR, 0, 1);
    FOLD_IF_FITS(true, VECTOR, 1, 1);
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 2, 1);
    FOLD_IF_FITS(true, VECTOR, 2, 2);
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 4, 1);
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 4, 2);
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 6, 1);
    FOLD_IF_FITS(true, VECTOR, 4, 4);
    FOLD_IF_FITS(MOST_VECTORS > 8 && rule.is_tailored, VECTOR, 8, 2);
    FOLD_IF_FITS(MOST_VECTORS > 8, VECTOR, 8, 5);
    FOLD_IF_FITS(MOST_VECTORS > 8, VECTOR, 13, 3);
}

INLINE void fold_pieces(fold_rule rule, const sc_fold *all)
{
    size_t value_size = narrow_size(rule.widen, rule.element);
    size_t cell_size = all->has_wide_cells ? rule.element : value_size;
    sc_fold piece = *all;
    for (size_t done = 0; done < all->length; done += piece.length) {
        piece.cells = all->cells + done * cell_size;
        piece.values = sc_ahead(all->values, done * value_size);
        piece.length =
            sc_min((i64)(all->length - done), (i64)(MOST_VECTORS * VECTOR / rule.element));
        fold_a_piece(rule, &piece);
    }
}

/* What follows `start` are the members of a rule from `combine` on. */
#define DEFINE_FOLD(name, type, start, ...)                                                        \
    FLATTEN static void fold_##name(const sc_fold *all)                                            \
    {                                                                                              \
        fold_pieces((fold_rule){repeated(&(type){start}, sizeof(type)), sizeof(type),              \
                                .combine = __VA_ARGS__},                                           \
                    all);                                                                          \
    }

#define AS_FLOAT32(type) widened_##type, narrowed_##type

/* Adding to -0 changes no number, where adding to 0 would change -0. */
DEFINE_FOLD(add_f32, f32, -0.0F, add_f32, .dtype = SC_FLOAT32, .is_tailored = VECTOR > 16)

#ifndef SC_BUILD_COMPACT
DEFINE_FOLD(add_f64, f64, -0.0, add_f64, .dtype = SC_FLOAT64)
DEFINE_FOLD(add_f16, f32, -0.0F, add_f32, AS_FLOAT32(f16), .dtype = SC_FLOAT16, .is_tailored = true)
DEFINE_FOLD(add_bf16, f32, -0.0F, add_f32, AS_FLOAT32(bf16), .dtype = SC_BFLOAT16)
#endif

#if !defined(SC_BUILD_COMPACT) && !defined(SC_BUILD_AVX512)

/* These keep the cell if it equals the value, or if either is a NaN. */
#ifdef SC_BUILD_AVX2
#define QUICK(name, type, beats, instruction) COMBINE(name, type, _mm256_##instruction(value, cell))
#else
#define QUICK(name, type, beats, instruction) COMBINE(name, type, VALUE_IF(value beats cell))
#endif

QUICK(larger_f32, f32, >, max_ps)
QUICK(larger_f64, f64, >, max_pd)
QUICK(smaller_f32, f32, <, min_ps)
QUICK(smaller_f64, f64, <, min_pd)

#define DEFINE_ORDER_FOLDS(type, wide, ...)                                                        \
    DEFINE_FOLD(max_##type, wide, -INFINITY, larger_##wide, __VA_ARGS__, max_##type##_row)         \
    DEFINE_FOLD(min_##type, wide, INFINITY, smaller_##wide, __VA_ARGS__, min_##type##_row)

DEFINE_ORDER_FOLDS(f32, f32, NULL, NULL)
DEFINE_ORDER_FOLDS(f64, f64, NULL, NULL)
DEFINE_ORDER_FOLDS(f16, f32, AS_FLOAT32(f16))
DEFINE_ORDER_FOLDS(bf16, f32, AS_FLOAT32(bf16))

#endif
