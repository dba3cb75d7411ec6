/* Reduces segments of messages into rows, which stay in registers meanwhile. */

/* Longer rows are folded a piece at a time. */
enum { MOST_VECTORS = 8, LINE = 64, ROWS_AHEAD = 4, BYTES_AHEAD = 4096 };

typedef struct fold_rule {
    vector identity;
    combine_fn *combine;
    combine_fn *weigh;            /* NULL to ignore the weights */
    vector (*widen)(vector half); /* NULL, unless the values are half as wide as the totals */
    size_t element;
    sc_dtype dtype;   /* of the values; needed only under AVX-512 */
    bool is_tailored; /* it has a loop for each count of vectors, and not only for powers of 2 */
} fold_rule;

/*
 * A piece of a row is covered by `fronts` parts from its start and `rears` parts up to its end, so
 * one loop serves many sizes. Where they overlap, they get the same result.
 */
typedef struct fold_cover {
    size_t part, fronts, rears;
} fold_cover;

INLINE size_t part_at(fold_cover cover, size_t size, size_t j)
{
    size_t parts = cover.fronts + cover.rears;
    return j < cover.fronts || parts == 1 ? j * cover.part : size - (parts - j) * cover.part;
}

INLINE vector repeated(const char *number, size_t size)
{
    u32 narrow;
    u64 wide;
    if (size == sizeof narrow)
        return memcpy(&narrow, number, size), (vector)((VECTOR_OF(u32)){0} + narrow);
    return memcpy(&wide, number, size), (vector){0} + wide;
}

/* `shrink` is 2 for a piece that is half as wide as its cover. */
INLINE void prefetch_piece(const char *piece, fold_cover cover, size_t size, size_t shrink)
{
    size_t parts = cover.fronts + cover.rears;
    UNROLLED for (size_t j = 0; j < parts; j++)
    {
        if (j * cover.part / shrink % LINE == 0)
            __builtin_prefetch(piece + part_at(cover, size, j) / shrink);
    }
    if (parts > 1)
        __builtin_prefetch(piece + size / shrink - 1);
}

INLINE vector take_message(fold_rule rule, vector total, vector message, vector weight)
{
    message = rule.widen ? rule.widen(message) : message;
    return rule.combine(total, rule.weigh ? rule.weigh(message, weight) : message);
}

INLINE void fold_covered(fold_rule rule, const sc_fold *shared, size_t first, size_t size,
                         fold_cover cover)
{
    const sc_fold all = *shared; /* which the stores, unlike `shared`, are known not to change */
    const size_t part = cover.part, parts = cover.fronts + cover.rears, shrink = rule.widen ? 2 : 1;
    const size_t ahead = sc_min(SC_FOLD_AHEAD, BYTES_AHEAD / (int64_t)(parts * part / shrink));
    const char *values = sc_ahead(all.values, first / shrink);
    for (size_t s = 0; s < all.count; s++) {
        char *cells = all.cells + first + (all.rows ? (size_t)all.rows[s] : s) * all.cell_step;
        size_t later = all.rows ? (size_t)all.rows[s + ahead / 2] : s + ROWS_AHEAD;
        prefetch_piece(sc_ahead(all.cells + first, later * all.cell_step), cover, size, 1);
        size_t i = all.starts[s], end = all.starts[s + 1];
        vector totals[MOST_VECTORS], blank = i < end ? rule.identity : (vector){0};
        UNROLLED for (size_t j = 0; j < parts; j++)
        {
            totals[j] = all.resumes ? load(cells + part_at(cover, size, j), part) : blank;
        }
        for (; i < end; i++) {
            const char *row = values + all.sources[i] * all.value_step;
            vector weight = repeated(all.weights + i * all.weight_step, rule.element);
            prefetch_piece(values + all.sources[i + ahead] * all.value_step, cover, size, shrink);
            UNROLLED for (size_t j = 0; j < parts; j++)
            {
                vector message = load(row + part_at(cover, size, j) / shrink, part / shrink);
                totals[j] = take_message(rule, totals[j], message, weight);
            }
        }
        UNROLLED for (size_t j = 0; j < parts; j++)
        {
            store(cells + part_at(cover, size, j), totals[j], part);
        }
    }
}

#define FOLD_IF_FITS(wanted, part, fronts, rears)                                                  \
    if ((wanted) && size <= (size_t)(part) * ((fronts) + (rears)))                                 \
    return fold_covered(rule, all, first, size, (fold_cover){part, fronts, rears}), size

/* Folds the piece of each row that starts at byte `first`, and returns its size. */
INLINE size_t fold_next_piece(fold_rule rule, const sc_fold *all, size_t first)
{
    size_t size = sc_min((int64_t)(all->size - first), (int64_t)MOST_VECTORS * VECTOR);
#ifdef SC_BUILD_AVX512
    if (size < VECTOR) { /* Narrower registers add with less delay. */
        sc_fold rest = *all;
        rest.cells += first;
        rest.values = sc_ahead(all->values, rule.widen ? first / 2 : first);
        rest.size = size;
        return sc_kernels_avx2.of[rule.dtype].fold[SC_REDUCE_ADD](&rest), size;
    }
#else
    FOLD_IF_FITS(rule.element == 4 && size < 8, 4, 0, 1);
    FOLD_IF_FITS(true, 8, 1, 1);
    FOLD_IF_FITS(VECTOR > 16 && size < 32, 16, 1, 1);
#endif
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 0, 1);
    FOLD_IF_FITS(true, VECTOR, 1, 1);
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 2, 1);
    FOLD_IF_FITS(true, VECTOR, 2, 2);
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 4, 1);
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 4, 2);
    FOLD_IF_FITS(rule.is_tailored, VECTOR, 6, 1);
    FOLD_IF_FITS(true, VECTOR, 4, 4);
    return size;
}

#define DEFINE_FOLD(name, type, start, ...)                                                        \
    FLATTEN static void fold_##name(const sc_fold *all)                                            \
    {                                                                                              \
        fold_rule rule = {repeated((const char *)&(type){start}, sizeof(type)), __VA_ARGS__,       \
                          .element = sizeof(type)};                                                \
        for (size_t first = 0; first < all->size;)                                                 \
            first += fold_next_piece(rule, all, first);                                            \
    }

/* Adding to -0 changes no number, where adding to 0 would change -0. */
DEFINE_FOLD(add_f32, f32, -0.0F, add_f32, mul_f32, .dtype = SC_FLOAT32, .is_tailored = VECTOR > 16)

#if !defined(SC_BUILD_AVX512) && !defined(SC_BUILD_COMPACT)
DEFINE_FOLD(add_f64, f64, -0.0, add_f64, mul_f64)
DEFINE_FOLD(max_f32, f32, -INFINITY, max_f32)
DEFINE_FOLD(min_f32, f32, INFINITY, min_f32)
#else
#define fold_add_f64 NULL
#define fold_max_f32 NULL
#define fold_min_f32 NULL
#endif

#if defined(SC_BUILD_AVX512)
#define WIDEN(how, half) _mm512_##how(_mm512_castsi512_si256((__m512i)(half)))
#elif defined(SC_BUILD_AVX2)
#define WIDEN(how, half) _mm256_##how(_mm256_castsi256_si128((__m256i)(half)))
#endif

#ifdef WIDEN
INLINE vector widened_f16(vector half)
{
    return (vector)WIDEN(cvtph_ps, half);
}

INLINE vector widened_bf16(vector half)
{
    return (vector)((VECTOR_OF(u32))WIDEN(cvtepu16_epi32, half) << 16);
}

DEFINE_FOLD(add_f16, f32, -0.0F, add_f32, mul_f32, widened_f16, .dtype = SC_FLOAT16)
DEFINE_FOLD(add_bf16, f32, -0.0F, add_f32, mul_f32, widened_bf16, .dtype = SC_BFLOAT16)
#else
#define fold_add_f16 NULL
#define fold_add_bf16 NULL
#endif
