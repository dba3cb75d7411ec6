/* Reduces segments of messages into rows, which stay in registers meanwhile. */

/* The most vectors in half a piece of a row. Longer rows are folded a piece at a time. */
enum { HALF_VECTORS = 4 };

typedef struct fold_rule {
    combine_fn *combine;
    combine_fn *weigh; /* NULL to ignore the weights */
    size_t element;
    vector identity;
} fold_rule;

INLINE vector repeated(const char *number, size_t size)
{
    u64 bits = 0;
    memcpy(&bits, number, size);
    return size == 8 ? (vector){0} + bits : (vector)((VECTOR_OF(u32)){0} + (u32)bits);
}

INLINE vector take_message(fold_rule rule, vector total, vector values, vector weight)
{
    return rule.combine(total, rule.weigh ? rule.weigh(values, weight) : values);
}

INLINE void prefetch_halves(const char *front, size_t rear, size_t half)
{
    UNROLLED for (size_t at = 0; at < half; at += 64)
    {
        __builtin_prefetch(front + at);
        if (half >= 64)
            __builtin_prefetch(front + rear + at);
    }
    if (half >= 16)
        __builtin_prefetch(front + rear + half - 1);
}

/*
 * A piece of `half` to 2 * `half` bytes is its first `half` bytes and its last, so one loop serves
 * all those sizes. Where the two overlap, they get the same result.
 */
INLINE void fold_halves(fold_rule rule, const sc_fold *shared, size_t first, size_t size,
                        size_t half)
{
    const sc_fold all = *shared; /* which the stores, unlike `shared`, are known not to change */
    const size_t part = half < VECTOR ? half : VECTOR, parts = half / part, rear = size - half;
    const size_t ahead = half <= 64 ? SC_FOLD_AHEAD : SC_FOLD_AHEAD * 64 / half;
    const char *values = sc_ahead(all.values, first);
    for (size_t s = 0; s < all.count; s++) {
        char *cells = all.cells + first + (all.rows ? all.rows[s] : s) * all.cell_step;
        if (all.rows)
            prefetch_halves(all.cells + first + all.rows[s + 4] * all.cell_step, rear, half);
        size_t i = all.starts[s], end = all.starts[s + 1];
        vector fronts[HALF_VECTORS], rears[HALF_VECTORS];
        UNROLLED for (size_t j = 0; j < parts; j++)
        {
            vector blank = i < end ? rule.identity : (vector){0};
            fronts[j] = all.resumes ? load(cells + j * part, part) : blank;
            rears[j] = all.resumes ? load(cells + rear + j * part, part) : blank;
        }
        for (; i < end; i++) {
            const char *row = values + all.sources[i] * all.value_step;
            vector weight = repeated(all.weights + i * all.weight_step, rule.element);
            prefetch_halves(values + all.sources[i + ahead] * all.value_step, rear, half);
            UNROLLED for (size_t j = 0; j < parts; j++)
            {
                fronts[j] = take_message(rule, fronts[j], load(row + j * part, part), weight);
                rears[j] = take_message(rule, rears[j], load(row + rear + j * part, part), weight);
            }
        }
        UNROLLED for (size_t j = 0; j < parts; j++)
        {
            store(cells + j * part, fronts[j], part);
            store(cells + rear + j * part, rears[j], part);
        }
    }
}

#define FOLD_IF_FITS(half)                                                                         \
    if ((half) >= rule.element && (half) <= HALF_VECTORS * VECTOR && size <= 2 * (half))           \
    return fold_halves(rule, all, first, size, half), size

/* Folds the piece of each row that starts at byte `first`, and returns its size. */
INLINE size_t fold_next_piece(fold_rule rule, const sc_fold *all, size_t first)
{
    size_t size = sc_min(all->size - first, 2 * HALF_VECTORS * VECTOR);
    FOLD_IF_FITS(4);
    FOLD_IF_FITS(8);
    FOLD_IF_FITS(16);
    FOLD_IF_FITS(32);
    FOLD_IF_FITS(64);
    FOLD_IF_FITS(128);
    FOLD_IF_FITS(256);
    return size;
}

#define DEFINE_FOLD(reduce, type, weigh, identity)                                                 \
    FLATTEN static void fold_##reduce##_##type(const sc_fold *all)                                 \
    {                                                                                              \
        vector blank = repeated((const char *)&(type){identity}, sizeof(type));                    \
        fold_rule rule = {reduce##_##type, weigh, sizeof(type), blank};                            \
        for (size_t first = 0; first < all->size;)                                                 \
            first += fold_next_piece(rule, all, first);                                            \
    }

/* Adding to -0 changes no number, where adding to 0 would change -0. */
DEFINE_FOLD(add, f32, mul_f32, -0.0F)

#ifndef SC_BUILD_AVX512
DEFINE_FOLD(add, f64, mul_f64, -0.0)
DEFINE_FOLD(max, f32, NULL, -INFINITY)
DEFINE_FOLD(min, f32, NULL, INFINITY)
#endif
