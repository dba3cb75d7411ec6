/* What each reduction does to a vector of cells, and to a row. */

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

typedef vector combine_fn(vector cells, vector values);
typedef void cell_fn(char *cell, const char *value);

/* Defines a combine_fn whose result is an expression in `cell` and `value`, lanes of `type`. */
#define COMBINE(name, type, result)                                                                \
    static inline vector name(vector cells, vector values)                                         \
    {                                                                                              \
        VECTOR_OF(type) cell = (VECTOR_OF(type))cells, value = (VECTOR_OF(type))values;            \
        return (vector)(result);                                                                   \
    }

/* The same for one cell, where that takes fewer instructions than a vector with one lane. */
#define COMBINE_CELL(name, type, result)                                                           \
    static inline void name##_cell(char *to, const char *from)                                     \
    {                                                                                              \
        type cell = *(type *)to, value = *(const type *)from;                                      \
        *(type *)to = (type)(result);                                                              \
    }

#define VALUE_IF(condition) choose((vector)(condition), values, cells)

/* Signed integers use the unsigned kernels of their width, where wrapping is defined. */
#define COMBINE_SUMS(type)                                                                         \
    COMBINE(add_##type, type, cell + value)                                                        \
    COMBINE_CELL(add_##type, type, cell + value) COMBINE(mul_##type, type, cell *value)

#define COMBINE_ORDER(type)                                                                        \
    COMBINE(max_##type, type, VALUE_IF(value > cell))                                              \
    COMBINE(min_##type, type, VALUE_IF(value < cell))                                              \
    COMBINE_CELL(max_##type, type, value > cell ? value : cell)                                    \
    COMBINE_CELL(min_##type, type, value < cell ? value : cell)

/* This goes by size, and a complex64 need not be aligned as its size would suggest. */
#define COMBINE_REPLACE(type)                                                                      \
    static inline void replace_##type##_cell(char *to, const char *from)                           \
    {                                                                                              \
        memcpy(to, from, sizeof(type));                                                            \
    }

/* The first NaN stays, and so does the earlier of two equal values, such as 0 and -0. */
#define COMBINE_FLOAT_ORDER(type)                                                                  \
    COMBINE(max_##type, type, choose((vector)((value <= cell) | (cell != cell)), cells, values))   \
    COMBINE(min_##type, type, choose((vector)((value >= cell) | (cell != cell)), cells, values))

/* The 16-bit floats are compared without widening, as a sign and an integer magnitude. */
#define MAGNITUDE(half) ((half)&0x7fff)
#define RANK(half) ((MAGNITUDE(half) ^ (half) >> 15) - ((half) >> 15))
#define HALF_IF(beats, infinity)                                                                   \
    VALUE_IF(((beats) | (MAGNITUDE(value) > (infinity))) & ~(MAGNITUDE(cell) > (infinity)))
#define COMBINE_HALF_ORDER(name, infinity)                                                         \
    COMBINE(max_##name, i16, HALF_IF(RANK(value) > RANK(cell), infinity))                          \
    COMBINE(min_##name, i16, HALF_IF(RANK(value) < RANK(cell), infinity))

#define COMBINE_COMPLEX_PRODUCT(type, part)                                                        \
    static inline vector mul_##type(vector cells, vector values)                                   \
    {                                                                                              \
        VECTOR_OF(part) a = (VECTOR_OF(part))cells, b = (VECTOR_OF(part))values, product = a;      \
        for (size_t re = 0, im = 1; im < VECTOR / sizeof(part); re += 2, im += 2) {                \
            product[re] = a[re] * b[re] - a[im] * b[im];                                           \
            product[im] = a[re] * b[im] + a[im] * b[re];                                           \
        }                                                                                          \
        return (vector)product;                                                                    \
    }

static inline vector replace(vector cells, vector values)
{
    (void)cells;
    return values;
}

COMBINE(any_u8, u8, ((cell | value) != 0) & 1)
COMBINE(all_u8, u8, (cell != 0) & (value != 0) & 1)

#define FOR_UNSIGNED(define) define(u8) define(u16) define(u32) define(u64)
#define FOR_SIGNED(define) define(i8) define(i16) define(i32) define(i64)
#define FOR_FLOATS(define) define(f32) define(f64)

/* clang-format off */
FOR_UNSIGNED(COMBINE_REPLACE) FOR_UNSIGNED(COMBINE_SUMS) FOR_FLOATS(COMBINE_SUMS)
FOR_UNSIGNED(COMBINE_ORDER) FOR_SIGNED(COMBINE_ORDER)
FOR_FLOATS(COMBINE_FLOAT_ORDER) /* NOLINT(misc-redundant-expression): only a NaN differs from itself */
COMBINE_HALF_ORDER(f16, 0x7c00) COMBINE_HALF_ORDER(bf16, 0x7f80)
COMBINE_COMPLEX_PRODUCT(c64, f32) COMBINE_COMPLEX_PRODUCT(c128, f64)
    /* clang-format on */

    /* NOLINTEND(bugprone-macro-parentheses) */
