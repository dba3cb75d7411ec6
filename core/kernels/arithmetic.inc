/* What each reduction does to one cell. */

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef float f32;
typedef double f64;

typedef struct {
    f32 re, im;
} c64;

typedef struct {
    f64 re, im;
} c128;

#define REPLACE(type, cell, value) (value)

#define LOGICAL_OR(type, cell, value) ((type)(((cell) | (value)) != 0))
#define LOGICAL_AND(type, cell, value) ((type)(((cell) != 0) & ((value) != 0)))

/* Signed integers use the unsigned kernels of their width, where wrapping is defined. */
#define ADD(type, cell, value) ((type)((cell) + (value)))
#define WRAPPING_MUL(type, cell, value) ((type)(1U * (cell) * (value)))
#define MUL(type, cell, value) ((cell) * (value))
#define MAXIMUM(type, cell, value) ((type)((value) > (cell) ? (value) : (cell)))
#define MINIMUM(type, cell, value) ((type)((value) < (cell) ? (value) : (cell)))

/* The first NaN stays, and so does the earlier of two equal values, such as 0 and -0. */
#define UNLESS_NAN(cell, value, otherwise)                                                         \
    (__builtin_expect(isnan(value), 0) ? isnan(cell) ? (cell) : (value) : (otherwise))
#define FLOAT_MAXIMUM(type, cell, value) UNLESS_NAN(cell, value, MAXIMUM(type, cell, value))
#define FLOAT_MINIMUM(type, cell, value) UNLESS_NAN(cell, value, MINIMUM(type, cell, value))

#define COMPLEX_ADD(type, cell, value) ((type){(cell).re + (value).re, (cell).im + (value).im})
#define COMPLEX_MUL(type, cell, value)                                                             \
    ((type){(cell).re * (value).re - (cell).im * (value).im,                                       \
            (cell).re * (value).im + (cell).im * (value).re})

/* The divisor is a positive int64_t. */
#define FLOOR_DIVIDE(type, cell, divisor) ((type)((cell) / (divisor) - ((cell) % (divisor) < 0)))
#define DIVIDE(type, cell, divisor) ((cell) / (type)(divisor))
#define COMPLEX_DIVIDE(type, cell, divisor)                                                        \
    ((type){DIVIDE(__typeof__((cell).re), (cell).re, divisor),                                     \
            DIVIDE(__typeof__((cell).im), (cell).im, divisor)})
