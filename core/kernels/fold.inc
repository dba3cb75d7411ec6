/* Reduces segments of messages into rows, which stay in registers meanwhile. */

/* Longer rows are folded a piece at a time. */
enum { MOST_VECTORS = 8, LINE = 64 };

typedef struct fold_rule {
    combine_fn *combine;
    combine_fn *weigh; /* NULL to ignore the weights */
    size_t element;
    vector identity;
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

INLINE void prefetch_piece(const char *piece, fold_cover cover, size_t size)
{
    size_t parts = cover.fronts + cover.rears;
    UNROLLED for (size_t j = 0; j < parts; j++)
    {
        if (j * cover.part % LINE == 0)
            __builtin_prefetch(piece + part_at(cover, size, j));
    }
    if (parts > 1)
        __builtin_prefetch(piece + size - 1);
}

INLINE void fold_covered(fold_rule rule, const sc_fold *shared, size_t first, size_t size,
                         fold_cover cover)
{
    const sc_fold all = *shared; /* which the stores, unlike `shared`, are known not to change */
    const size_t part = cover.part, parts = cover.fronts + cover.rears;
    const size_t ahead = sc_min(SC_FOLD_AHEAD, SC_FOLD_AHEAD * 2 * LINE / (parts * part));
    const char *values = sc_ahead(all.values, first);
    for (size_t s = 0; s < all.count; s++) {
        char *cells = all.cells + first + (all.rows ? all.rows[s] : s) * all.cell_step;
        prefetch_piece(
            sc_ahead(all.cells + first, (all.rows ? all.rows[s + 4] : s + 4) * all.cell_step),
            cover, size);
        size_t i = all.starts[s], end = all.starts[s + 1];
        vector totals[MOST_VECTORS], blank = i < end ? rule.identity : (vector){0};
        UNROLLED for (size_t j = 0; j < parts; j++)
        {
            totals[j] = all.resumes ? load(cells + part_at(cover, size, j), part) : blank;
        }
        for (; i < end; i++) {
            const char *row = values + all.sources[i] * all.value_step;
            vector weight = repeated(all.weights + i * all.weight_step, rule.element);
            prefetch_piece(values + all.sources[i + ahead] * all.value_step, cover, size);
            UNROLLED for (size_t j = 0; j < parts; j++)
            {
                vector message = load(row + part_at(cover, size, j), part);
                totals[j] =
                    rule.combine(totals[j], rule.weigh ? rule.weigh(message, weight) : message);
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
    size_t size = sc_min(all->size - first, MOST_VECTORS * VECTOR);
#ifdef SC_BUILD_AVX512
    if (size < VECTOR) { /* Narrower registers add with less delay. */
        sc_fold rest = *all;
        rest.cells += first;
        rest.values = sc_ahead(all->values, first);
        rest.size = size;
        return sc_kernels_avx2.of[SC_FLOAT32].fold[SC_REDUCE_ADD](&rest), size;
    }
#else
    FOLD_IF_FITS(rule.element == 4 && size < 8, 4, 0, 1);
    FOLD_IF_FITS(size < 16, 8, 1, 1);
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

#define DEFINE_FOLD(reduce, type, weigh, identity, is_tailored)                                    \
    FLATTEN static void fold_##reduce##_##type(const sc_fold *all)                                 \
    {                                                                                              \
        vector blank = repeated((const char *)&(type){identity}, sizeof(type));                    \
        fold_rule rule = {reduce##_##type, weigh, sizeof(type), blank, is_tailored};               \
        for (size_t first = 0; first < all->size;)                                                 \
            first += fold_next_piece(rule, all, first);                                            \
    }

/* Adding to -0 changes no number, where adding to 0 would change -0. */
DEFINE_FOLD(add, f32, mul_f32, -0.0F, VECTOR > 16)

#ifndef SC_BUILD_AVX512
DEFINE_FOLD(add, f64, mul_f64, -0.0, false)
DEFINE_FOLD(max, f32, NULL, -INFINITY, false)
DEFINE_FOLD(min, f32, NULL, INFINITY, false)
#endif
