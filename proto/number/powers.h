/* What the reading and the printing of floats share: their formats, and the powers of ten. */
#ifndef PROTO_POWERS_H
#define PROTO_POWERS_H

#include <scatter/types.h>

__extension__ typedef unsigned __int128 wire_uint128;

typedef struct wire_float_format {
    int fraction_bits;
    int exponent_bits;
    bool lacks_infinity; /* the top exponent holds numbers, and only all ones is NaN */
} wire_float_format;

#define WIRE_FLOAT8_E4M3FN ((wire_float_format){3, 4, true})
#define WIRE_FLOAT8_E5M2 ((wire_float_format){2, 5, false})
#define WIRE_FLOAT16 ((wire_float_format){10, 5, false})
#define WIRE_BFLOAT16 ((wire_float_format){7, 8, false})
#define WIRE_FLOAT32 ((wire_float_format){23, 8, false})
#define WIRE_FLOAT64 ((wire_float_format){52, 11, false})

/* The least denormal is 2 to this power. */
static inline int wire_least_exponent(wire_float_format format)
{
    return 2 - (1 << (format.exponent_bits - 1)) - format.fraction_bits;
}

static inline uint64_t wire_sign_bit(wire_float_format format)
{
    return UINT64_C(1) << (format.exponent_bits + format.fraction_bits);
}

/* The bits that follow the largest number: infinity's, or NaN's in a format that lacks one. */
static inline uint64_t wire_infinity_bits(wire_float_format format)
{
    return wire_sign_bit(format) -
           (format.lacks_infinity ? 1 : UINT64_C(1) << format.fraction_bits);
}

enum { WIRE_POWER_MIN = -342, WIRE_POWER_MAX = 324, WIRE_POWER_LAST_EXACT = 55 };

typedef struct wire_power {
    uint64_t high;
    uint64_t low;
} wire_power;

/*
 * Row n - WIRE_POWER_MIN holds the first 128 bits of 10^n: floor(10^n * 2^(127 - log2(10^n))).
 * It is filled before main, and only read from then on.
 */
extern wire_power wire_powers[WIRE_POWER_MAX - WIRE_POWER_MIN + 1];

/* floor(log2(10^n)), for the table's range. */
static inline int wire_log2_power(int n)
{
    return (n * 1741647) >> 19;
}

/* The top 128 of the product's 192 bits. */
static inline wire_uint128 wire_times_power(uint64_t factor, wire_power power)
{
    return (wire_uint128)factor * power.high + ((wire_uint128)factor * power.low >> 64);
}

#endif
