/*
 * A float is its first 19 digits times a 128-bit power of ten, as in Eisel and Lemire's method.
 * When that lands too near the midpoint of two floats to tell, the midpoint is written out in
 * decimal and compared digit by digit.
 */
#include "proto/number/number.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "proto/number/powers.h"

#include <string.h>

#define HOT static inline __attribute__((always_inline))

enum { KEPT_DIGITS = 19 };

/* The value is digits * 10^exponent, and a little more if `truncated`. */
typedef struct decimal {
    uint64_t digits;
    int64_t exponent;
    bool negative;
    bool truncated;
    const char *first; /* all the digits as written, with the point if there is one */
    const char *last;
} decimal;

HOT const char *scan_digits(const char *at, const char *end, uint64_t *digits)
{
    for (; at < end && wire_is_digit(*at); at++)
        *digits = *digits * 10 + (uint64_t)(*at - '0');
    return at;
}

/* Fractions are long enough to repay taking eight digits at a time. */
HOT const char *scan_fraction(const char *at, const char *end, uint64_t *digits)
{
    const uint64_t ones = 0x0101010101010101;
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= '0' * ones;
        if (((word + 0x76 * ones) | word) & 0x80 * ones)
            break;
        word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
        word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
        *digits = *digits * 100000000 + (uint32_t)(word * 10000 + (word >> 32));
    }
    return scan_digits(at, end, digits);
}

/* NULL if there are no digits. A huge exponent saturates, far past what any digits could offset. */
static const char *scan_exponent(const char *at, const char *end, int64_t *exponent)
{
    bool negative = at < end && *at == '-';
    at += negative || (at < end && *at == '+');
    const char *first = at;
    int64_t size = 0;
    for (; at < end && wire_is_digit(*at); at++)
        size = sc_min(size * 10 + (*at - '0'), INT64_C(1) << 56);
    *exponent += negative ? -size : size;
    return at > first ? at : NULL;
}

static void keep_leading_digits(decimal *number)
{
    int kept = 0;
    number->digits = 0;
    for (const char *at = number->first; at < number->last; at++) {
        if (*at == '.')
            continue;
        if (kept < KEPT_DIGITS) {
            number->digits = number->digits * 10 + (uint64_t)(*at - '0');
            kept += number->digits > 0;
        } else {
            number->exponent++;
            number->truncated |= *at != '0';
        }
    }
}

/* Returns the end of the JSON number at `at`, or NULL if there is none. */
HOT const char *scan_decimal(const char *at, const char *end, decimal *number)
{
    *number = (decimal){.negative = at < end && *at == '-'};
    number->first = at + number->negative;
    at = scan_digits(number->first, end, &number->digits);
    ptrdiff_t count = at - number->first;
    if (count == 0 || (*number->first == '0' && count > 1))
        return NULL;
    if (at < end && *at == '.') {
        const char *fraction = at + 1;
        at = scan_fraction(fraction, end, &number->digits);
        if (at == fraction)
            return NULL;
        number->exponent = fraction - at;
        count += at - fraction;
    }
    number->last = at;
    if (count > KEPT_DIGITS)
        keep_leading_digits(number);
    return at < end && (*at | 0x20) == 'e' ? scan_exponent(at + 1, end, &number->exponent) : at;
}

/* A midpoint of two doubles has at most 768 significant digits. */
enum { LIMB = 1000000000, LIMB_DIGITS = 9, MOST_LIMBS = 88 };

/* Writes the significant digits of odd * 2^exponent to end at `end`, and returns their start. */
static char *expand(uint64_t odd, int exponent, char *end)
{
    uint32_t limbs[MOST_LIMBS] = {(uint32_t)(odd % LIMB), (uint32_t)(odd / LIMB)};
    int count = 2;
    /* Dividing by 2 gives the same digits as multiplying by 5. */
    for (int left = exponent < 0 ? -exponent : exponent; left > 0;) {
        uint64_t factor = 1;
        for (; left > 0 && factor < LIMB / 5; left--)
            factor *= exponent < 0 ? 5 : 2;
        uint64_t carry = 0;
        for (int i = 0; i < count; i++) {
            carry += limbs[i] * factor;
            limbs[i] = (uint32_t)(carry % LIMB);
            carry /= LIMB;
        }
        if (carry)
            limbs[count++] = (uint32_t)carry;
    }
    char *at = end;
    for (int i = 0; i < count; i++)
        for (int digit = 0; digit < LIMB_DIGITS; digit++, limbs[i] /= 10)
            *--at = (char)('0' + limbs[i] % 10);
    while (*at == '0')
        at++;
    return at;
}

/* The sign of |number| - odd * 2^exponent. */
static int compare_exactly(const decimal *number, uint64_t odd, int exponent)
{
    char buffer[MOST_LIMBS * LIMB_DIGITS];
    char *end = buffer + sizeof buffer;
    const char *theirs = expand(odd, exponent, end);

    int64_t their_magnitude = (end - theirs) + sc_min(exponent, 0);
    int64_t our_magnitude = number->exponent;
    for (uint64_t rest = number->digits; rest; rest /= 10)
        our_magnitude++;
    if (our_magnitude != their_magnitude)
        return our_magnitude < their_magnitude ? -1 : 1;

    const char *ours = number->first;
    while (*ours == '0' || *ours == '.')
        ours++;
    while (ours < number->last || theirs < end) {
        ours += ours < number->last && *ours == '.';
        int difference = (ours < number->last ? *ours++ : '0') - (theirs < end ? *theirs++ : '0');
        if (difference)
            return difference;
    }
    return 0;
}

/* The bits of |number|; those of infinity, or more, if it is too large. */
HOT uint64_t round_to(const decimal *number, wire_float_format format)
{
    if (number->digits == 0 || number->exponent < WIRE_POWER_MIN)
        return 0;
    if (number->exponent > 308)
        return wire_infinity_bits(format);

    int zeros = __builtin_clzll(number->digits);
    wire_uint128 product =
        wire_times_power(number->digits << zeros, wire_powers[number->exponent - WIRE_POWER_MIN]);
    uint64_t high = (uint64_t)(product >> 64);
    int scale = wire_log2_power((int)number->exponent) + 1 - zeros; /* number ~ high * 2^scale */

    int least = wire_least_exponent(format);
    int unit = (int)sc_max(scale + 62 + (int)(high >> 63) - format.fraction_bits, least);
    int dropped = unit - scale;
    if (dropped > 65)
        return 0;

    uint64_t below = dropped < 64 ? high >> dropped : 0;
    uint64_t bits = ((uint64_t)(unit - least) << format.fraction_bits) + below;
    if (dropped < 64) {
        /* The product is short by less than 2, or by 19 * 2^64 if digits were cut off. */
        wire_uint128 midpoint = (wire_uint128)((2 * below + 1) << (dropped - 1)) << 64;
        wire_uint128 doubt = number->truncated ? (wire_uint128)20 << 64 : 2;
        if (midpoint - product > doubt)
            return bits + (product > midpoint);
    }
    int side = compare_exactly(number, 2 * below + 1, unit - 1);
    return bits + (side > 0 || (side == 0 && (below & 1)));
}

static bool take_word(const char **cursor, const char *end, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(end - *cursor) < length || memcmp(*cursor, word, length) != 0)
        return false;
    *cursor += length;
    return true;
}

static wire_number_status take_non_finite(const char **cursor, const char *end,
                                          wire_float_format format, uint64_t *bits)
{
    const char *at = *cursor;
    bool quoted = take_word(&at, end, "\"");
    bool is_nan = take_word(&at, end, "NaN");
    bool negative = !is_nan && take_word(&at, end, "-");
    bool is_known =
        is_nan || take_word(&at, end, "Infinity") || (quoted && take_word(&at, end, "Inf"));
    if (!is_known || (quoted && !take_word(&at, end, "\"")))
        return WIRE_NUMBER_MALFORMED;
    if (!is_nan && format.lacks_infinity)
        return WIRE_NUMBER_OUT_OF_RANGE;
    *bits = wire_infinity_bits(format) | (uint64_t)is_nan << (format.fraction_bits - 1) |
            negative * wire_sign_bit(format);
    *cursor = at;
    return WIRE_NUMBER_OK;
}

HOT wire_number_status parse_float(const char **cursor, const char *end, wire_float_format format,
                                   void *out)
{
    decimal number;
    uint64_t bits;
    const char *next = scan_decimal(*cursor, end, &number);
    if (next) {
        bits = round_to(&number, format);
        if (bits >= wire_infinity_bits(format))
            return WIRE_NUMBER_OUT_OF_RANGE;
        bits |= number.negative * wire_sign_bit(format);
        *cursor = next;
    } else {
        wire_number_status status = take_non_finite(cursor, end, format, &bits);
        if (status != WIRE_NUMBER_OK)
            return status;
    }
    memcpy(out, &bits, (size_t)(1 + format.exponent_bits + format.fraction_bits) / 8);
    return WIRE_NUMBER_OK;
}

/* A uint64 may have one digit more than was kept. */
static wire_number_status add_last_digit(decimal *number)
{
    const char *at = number->first;
    for (int kept = 0; kept < KEPT_DIGITS || *at == '.'; at++)
        kept += *at != '.' && (kept > 0 || *at != '0');
    if (!sc_checked_mul(number->digits, 10, &number->digits) ||
        !sc_checked_add(number->digits, (uint64_t)(*at - '0'), &number->digits))
        return WIRE_NUMBER_OUT_OF_RANGE;
    while (++at < number->last)
        if (*at != '0' && *at != '.')
            return WIRE_NUMBER_FRACTIONAL;
    return WIRE_NUMBER_OK;
}

/* Leaves the whole magnitude in `digits`. */
static wire_number_status make_whole(decimal *number)
{
    if (number->digits == 0)
        return WIRE_NUMBER_OK;
    if (number->truncated && number->exponent <= 0)
        return WIRE_NUMBER_FRACTIONAL;
    if (number->truncated && number->exponent == 1)
        return add_last_digit(number);
    for (; number->exponent < 0; number->exponent++, number->digits /= 10)
        if (number->digits % 10)
            return WIRE_NUMBER_FRACTIONAL;
    for (; number->exponent > 0; number->exponent--)
        if (!sc_checked_mul(number->digits, 10, &number->digits))
            return WIRE_NUMBER_OUT_OF_RANGE;
    return WIRE_NUMBER_OK;
}

HOT wire_number_status parse_integer(const char **cursor, const char *end, int64_t least,
                                     uint64_t most, void *out, size_t size)
{
    decimal number;
    uint64_t bits;
    const char *next = scan_decimal(*cursor, end, &number);
    if (!next) {
        next = *cursor;
        bool is_non_finite = take_non_finite(&next, end, WIRE_FLOAT64, &bits) == WIRE_NUMBER_OK;
        return is_non_finite ? WIRE_NUMBER_OUT_OF_RANGE : WIRE_NUMBER_MALFORMED;
    }
    if (number.exponent != 0 || number.truncated) {
        wire_number_status status = make_whole(&number);
        if (status != WIRE_NUMBER_OK)
            return status;
    }
    if (number.digits > (number.negative ? -(uint64_t)least : most))
        return WIRE_NUMBER_OUT_OF_RANGE;
    bits = number.negative ? -number.digits : number.digits;
    memcpy(out, &bits, size);
    *cursor = next;
    return WIRE_NUMBER_OK;
}

static wire_number_status parse_bool(const char **cursor, const char *end, uint8_t *out)
{
    *out = take_word(cursor, end, "true");
    if (*out || take_word(cursor, end, "false"))
        return WIRE_NUMBER_OK;
    return parse_integer(cursor, end, 0, 1, out, 1);
}

wire_number_status wire_number_parse(const char **cursor, const char *end, sc_dtype dtype,
                                     void *out)
{
    switch (dtype) {
    case SC_BOOL:
        return parse_bool(cursor, end, out);
    case SC_UINT8:
        return parse_integer(cursor, end, 0, UINT8_MAX, out, 1);
    case SC_UINT16:
        return parse_integer(cursor, end, 0, UINT16_MAX, out, 2);
    case SC_UINT32:
        return parse_integer(cursor, end, 0, UINT32_MAX, out, 4);
    case SC_UINT64:
        return parse_integer(cursor, end, 0, UINT64_MAX, out, 8);
    case SC_INT8:
        return parse_integer(cursor, end, INT8_MIN, INT8_MAX, out, 1);
    case SC_INT16:
        return parse_integer(cursor, end, INT16_MIN, INT16_MAX, out, 2);
    case SC_INT32:
        return parse_integer(cursor, end, INT32_MIN, INT32_MAX, out, 4);
    case SC_INT64:
        return parse_integer(cursor, end, INT64_MIN, INT64_MAX, out, 8);
    case SC_FLOAT8_E4M3FN:
        return parse_float(cursor, end, WIRE_FLOAT8_E4M3FN, out);
    case SC_FLOAT8_E5M2:
        return parse_float(cursor, end, WIRE_FLOAT8_E5M2, out);
    case SC_FLOAT16:
        return parse_float(cursor, end, WIRE_FLOAT16, out);
    case SC_BFLOAT16:
        return parse_float(cursor, end, WIRE_BFLOAT16, out);
    case SC_FLOAT32:
        return parse_float(cursor, end, WIRE_FLOAT32, out);
    case SC_FLOAT64:
        return parse_float(cursor, end, WIRE_FLOAT64, out);
    case SC_COMPLEX64:
    case SC_COMPLEX128:
        break;
    }
    return WIRE_NUMBER_MALFORMED;
}
