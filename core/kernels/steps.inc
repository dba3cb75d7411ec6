/* One row's step of each optimiser. Every operation is rounded on its own, in the order written. */

/* The squares of a row are summed in this many interleaved sums, whatever a vector holds. */
enum { SQUARE_SUMS = 16 };

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

#define STEP(name, type)                                                                           \
    static void name##_##type(void *restrict row, const void *restrict gradient,                   \
                              void *restrict first, void *restrict second, size_t count,           \
                              const sc_rates *rates)

#define DEFINE_STEPS(type, root)                                                                   \
    STEP(sgd, type)                                                                                \
    {                                                                                              \
        (void)first, (void)second;                                                                 \
        type *w = row, rate = (type)rates->rate;                                                   \
        const type *g = gradient;                                                                  \
        for (size_t i = 0; i < count; i++)                                                         \
            w[i] -= rate * g[i];                                                                   \
    }                                                                                              \
                                                                                                   \
    STEP(adagrad, type)                                                                            \
    {                                                                                              \
        (void)second;                                                                              \
        type *w = row, *s = first, rate = (type)rates->rate, eps = (type)rates->eps;               \
        const type *g = gradient;                                                                  \
        for (size_t i = 0; i < count; i++) {                                                       \
            s[i] += g[i] * g[i];                                                                   \
            w[i] -= rate * (g[i] / (root(s[i]) + eps));                                            \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    STEP(row_adagrad, type)                                                                        \
    {                                                                                              \
        (void)second;                                                                              \
        type *w = row, *s = first, sums[SQUARE_SUMS] = {0};                                        \
        const type *g = gradient;                                                                  \
        size_t done = 0;                                                                           \
        for (; count - done >= SQUARE_SUMS; done += SQUARE_SUMS)                                   \
            for (size_t j = 0; j < SQUARE_SUMS; j++)                                               \
                sums[j] += g[done + j] * g[done + j];                                              \
        for (size_t j = 0; j < count - done; j++)                                                  \
            sums[j] += g[done + j] * g[done + j];                                                  \
        for (size_t j = 1; j < SQUARE_SUMS; j++)                                                   \
            sums[0] += sums[j];                                                                    \
        *s += sums[0] / (type)count;                                                               \
        type rate = (type)rates->rate, scale = root(*s) + (type)rates->eps;                        \
        for (size_t i = 0; i < count; i++)                                                         \
            w[i] -= rate * (g[i] / scale);                                                         \
    }                                                                                              \
                                                                                                   \
    STEP(adam, type)                                                                               \
    {                                                                                              \
        type *w = row, *m = first, *v = second, rate = (type)rates->rate, eps = (type)rates->eps;  \
        type m_gain = (type)rates->gains[0], v_gain = (type)rates->gains[1];                       \
        const type *g = gradient;                                                                  \
        for (size_t i = 0; i < count; i++) {                                                       \
            m[i] += m_gain * (g[i] - m[i]);                                                        \
            v[i] += v_gain * (g[i] * g[i] - v[i]);                                                 \
            w[i] -= rate * (m[i] / (root(v[i]) + eps));                                            \
        }                                                                                          \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_STEPS(f32, __builtin_sqrtf)
DEFINE_STEPS(f64, __builtin_sqrt)
