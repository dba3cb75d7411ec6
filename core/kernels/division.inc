/* The division that ends a mean. The divisor is positive, and integers round down. */

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

#define QUOTIENT(type, cell, divisor) ((cell) / (type)(divisor))
#define UNSIGNED_QUOTIENT(type, cell, divisor) ((type)((cell) / (u64)(divisor)))
#define SIGNED_QUOTIENT(type, cell, divisor) ((type)((cell) / (divisor) - ((cell) % (divisor) < 0)))

#define DEFINE_DIVISION(type, quotient)                                                            \
    static void divide_##type(void *memory, i64 divisor, size_t count)                             \
    {                                                                                              \
        type *cells = memory;                                                                      \
        for (size_t i = 0; i < count; i++)                                                         \
            cells[i] = quotient(type, cells[i], divisor);                                          \
    }                                                                                              \
                                                                                                   \
    static void average_##type(void *restrict memory, const i32 *restrict counts, i32 none,        \
                               i32 extra, size_t count)                                            \
    {                                                                                              \
        type *cells = memory;                                                                      \
        for (size_t i = 0; i < count; i++) {                                                       \
            i32 terms = counts[i] - none;                                                          \
            type mean = quotient(type, cells[i], terms + (extra | (terms == 0)));                  \
            cells[i] = terms == 0 ? cells[i] : mean;                                               \
        }                                                                                          \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#define DEFINE_UNSIGNED_DIVISION(type) DEFINE_DIVISION(type, UNSIGNED_QUOTIENT)
#define DEFINE_SIGNED_DIVISION(type) DEFINE_DIVISION(type, SIGNED_QUOTIENT)
#define DEFINE_FLOAT_DIVISION(type) DEFINE_DIVISION(type, QUOTIENT)

FOR_UNSIGNED(DEFINE_UNSIGNED_DIVISION)
FOR_SIGNED(DEFINE_SIGNED_DIVISION)
FOR_FLOATS(DEFINE_FLOAT_DIVISION)
