/* The loops that move and reduce cells, written once over the element type and the reduction. */

/* Fetching a cell this many updates ahead covers a trip to memory. */
enum { CELLS_AHEAD = 64, GROUP = 8 };

/* Prefetches the cells of `count` updates from `first`, if there are so many. */
ALWAYS_INLINE void prefetch_cells(const void *cells, size_t size, const sc_updates *updates,
                                  size_t first, size_t count)
{
    if (first + count <= updates->count)
        for (size_t i = 0; i < count; i++)
            sc_prefetch(sc_ahead(cells, updates->keys[first + i] * size), 1);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

/*
 * Evaluates `step`, which uses `i`, `key` and `cell`, for each of the updates. A group's keys are
 * read before its first store, since cloud hosts often forbid a load to overtake one.
 */
#define FOR_EACH_KEY(type, window, updates, step)                                                  \
    do {                                                                                           \
        const sc_updates all = *(updates);                                                         \
        const void *cells = sc_ahead((window)->cells, -(window)->origin * sizeof(type));           \
        const bool far = (window)->far;                                                            \
        size_t i = 0;                                                                              \
        if (far)                                                                                   \
            prefetch_cells(cells, sizeof(type), &all, 0, sc_min(all.count, CELLS_AHEAD));          \
        while (all.count - i >= GROUP) {                                                           \
            if (far)                                                                               \
                prefetch_cells(cells, sizeof(type), &all, i + CELLS_AHEAD, GROUP);                 \
            __builtin_prefetch(sc_ahead(all.next_keys, i *all.next_key_size));                     \
            sc_prefetch(sc_ahead(all.next_values, i * sizeof(type)), GROUP * sizeof(type));        \
            size_t group[GROUP];                                                                   \
            for (int j = 0; j < GROUP; j++)                                                        \
                group[j] = all.keys[i + j];                                                        \
            for (int j = 0; j < GROUP; j++, i++)                                                   \
                AT_KEY(type, group[j], step);                                                      \
        }                                                                                          \
        for (; i < all.count; i++)                                                                 \
            AT_KEY(type, all.keys[i], step);                                                       \
    } while (0)

#define AT_KEY(type, which, step)                                                                  \
    do {                                                                                           \
        size_t key = (which);                                                                      \
        type *cell = (type *)sc_ahead(cells, key * sizeof(type));                                  \
        step;                                                                                      \
    } while (0)

#define DEFINE_REDUCER(name, type, reduce)                                                         \
    static void name##_##type##_row(void *restrict to, const void *restrict from, size_t count)    \
    {                                                                                              \
        type *cells = to;                                                                          \
        const type *values = from;                                                                 \
        for (size_t i = 0; i < count; i++)                                                         \
            cells[i] = reduce(type, cells[i], values[i]);                                          \
    }                                                                                              \
                                                                                                   \
    static inline void name##_##type##_pick(type *cells, const type *values, size_t pick)          \
    {                                                                                              \
        type *cell = cells + (pick >> SC_PLACE_BITS);                                              \
        *cell = reduce(type, *cell, values[pick % (1 << SC_PLACE_BITS)]);                          \
    }                                                                                              \
                                                                                                   \
    static void name##_##type##_picked(void *cells, const sc_updates *updates)                     \
    {                                                                                              \
        const sc_updates all = *updates;                                                           \
        size_t i = 0;                                                                              \
        for (; all.count - i >= GROUP; i += GROUP) {                                               \
            sc_prefetch(sc_ahead(all.next_keys, i * sizeof *all.keys), 1);                         \
            sc_prefetch(sc_ahead(all.next_values, 2 * i * sizeof(type)),                           \
                        2 * GROUP * sizeof(type));                                                 \
            size_t group[GROUP];                                                                   \
            for (int j = 0; j < GROUP; j++)                                                        \
                group[j] = all.keys[i + j];                                                        \
            for (int j = 0; j < GROUP; j++)                                                        \
                name##_##type##_pick(cells, all.values, group[j]);                                 \
        }                                                                                          \
        for (; i < all.count; i++)                                                                 \
            name##_##type##_pick(cells, all.values, all.keys[i]);                                  \
    }                                                                                              \
                                                                                                   \
    static void name##_##type##_keyed(const sc_window *window, const sc_updates *updates)          \
    {                                                                                              \
        const type *values = updates->values;                                                      \
        if (window->skips)                                                                         \
            FOR_EACH_KEY(type, window, updates,                                                    \
                         if (key != SC_SKIP) *cell = reduce(type, *cell, values[i]));              \
        else                                                                                       \
            FOR_EACH_KEY(type, window, updates, *cell = reduce(type, *cell, values[i]));           \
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
    static void deal_##type(void *restrict to, const void *restrict from, const uint16_t *places,  \
                            size_t count)                                                          \
    {                                                                                              \
        type *cells = to;                                                                          \
        const type *values = from;                                                                 \
        size_t i = 0;                                                                              \
        for (; count - i >= GROUP; i += GROUP) {                                                   \
            sc_prefetch(sc_ahead(values + i, SC_READ_AHEAD), GROUP * sizeof(type));                \
            size_t group[GROUP];                                                                   \
            for (int j = 0; j < GROUP; j++)                                                        \
                group[j] = places[i + j];                                                          \
            for (int j = 0; j < GROUP; j++)                                                        \
                cells[group[j]] = values[i + j];                                                   \
        }                                                                                          \
        for (; i < count; i++)                                                                     \
            cells[places[i]] = values[i];                                                          \
    }                                                                                              \
                                                                                                   \
    static void gather_##type(void *to, const sc_window *window, const uint32_t *keys,             \
                              size_t count)                                                        \
    {                                                                                              \
        type *values = to;                                                                         \
        const type zero = {0};                                                                     \
        const sc_updates reads = {keys, to, count, keys, values + count, 0};                       \
        FOR_EACH_KEY(type, window, &reads, values[i] = key == SC_SKIP ? zero : *cell);             \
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
