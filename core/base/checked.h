/* Arithmetic on sizes that come from outside. */
#ifndef BASE_CHECKED_H
#define BASE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

#define SC_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* False if the result does not fit the type of *result, which may be any integer type. */
#define sc_checked_add(a, b, result) (!__builtin_add_overflow(a, b, result))
#define sc_checked_mul(a, b, result) (!__builtin_mul_overflow(a, b, result))

/* These stick at UINT64_MAX, so one test at the end covers a whole calculation. */
static inline uint64_t sc_saturating_add(uint64_t a, uint64_t b)
{
    uint64_t sum;
    return sc_checked_add(a, b, &sum) ? sum : UINT64_MAX;
}

static inline uint64_t sc_saturating_mul(uint64_t a, uint64_t b)
{
    uint64_t product;
    return sc_checked_mul(a, b, &product) ? product : UINT64_MAX;
}

static inline int64_t sc_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t sc_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t sc_clamp(int64_t value, int64_t low, int64_t high)
{
    return sc_max(low, sc_min(value, high));
}

/* For a >= 0 and b > 0. */
static inline int64_t sc_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

#endif
