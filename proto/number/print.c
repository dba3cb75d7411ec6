/*
 * Floats are printed by Giulietti's Schubfach method. It scales the interval that rounds to the
 * float by the power of ten that leaves it between 1 and 10 wide. The interval then holds at most
 * one multiple of ten, which is the shortest decimal; failing that, the nearest integer in it is.
 */
#include "proto/number/number.h"

#include "base/dtype.h"
#include "base/half.h"
#include "proto/number/powers.h"

#include <string.h>

enum {
    MOST_DIGITS = 17,
    /* As in Python, 0.0001 and 1000000000000000 are the last to be written without an exponent. */
    LEAST_PLAIN_POINT = -3,
    MOST_PLAIN_POINT = 16,
};

#define GROUP UINT64_C(100000000)
#define ZEROS UINT64_C(0x3030303030303030)

typedef struct decimal {
    uint64_t digits;
    int exponent;
} decimal;

/* The product's integer part, made odd if there is a fraction so that comparisons stay exact. */
static uint64_t scale_to_odd(uint64_t value, wire_power power)
{
    wire_uint128 product = wire_times_power(value, power);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

static wire_power power_rounded_up(int n)
{
    wire_power power = wire_powers[n - WIRE_POWER_MIN];
    power.low += n < 0 || n > WIRE_POWER_LAST_EXACT; /* no row ends in 64 ones */
    return power;
}

/* For significand * 2^exponent. At a power of two the float below is nearer: it is `lopsided`. */
static decimal shortest(uint64_t significand, int exponent, bool lopsided)
{
    /* floor(log10(width)), where the width is 2^exponent, or three quarters of it. */
    int tens = (exponent * 1262611 - (lopsided ? 524031 : 0)) >> 22;
    int shift = exponent + wire_log2_power(-tens) + 1;
    wire_power power = power_rounded_up(-tens);

    /* In quarters. Ties go to even, so an odd significand does not own its interval's ends. */
    uint64_t open = significand & 1;
    uint64_t value = scale_to_odd(4 * significand << shift, power);
    uint64_t low = scale_to_odd((4 * significand - 2 + lopsided) << shift, power) + open;
    uint64_t high = scale_to_odd((4 * significand + 2) << shift, power) - open;

    /* Which candidate wins is as good as random, so all are worked out and none is branched on. */
    uint64_t units = value / 4;
    bool below_fits = low <= 4 * units;
    bool above_fits = 4 * (units + 1) <= high;
    bool above_is_nearer = value + (units & 1) > 4 * units + 2;
    uint64_t nearest = units + (above_fits & (above_is_nearer | !below_fits));

    uint64_t decade = units / 10 * 10;
    below_fits = low <= 4 * decade;
    above_fits = 4 * (decade + 10) <= high;
    uint64_t use_decade = -(uint64_t)((decade > 0) & (below_fits != above_fits));
    return (decimal){((decade + 10 * above_fits) & use_decade) | (nearest & ~use_decade), tens};
}

/* The eight digits of a value below 10^8, one to a byte, the first in the lowest. */
static uint64_t eight_digits(uint64_t value)
{
    uint64_t fours = value / 10000 | (value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    return tens | (twos - 10 * tens) << 8;
}

/* May overwrite up to 7 bytes past the end that it returns. */
static char *print_unsigned(char *out, uint64_t value)
{
    uint64_t lower[2];
    int count = 0;
    for (; value >= GROUP; value /= GROUP)
        lower[count++] = value % GROUP;

    uint64_t word = eight_digits(value);
    int skipped = __builtin_ctzll(word | UINT64_C(1) << 56) / 8;
    word = (word + ZEROS) >> 8 * skipped;
    memcpy(out, &word, sizeof word);
    out += 8 - skipped;
    while (count > 0) {
        word = eight_digits(lower[--count]) + ZEROS;
        out = mempcpy(out, &word, sizeof word);
    }
    return out;
}

/* Copies of a fixed size are the quick ones, so this too overwrites bytes past its end. */
static char *print_decimal(char *out, decimal number)
{
    /* A decimal has 17 digits at most: one, and two groups of eight. */
    uint64_t upper = number.digits / GROUP;
    uint64_t first = upper / GROUP;
    uint64_t middle = eight_digits(upper % GROUP);
    uint64_t last = eight_digits(number.digits % GROUP);
    char padded[48];
    memcpy(padded,
           (uint64_t[]){(first << 56) + ZEROS, middle + ZEROS, last + ZEROS, ZEROS, ZEROS, ZEROS},
           sizeof padded);
    int start = first    ? 7
                : middle ? 8 + __builtin_ctzll(middle) / 8
                         : 16 + __builtin_ctzll(last) / 8;
    int end = last ? 24 - __builtin_clzll(last) / 8 : middle ? 16 - __builtin_clzll(middle) / 8 : 8;
    const char *digits = padded + start;
    int count = end - start;
    int point = 24 - start + number.exponent;

    if (point < LEAST_PLAIN_POINT || point > MOST_PLAIN_POINT) {
        out[0] = digits[0];
        out[1] = '.';
        memcpy(out + 2, digits + 1, MOST_DIGITS);
        out = mempcpy(out + count + (count > 1), point > 0 ? "e+" : "e-", 2);
        return print_unsigned(out, (uint64_t)(point > 0 ? point - 1 : 1 - point));
    }
    if (point <= 0) {
        memset(out, '0', 8);
        out[1] = '.';
        memcpy(out + 2 - point, digits, MOST_DIGITS);
        return out + 2 - point + count;
    }
    memcpy(out, digits, MOST_PLAIN_POINT);
    if (count <= point)
        return out + point;
    out[point] = '.';
    memcpy(out + point + 1, digits + point, MOST_DIGITS);
    return out + count + 1;
}

static inline char *print_float(char *out, const void *element, wire_float_format format)
{
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)(1 + format.exponent_bits + format.fraction_bits) / 8);
    bool negative = bits & wire_sign_bit(format);
    bits &= ~wire_sign_bit(format);
    if (bits > wire_infinity_bits(format))
        return stpcpy(out, "\"NaN\"");
    if (bits == wire_infinity_bits(format))
        return stpcpy(out, negative ? "\"-Infinity\"" : "\"Infinity\"");
    if (bits == 0)
        return stpcpy(out, negative ? "-0.0" : "0");

    int binade = (int)(bits >> format.fraction_bits);
    int above_least = binade > 0 ? binade - 1 : 0;
    uint64_t significand = bits - ((uint64_t)above_least << format.fraction_bits);
    bool lopsided = binade > 1 && significand == UINT64_C(1) << format.fraction_bits;
    *out = '-';
    return print_decimal(
        out + negative, shortest(significand, wire_least_exponent(format) + above_least, lopsided));
}

/* Exactly, since the shortest text that reads back would mislead: 450 for the largest, 448. */
static char *print_float8(char *out, double value)
{
    return print_float(out, &value, WIRE_FLOAT64);
}

static inline uint64_t load(const void *element, size_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, element, size);
    return bits;
}

static inline char *print_signed(char *out, const void *element, size_t size)
{
    uint64_t bits = load(element, size);
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    bool negative = bits & sign;
    *out = '-';
    return print_unsigned(out + negative, negative ? 2 * sign - bits : bits);
}

static char *print_real(char *out, sc_dtype dtype, const uint8_t *element)
{
    switch (dtype) {
    case SC_BOOL:
        return stpcpy(out, *element ? "true" : "false");
    case SC_UINT8:
        return print_unsigned(out, *element);
    case SC_UINT16:
        return print_unsigned(out, load(element, 2));
    case SC_UINT32:
        return print_unsigned(out, load(element, 4));
    case SC_UINT64:
        return print_unsigned(out, load(element, 8));
    case SC_INT8:
        return print_signed(out, element, 1);
    case SC_INT16:
        return print_signed(out, element, 2);
    case SC_INT32:
        return print_signed(out, element, 4);
    case SC_INT64:
        return print_signed(out, element, 8);
    case SC_FLOAT8_E4M3FN:
        return print_float8(out, sc_float8_e4m3fn_widen(*element));
    case SC_FLOAT8_E5M2:
        return print_float8(out, sc_float8_e5m2_widen(*element));
    case SC_FLOAT16:
        return print_float(out, element, WIRE_FLOAT16);
    case SC_BFLOAT16:
        return print_float(out, element, WIRE_BFLOAT16);
    case SC_FLOAT32:
        return print_float(out, element, WIRE_FLOAT32);
    case SC_FLOAT64:
        return print_float(out, element, WIRE_FLOAT64);
    case SC_COMPLEX64:
    case SC_COMPLEX128:
        break;
    }
    return out;
}

size_t wire_element_print(sc_dtype dtype, const void *element, char *out)
{
    sc_dtype part = sc_dtypes[dtype].part;
    if (part == dtype)
        return (size_t)(print_real(out, dtype, element) - out);
    char *at = out;
    *at++ = '[';
    at = print_real(at, part, element);
    *at++ = ',';
    at = print_real(at, part, (const uint8_t *)element + sc_dtypes[part].size);
    *at++ = ']';
    return (size_t)(at - out);
}

bool wire_text_value(wire_text *text, const sc_value *value)
{
    if (value->kind == SC_VALUE_INT)
        wire_text_add(text, wire_number_of(SC_INT64, &value->as.integer).text);
    else if (value->kind == SC_VALUE_FLOAT)
        wire_text_add(text, wire_number_of(SC_FLOAT64, &value->as.real).text);
    else if (value->kind == SC_VALUE_BOOL)
        wire_text_add(text, value->as.boolean ? "true" : "false");
    else if (value->kind == SC_VALUE_STRING)
        wire_text_quote(text, value->as.string);
    else if (value->kind == SC_VALUE_INTS)
        wire_text_integers(text, value->as.ints.items, value->as.ints.count);
    else
        return false;
    return true;
}
