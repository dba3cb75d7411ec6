#include "element.h"

#include <math.h>
#include <string.h>

enum { FLOAT32_FRACTION = 23, FLOAT64_FRACTION = 52, SHORT_SIGN = 0x8000 };

static const ref_dtype dtypes[] = {
    {"bool", 1, REF_BOOL, 0},
    {"uint8", 1, REF_UNSIGNED, 0},
    {"uint16", 2, REF_UNSIGNED, 0},
    {"uint32", 4, REF_UNSIGNED, 0},
    {"uint64", 8, REF_UNSIGNED, 0},
    {"int8", 1, REF_SIGNED, 0},
    {"int16", 2, REF_SIGNED, 0},
    {"int32", 4, REF_SIGNED, 0},
    {"int64", 8, REF_SIGNED, 0},
    {"float8_e4m3fn", 1, REF_OPAQUE, 0},
    {"float8_e5m2", 1, REF_OPAQUE, 0},
    {"float16", 2, REF_REAL, 10},
    {"bfloat16", 2, REF_REAL, 7},
    {"float32", 4, REF_REAL, FLOAT32_FRACTION},
    {"float64", 8, REF_REAL, FLOAT64_FRACTION},
    {"complex64", 8, REF_COMPLEX, FLOAT32_FRACTION},
    {"complex128", 16, REF_COMPLEX, FLOAT64_FRACTION},
};

const ref_dtype *ref_dtype_find(const char *name)
{
    for (size_t i = 0; name && i < sizeof dtypes / sizeof *dtypes; i++) {
        if (strcmp(dtypes[i].name, name) == 0)
            return &dtypes[i];
    }
    return NULL;
}

/* The two 16-bit formats, from their definition rather than by moving bits about. */

static int short_infinity(int fraction_bits)
{
    return SHORT_SIGN - (1 << fraction_bits);
}

/* The exponent of the smallest normal number. */
static int short_min_exponent(int fraction_bits)
{
    return 2 - (1 << (14 - fraction_bits));
}

static double decode_short(uint16_t bits, int fraction_bits)
{
    int magnitude = bits & (SHORT_SIGN - 1);
    double value = NAN;
    if (magnitude == short_infinity(fraction_bits)) {
        value = INFINITY;
    } else if (magnitude < short_infinity(fraction_bits)) {
        int field = magnitude >> fraction_bits;
        int binade = field ? field - 1 : 0; /* denormals are spaced as the first normals are */
        value = ldexp(magnitude - (binade << fraction_bits),
                      short_min_exponent(fraction_bits) + binade - fraction_bits);
    }
    return bits & SHORT_SIGN ? -value : value;
}

static uint16_t encode_short(double value, int fraction_bits)
{
    int infinity = short_infinity(fraction_bits);
    int magnitude = infinity;
    if (isnan(value)) {
        magnitude |= 1 << (fraction_bits - 1);
    } else if (isfinite(value)) {
        int lowest = short_min_exponent(fraction_bits);
        int exponent = fabs(value) < ldexp(1, lowest) ? lowest : ilogb(value);
        int steps = (int)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
        int rounded = ((exponent - lowest) << fraction_bits) + steps;
        magnitude = rounded < infinity ? rounded : infinity;
    }
    return (uint16_t)(signbit(value) ? magnitude | SHORT_SIGN : magnitude);
}

static double load_real(const void *element, int fraction_bits)
{
    if (fraction_bits == FLOAT64_FRACTION) {
        double value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    if (fraction_bits == FLOAT32_FRACTION) {
        float value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    uint16_t bits;
    memcpy(&bits, element, sizeof bits);
    return decode_short(bits, fraction_bits);
}

static void store_real(void *element, double value, int fraction_bits)
{
    if (fraction_bits == FLOAT64_FRACTION) {
        memcpy(element, &value, sizeof value);
    } else if (fraction_bits == FLOAT32_FRACTION) {
        float narrow = (float)value;
        memcpy(element, &narrow, sizeof narrow);
    } else {
        uint16_t bits = encode_short(value, fraction_bits);
        memcpy(element, &bits, sizeof bits);
    }
}

static bool is_floating(const ref_dtype *dtype)
{
    return dtype->kind == REF_REAL || dtype->kind == REF_COMPLEX;
}

/* A bool is 0 or 1, which makes its sum an OR and its product an AND. */
static ref_number wrapped(const ref_dtype *dtype, uint64_t bits)
{
    if (dtype->kind == REF_BOOL)
        return (ref_number){.integer = bits != 0};
    uint64_t top = UINT64_C(1) << (8 * dtype->size - 1);
    bits &= top | (top - 1);
    return (ref_number){.integer =
                            (int64_t)(dtype->kind == REF_SIGNED ? (bits ^ top) - top : bits)};
}

/*
 * A double has more than twice a float's digits, so a sum, product or quotient of floats that is
 * rounded to double and then to float equals the one rounded to float directly.
 *
 * Volatile, because GCC 12 drops a vectorised conversion to float and back, and may fuse a product
 * into the sum that follows.
 */
double ref_round(const ref_dtype *dtype, double value)
{
    volatile double wide = value;
    volatile float narrow = (float)value;
    return dtype->fraction_bits == FLOAT64_FRACTION ? wide : narrow;
}

ref_number ref_load(const ref_dtype *dtype, const void *element)
{
    if (!is_floating(dtype)) {
        uint64_t bits = 0;
        memcpy(&bits, element, dtype->size); /* little-endian */
        return wrapped(dtype, bits);
    }
    ref_number number = {.re = load_real(element, dtype->fraction_bits)};
    if (dtype->kind == REF_COMPLEX)
        number.im = load_real((const char *)element + dtype->size / 2, dtype->fraction_bits);
    return number;
}

void ref_store(const ref_dtype *dtype, void *element, ref_number number)
{
    if (is_floating(dtype))
        store_real(element, number.re, dtype->fraction_bits);
    else
        memcpy(element, &number.integer, dtype->size);
    if (dtype->kind == REF_COMPLEX)
        store_real((char *)element + dtype->size / 2, number.im, dtype->fraction_bits);
}

ref_number ref_add(const ref_dtype *dtype, ref_number a, ref_number b)
{
    if (!is_floating(dtype))
        return wrapped(dtype, (uint64_t)a.integer + (uint64_t)b.integer);
    return (ref_number){.re = ref_round(dtype, a.re + b.re), .im = ref_round(dtype, a.im + b.im)};
}

ref_number ref_multiply(const ref_dtype *dtype, ref_number a, ref_number b)
{
    if (!is_floating(dtype))
        return wrapped(dtype, (uint64_t)a.integer * (uint64_t)b.integer);
    if (dtype->kind == REF_REAL)
        return (ref_number){.re = ref_round(dtype, a.re * b.re)};
    return (ref_number){
        .re = ref_round(dtype, ref_round(dtype, a.re * b.re) - ref_round(dtype, a.im * b.im)),
        .im = ref_round(dtype, ref_round(dtype, a.re * b.im) + ref_round(dtype, a.im * b.re)),
    };
}

ref_number ref_divide(const ref_dtype *dtype, ref_number sum, int64_t count)
{
    if (dtype->kind == REF_UNSIGNED)
        return wrapped(dtype, (uint64_t)sum.integer / (uint64_t)count);
    if (!is_floating(dtype))
        return (ref_number){.integer = sum.integer / count - (sum.integer % count < 0)};
    double divisor = ref_round(dtype, (double)count);
    return (ref_number){.re = ref_round(dtype, sum.re / divisor),
                        .im = ref_round(dtype, sum.im / divisor)};
}

bool ref_less(const ref_dtype *dtype, ref_number a, ref_number b)
{
    if (dtype->kind == REF_UNSIGNED)
        return (uint64_t)a.integer < (uint64_t)b.integer;
    return a.integer < b.integer || a.re < b.re;
}
