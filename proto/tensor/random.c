#include "proto/tensor/random.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "base/split_mix.h"
#include "proto/number/powers.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 256, LOG_TERMS = 10, SINE_TERMS = 11 };

/* No normal draw is further from the mean, in standard deviations: sqrt(-2 ln 2^-33). */
#define FARTHEST_DRAW 6.77

/* Reading */

static bool read_parameters(const wire_document *document, const json_t *pair, wire_random *random,
                            wire_fault *fault)
{
    const char *field = random->is_normal ? "random.normal" : "random.uniform";
    const char *rule = random->is_normal ? "[MEAN, STD], both finite, with STD 0 or more"
                                         : "[LOW, HIGH], both finite, with LOW at most HIGH";
    double *p = random->parameters;
    if (json_array_size(pair) != 2)
        return wire_fail_value(document, pair, field, rule, fault);
    if (!wire_read_real(document, json_array_get(pair, 0), field, &p[0], fault) ||
        !wire_read_real(document, json_array_get(pair, 1), field, &p[1], fault))
        return false;
    return (isfinite(p[0]) && isfinite(p[1]) && p[1] >= (random->is_normal ? 0 : p[0])) ||
           WIRE_FAIL(fault, WIRE_INVALID, field, "%s is [%g, %g], but must be %s", field, p[0],
                     p[1], rule);
}

static bool read_count(const wire_document *document, const json_t *value, const char *field,
                       int64_t least, uint64_t *count, wire_fault *fault)
{
    int64_t read;
    if (!wire_read_integer(document, value, field, &read, fault))
        return false;
    *count = (uint64_t)read;
    return read >= least ||
           wire_fail_value(document, value, field, least ? "1 or more" : "0 or more", fault);
}

bool wire_random_read(const wire_document *document, const json_t *object, wire_random *random,
                      wire_fault *fault)
{
    static const char *const members[] = {"normal", "uniform", "seed", "first_row", "row_step"};
    const json_t *normal = wire_member(object, "normal");
    const json_t *uniform = wire_member(object, "uniform");
    const json_t *first_row = wire_member(object, "first_row");
    const json_t *row_step = wire_member(object, "row_step");
    if (!wire_is_object(document, object))
        return wire_fail_value(document, object, "random",
                               "an object such as {\"normal\": [0, 1], \"seed\": 7}", fault);
    if (!wire_check_members(object, members, SC_COUNT_OF(members), fault))
        return false;
    if (!normal == !uniform)
        return WIRE_FAIL(fault, WIRE_INVALID, "random",
                         "random needs exactly one of normal and uniform, but has %s",
                         normal ? "both" : "neither");
    *random = (wire_random){.is_normal = normal != NULL, .row_step = 1};
    return read_parameters(document, normal ? normal : uniform, random, fault) &&
           read_count(document, wire_member(object, "seed"), "random.seed", 0, &random->seed,
                      fault) &&
           (!first_row ||
            read_count(document, first_row, "random.first_row", 0, &random->first_row, fault)) &&
           (!row_step ||
            read_count(document, row_step, "random.row_step", 1, &random->row_step, fault));
}

/* Rounding to the dtype */

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double two_to_the(int exponent)
{
    return from_bits((uint64_t)(exponent + 1023) << 52);
}

static wire_float_format format_of(sc_dtype dtype)
{
    return dtype == SC_FLOAT8_E4M3FN ? WIRE_FLOAT8_E4M3FN
           : dtype == SC_FLOAT8_E5M2 ? WIRE_FLOAT8_E5M2
           : dtype == SC_FLOAT16     ? WIRE_FLOAT16
           : dtype == SC_BFLOAT16    ? WIRE_BFLOAT16
           : dtype == SC_FLOAT32     ? WIRE_FLOAT32
                                     : WIRE_FLOAT64;
}

/* Rounds to nearest, ties to even. One that is too large gives infinity's bits, or more. */
static inline uint64_t round_magnitude(double magnitude, wire_float_format format)
{
    int least = wire_least_exponent(format), dropped = 52 - format.fraction_bits;
    uint64_t bits = bits_of(magnitude);
    if (dropped == 0)
        return bits;
    double least_normal = two_to_the(least + format.fraction_bits);
    if (magnitude < least_normal) { /* Doubles this large are as far apart as the denormals. */
        double large = two_to_the(least + 52);
        return bits_of(magnitude + large) - bits_of(large);
    }
    uint64_t under_half = (UINT64_C(1) << (dropped - 1)) - 1;
    return (bits - bits_of(least_normal / 2) + under_half + (bits >> dropped & 1)) >> dropped;
}

static void write_rounded(const double *values, int64_t count, sc_dtype dtype, char *out)
{
    if (dtype == SC_FLOAT32) { /* the commonest, which the processor rounds the same way */
        for (int64_t i = 0; i < count; i++)
            memcpy(out + i * sizeof(float), &(float){(float)values[i]}, sizeof(float));
        return;
    }
    wire_float_format format = format_of(dtype);
    size_t size = sc_dtypes[dtype].size;
    for (int64_t i = 0; i < count; i++, out += size) {
        uint64_t bits = round_magnitude(fabs(values[i]), format) |
                        (bits_of(values[i]) >> 63) * wire_sign_bit(format);
        /* A constant size makes the copy one store. Where there is room, the next overwrites it. */
        if (count - i >= (int64_t)sizeof bits)
            memcpy(out, &bits, sizeof bits);
        else
            memcpy(out, &bits, size);
    }
}

static double scale_of(const wire_random *random)
{
    return random->parameters[1] - (random->is_normal ? 0 : random->parameters[0]);
}

bool wire_random_check(const wire_random *random, sc_dtype dtype, wire_fault *fault)
{
    const sc_dtype_info *info = &sc_dtypes[dtype];
    if (info->kind != SC_KIND_FLOAT)
        return WIRE_FAIL(fault, WIRE_INVALID, "random", "random needs a float dtype, but it is %s",
                         info->name);
    double start = random->parameters[0], scale = scale_of(random);
    double far = random->is_normal ? fabs(start) + scale * FARTHEST_DRAW : fabs(start + scale);
    far = far > fabs(start) ? far : fabs(start);
    return round_magnitude(far, format_of(dtype)) < wire_infinity_bits(format_of(dtype)) ||
           WIRE_FAIL(fault, WIRE_INVALID, "random",
                     "random can reach a magnitude of %g, which %s cannot hold", far, info->name);
}

/* Drawing */

/* (n + 1/2) / 2^32 for a 32-bit n. Going by the bits vectorises, where a conversion would not. */
static double fraction_of(uint64_t n)
{
    return from_bits(bits_of(1) | (2 * n + 1) << 19) - 1;
}

/* With x = m * 2^e and m near 1, this is e ln 2 + 2 atanh((m - 1) / (m + 1)), by its series. */
static double logarithm(double x)
{
    uint64_t biased = (bits_of(x) + bits_of(1) - bits_of(M_SQRT1_2)) >> 52;
    double m = from_bits(bits_of(x) + bits_of(1) - (biased << 52));
    double exponent = from_bits(bits_of(0x1p52) | biased) - (0x1p52 + 1023);
    double t = (m - 1) / (m + 1), sum = 0;
#pragma GCC unroll 16
    for (int term = LOG_TERMS - 1; term >= 0; term--)
        sum = sum * (t * t) + 2.0 / (2 * term + 1);
    return exponent * M_LN2 + t * sum;
}

/* By its series, for an angle of at most a quarter turn. */
static double sine(double x)
{
    double sum = 1;
#pragma GCC unroll 16
    for (int term = SINE_TERMS - 1; term > 0; term--)
        sum = 1 - sum * (x * x * (1.0 / (2 * term * (2 * term + 1))));
    return x * sum;
}

/* The transform of Box and Muller, in two loops so that more of each can overlap. */
static void draw_normal(const uint64_t *bits, int64_t count, double *draws)
{
    for (int64_t i = 0; i < count; i++)
        draws[i] = __builtin_sqrt(-2 * logarithm(fraction_of(bits[i] >> 32)));
    for (int64_t i = 0; i < count; i++)
        draws[i] *= sine(M_PI * (fraction_of(bits[i] & UINT32_MAX) - 0.5));
}

static void draw_uniform(const uint64_t *bits, int64_t count, double *draws)
{
    for (int64_t i = 0; i < count; i++)
        draws[i] = from_bits(bits_of(1) | bits[i] >> 12) - 1;
}

static void write_draws(const wire_random *random, const uint64_t *bits, int64_t count,
                        sc_dtype dtype, char *out)
{
    double start = random->parameters[0], scale = scale_of(random), values[BLOCK];
    (random->is_normal ? draw_normal : draw_uniform)(bits, count, values);
    for (int64_t i = 0; i < count; i++)
        values[i] = start + scale * values[i];
    write_rounded(values, count, dtype, out);
}

static void draw_bits(const wire_random *random, uint64_t width, uint64_t first, int64_t count,
                      uint64_t *bits)
{
    uint64_t key = sc_split_mix(random->seed, 0), column = first % width;
    uint64_t row = random->first_row + first / width * random->row_step;
    for (int64_t i = 0; i < count; i++) {
        bits[i] = sc_split_mix(key, row * width + column);
        if (++column == width) {
            column = 0;
            row += random->row_step;
        }
    }
}

void wire_random_fill(const wire_random *random, const sc_layout *layout, int64_t first, void *out)
{
    int64_t end = sc_layout_elements(layout);
    for (int64_t at = first; at < end; at += BLOCK) {
        uint64_t bits[BLOCK];
        int64_t count = sc_min(BLOCK, end - at);
        draw_bits(random, layout->rank ? end / layout->shape[0] : 1, at, count, bits);
        write_draws(random, bits, count, layout->dtype,
                    (char *)out + (at - first) * sc_dtypes[layout->dtype].size);
    }
}

void wire_random_rows(const wire_random *random, sc_dtype dtype, int64_t width, const uint64_t *ids,
                      int64_t count, void *out)
{
    wire_uint128 place = 0;
    uint64_t key = 0;
    for (int64_t at = 0, column = 0; at < count * width; at += BLOCK) {
        uint64_t bits[BLOCK];
        int64_t size = sc_min(BLOCK, count * width - at);
        for (int64_t i = 0; i < size; i++, place++) {
            if (column == 0)
                place = (wire_uint128)*ids++ * (uint64_t)width;
            if (column == 0 || (uint64_t)place == 0)
                key = sc_split_mix(random->seed, (uint64_t)(place >> 64));
            bits[i] = sc_split_mix(key, (uint64_t)place);
            column = column + 1 == width ? 0 : column + 1;
        }
        write_draws(random, bits, size, dtype, (char *)out + at * sc_dtypes[dtype].size);
    }
}
