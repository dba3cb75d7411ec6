/* The loops that move and reduce cells, written once over the element type and the reduction. */

/* Far enough ahead to cover a trip to memory with as many misses as a core keeps in flight. */
enum { KEYS_AHEAD = 32 };

static inline void prefetch_cell(sc_window window, uint32_t key, size_t size)
{
    size_t cell = key == SC_SKIP ? 0 : key - window.origin;
    __builtin_prefetch((const char *)window.cells + cell * size);
}

/* Runs `step(i)` for each key. */
#define FOR_EACH_KEY(type, step)                                                                   \
    do {                                                                                           \
        size_t i = 0;                                                                              \
        for (size_t ahead = 0; window.far && ahead < KEYS_AHEAD && ahead < count; ahead++)         \
            prefetch_cell(window, keys[ahead], sizeof(type));                                      \
        for (; window.far && i + KEYS_AHEAD < count; i++) {                                        \
            prefetch_cell(window, keys[i + KEYS_AHEAD], sizeof(type));                             \
            step;                                                                                  \
        }                                                                                          \
        _Pragma("GCC unroll 4") for (; i < count; i++) step;                                       \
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
    static inline void name##_##type##_cell(sc_window window, uint32_t key, type value)            \
    {                                                                                              \
        if (__builtin_expect(key == SC_SKIP, 0))                                                   \
            return;                                                                                \
        type *cell = (type *)window.cells + (key - window.origin);                                 \
        *cell = reduce(type, *cell, value);                                                        \
    }                                                                                              \
                                                                                                   \
    static void name##_##type##_keyed(sc_window window, const uint32_t *keys, const void *from,    \
                                      size_t count)                                                \
    {                                                                                              \
        const type *values = from;                                                                 \
        FOR_EACH_KEY(type, name##_##type##_cell(window, keys[i], values[i]));                      \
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
    static void gather_##type(void *to, sc_window window, const uint32_t *keys, size_t count)      \
    {                                                                                              \
        type *values = to;                                                                         \
        const type *cells = window.cells;                                                          \
        const type zero = {0};                                                                     \
        FOR_EACH_KEY(type, values[i] = __builtin_expect(keys[i] == SC_SKIP, 0)                     \
                                           ? zero                                                  \
                                           : cells[keys[i] - window.origin]);                      \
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
