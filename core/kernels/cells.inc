/* The loops that move and reduce cells, written once over the element type and the reduction. */

/* Updates between two prefetches. Fetching one round ahead covers a trip to memory. */
enum { ROUND = 32, GROUP = 8 };

/* Prefetches what is due when the round from `first` begins. One copy serves every kernel. */
__attribute__((noinline)) static void look_ahead(const sc_window *window, const sc_updates *updates,
                                                 size_t first, size_t size)
{
    sc_prefetch(sc_ahead(updates->next_keys, first * sizeof(uint32_t)), ROUND * sizeof(uint32_t));
    sc_prefetch(sc_ahead(updates->next_values, first * size), ROUND * size);
    if (!window->far)
        return;
    size_t end = first + 2 * ROUND < updates->count ? first + 2 * ROUND : updates->count;
    _Pragma("GCC unroll 4") for (size_t i = first ? first + ROUND : 0; i < end; i++)
        __builtin_prefetch(sc_ahead(window->cells, (updates->keys[i] - window->origin) * size));
}

/*
 * Evaluates `step`, which uses `i` and `key`, for each of the updates. A group's keys are read
 * before its first store, since cloud hosts often forbid a load to overtake one.
 */
#define FOR_EACH_KEY(type, window, updates, step)                                                  \
    do {                                                                                           \
        const uint32_t *all = (updates)->keys;                                                     \
        size_t i = 0, total = (updates)->count;                                                    \
        while (total - i >= GROUP) {                                                               \
            if (i % ROUND == 0)                                                                    \
                look_ahead(window, updates, i, sizeof(type));                                      \
            size_t group[GROUP];                                                                   \
            for (int j = 0; j < GROUP; j++)                                                        \
                group[j] = all[i + j];                                                             \
            for (int j = 0; j < GROUP; j++, i++) {                                                 \
                size_t key = group[j];                                                             \
                (step);                                                                            \
            }                                                                                      \
        }                                                                                          \
        for (; i < total; i++) {                                                                   \
            size_t key = all[i];                                                                   \
            (step);                                                                                \
        }                                                                                          \
    } while (0)

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

#define DEFINE_REDUCER(name, type, reduce)                                                         \
    static void name##_##type##_row(void *restrict to, const void *restrict from, size_t count)    \
    {                                                                                              \
        type *cells = to;                                                                          \
        const type *values = from;                                                                 \
        for (size_t i = 0; i < count; i++)                                                         \
            cells[i] = reduce(type, cells[i], values[i]);                                          \
    }                                                                                              \
                                                                                                   \
    static inline void name##_##type##_cell(sc_window window, size_t key, type value)              \
    {                                                                                              \
        if (__builtin_expect(key == SC_SKIP, 0))                                                   \
            return;                                                                                \
        type *cell = (type *)window.cells + (key - window.origin);                                 \
        *cell = reduce(type, *cell, value);                                                        \
    }                                                                                              \
                                                                                                   \
    static void name##_##type##_keyed(const sc_window *window, const sc_updates *updates)          \
    {                                                                                              \
        const sc_window cells = *window;                                                           \
        const type *values = updates->values;                                                      \
        FOR_EACH_KEY(type, window, updates, name##_##type##_cell(cells, key, values[i]));          \
    }

#define DEFINE_DIVIDE(type, divide)                                                                \
    static void divide_##type(void *memory, int64_t divisor, size_t count)                         \
    {                                                                                              \
        type *cells = memory;                                                                      \
        for (size_t i = 0; i < count; i++)                                                         \
            cells[i] = divide(type, cells[i], divisor);                                            \
    }

#define DEFINE_MOVES(type)                                                                         \
    DEFINE_REDUCER(replace, type, REPLACE)                                                         \
                                                                                                   \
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
    }                                                                                              \
                                                                                                   \
    static void reorder_##type(void *restrict to, const void *restrict from,                       \
                               const uint16_t *order, size_t count)                                \
    {                                                                                              \
        type *cells = to;                                                                          \
        const type *values = from;                                                                 \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++) cells[i] = values[order[i]];    \
    }                                                                                              \
                                                                                                   \
    static void gather_##type(void *to, const sc_window *window, const uint32_t *keys,             \
                              size_t count)                                                        \
    {                                                                                              \
        type *values = to;                                                                         \
        const type *cells = window->cells, zero = {0};                                             \
        const size_t origin = window->origin;                                                      \
        const sc_updates reads = {keys, to, count, keys, values + count};                          \
        FOR_EACH_KEY(type, window, &reads,                                                         \
                     values[i] = key == SC_SKIP ? zero : cells[key - origin]);                     \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_INTEGERS(unsigned_type, signed_type)                                                \
    DEFINE_MOVES(unsigned_type)                                                                    \
    DEFINE_REDUCER(add, unsigned_type, ADD)                                                        \
    DEFINE_REDUCER(mul, unsigned_type, WRAPPING_MUL)                                               \
    DEFINE_REDUCER(max, signed_type, MAXIMUM)                                                      \
    DEFINE_REDUCER(min, signed_type, MINIMUM)                                                      \
    DEFINE_DIVIDE(signed_type, FLOOR_DIVIDE)

#define DEFINE_FLOAT(type)                                                                         \
    DEFINE_REDUCER(add, type, ADD)                                                                 \
    DEFINE_REDUCER(mul, type, MUL)                                                                 \
    DEFINE_REDUCER(max, type, FLOAT_MAXIMUM)                                                       \
    DEFINE_REDUCER(min, type, FLOAT_MINIMUM)                                                       \
    DEFINE_DIVIDE(type, DIVIDE)

#define DEFINE_COMPLEX(type)                                                                       \
    DEFINE_MOVES(type)                                                                             \
    DEFINE_REDUCER(add, type, COMPLEX_ADD)                                                         \
    DEFINE_REDUCER(mul, type, COMPLEX_MUL)                                                         \
    DEFINE_DIVIDE(type, COMPLEX_DIVIDE)

DEFINE_REDUCER(any, u8, LOGICAL_OR)
DEFINE_REDUCER(all, u8, LOGICAL_AND)
DEFINE_REDUCER(max, u8, MAXIMUM)
DEFINE_REDUCER(min, u8, MINIMUM)
DEFINE_DIVIDE(u8, FLOOR_DIVIDE)
DEFINE_INTEGERS(u8, i8)
DEFINE_INTEGERS(u16, i16)
DEFINE_INTEGERS(u32, i32)
DEFINE_INTEGERS(u64, i64)
DEFINE_FLOAT(f32)
DEFINE_FLOAT(f64)
DEFINE_COMPLEX(c64)
DEFINE_COMPLEX(c128)
