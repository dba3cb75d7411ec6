/* An argument multiplies the number of random trials. */
#include "support.h"

#include "base/half.h"
#include "proto/number/number.h"
#include "proto/number/powers.h"

#include <fenv.h>
#include <inttypes.h>
#include <math.h>

typedef struct printed {
    char text[WIRE_ELEMENT_MAX];
} printed;

static printed print(sc_dtype dtype, uint64_t bits)
{
    printed out;
    size_t length = wire_element_print(dtype, &bits, out.text);
    assert_in_range(length, 1, sc_dtypes[dtype].text_width);
    out.text[length] = '\0';
    return out;
}

static wire_number_status parse(const char *text, sc_dtype dtype, uint64_t *bits)
{
    const char *end = text + strlen(text);
    *bits = 0;
    wire_number_status status = wire_number_parse(&text, end, dtype, bits);
    return status == WIRE_NUMBER_OK && text != end ? WIRE_NUMBER_MALFORMED : status;
}

static uint64_t infinity_of(sc_dtype dtype)
{
    if (sc_dtypes[dtype].size == 1)
        return dtype == SC_FLOAT8_E5M2 ? 0x7c : 0x7f;
    return wire_infinity_bits(dtype == SC_FLOAT16    ? WIRE_FLOAT16
                              : dtype == SC_BFLOAT16 ? WIRE_BFLOAT16
                              : dtype == SC_FLOAT32  ? WIRE_FLOAT32
                                                     : WIRE_FLOAT64);
}

/* For text without a sign; a refusal for range counts as infinity. */
static uint64_t rounded(const char *text, sc_dtype dtype)
{
    uint64_t bits;
    wire_number_status status = parse(text, dtype, &bits);
    assert_true(status == WIRE_NUMBER_OK || status == WIRE_NUMBER_OUT_OF_RANGE);
    return status == WIRE_NUMBER_OK ? bits : infinity_of(dtype);
}

static void assert_rounds(const char *text, sc_dtype dtype, uint64_t expected)
{
    if (rounded(text, dtype) != expected)
        fail_msg("%s as %s: %" PRIx64 ", not %" PRIx64, text, sc_dtypes[dtype].name,
                 rounded(text, dtype), expected);
}

static double value_of(sc_dtype dtype, uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return dtype == SC_FLOAT16         ? sc_float16_widen((uint16_t)bits)
           : dtype == SC_BFLOAT16      ? sc_bfloat16_widen((uint16_t)bits)
           : dtype == SC_FLOAT8_E4M3FN ? sc_float8_e4m3fn_widen((uint8_t)bits)
           : dtype == SC_FLOAT8_E5M2   ? sc_float8_e5m2_widen((uint8_t)bits)
           : dtype == SC_FLOAT32       ? sc_float_from_bits((uint32_t)bits)
                                       : value;
}

static uint64_t random_finite(sc_dtype dtype, uint64_t *seed)
{
    return next_random(seed) % infinity_of(dtype);
}

static size_t trials(void **state, size_t usual)
{
    return usual * *(const size_t *)*state;
}

/* The table */

enum { LIMBS = 48 };

static void check_power(int n, const uint32_t *limbs)
{
    int top = 32 * LIMBS - 1;
    while (!(limbs[top / 32] >> top % 32 & 1))
        top--;
    wire_uint128 first = 0;
    for (int bit = top; bit > top - 128; bit--)
        first = first << 1 | (limbs[bit / 32] >> bit % 32 & 1);
    assert_int_equal(wire_powers[n - WIRE_POWER_MIN].high, (uint64_t)(first >> 64));
    assert_int_equal(wire_powers[n - WIRE_POWER_MIN].low, (uint64_t)first);
    assert_int_not_equal((uint64_t)first, UINT64_MAX);
    assert_int_equal(wire_log2_power(n), top - 32 * (n < 0 ? LIMBS - 1 : 4));
}

static void the_table_holds_the_powers_of_ten(void **state)
{
    (void)state;
    uint32_t up[LIMBS] = {[4] = 1};
    for (int n = 0; n <= WIRE_POWER_MAX; n++) {
        check_power(n, up);
        uint64_t carry = 0;
        for (int i = 0; i < LIMBS; i++, carry >>= 32)
            up[i] = (uint32_t)(carry += up[i] * UINT64_C(10));
    }
    uint32_t down[LIMBS] = {[LIMBS - 1] = 1};
    for (int n = -1; n >= WIRE_POWER_MIN; n--) {
        uint64_t rest = 0;
        for (int i = LIMBS - 1; i >= 0; i--, rest %= 10)
            down[i] = (uint32_t)((rest = rest << 32 | down[i]) / 10);
        check_power(n, down);
    }
}

/* Reading */

static void random_decimals_agree_with_libc(void **state)
{
    uint64_t seed = 1;
    for (size_t trial = 0; trial < trials(state, 100000); trial++) {
        char text[96];
        int digits = 1 + (int)(next_random(&seed) % (trial % 4 ? 19 : 40));
        int point = 1 + (int)(next_random(&seed) % (uint64_t)digits);
        char *at = text;
        for (int i = 0; i < digits; i++) {
            if (i == point)
                *at++ = '.';
            *at++ = (char)('0' + next_random(&seed) % 10);
        }
        if (point > 1 && text[0] == '0')
            text[0] = '9';
        int reach = trial % 3 ? 50 : 360;
        snprintf(at, 16, "e%d", (int)(next_random(&seed) % (2 * (uint64_t)reach)) - reach);

        double wide = strtod(text, NULL);
        uint64_t bits;
        memcpy(&bits, &wide, sizeof bits);
        assert_rounds(text, SC_FLOAT64, bits);
        assert_rounds(text, SC_FLOAT32, sc_float_bits(strtof(text, NULL)));
    }
}

/* The midpoint above `bits`, exactly, then a hair above and below it. */
static void check_midpoint(sc_dtype dtype, uint64_t bits, int digits)
{
    long double low = value_of(dtype, bits);
    long double step = bits + 1 < infinity_of(dtype) ? value_of(dtype, bits + 1) - low
                                                     : low - value_of(dtype, bits - 1);
    char text[900];
    snprintf(text, sizeof text, "%.*Le", digits, low + step / 2);
    assert_rounds(text, dtype, bits + (bits & 1));

    char *last = text + 1 + digits;
    *last = '1';
    assert_rounds(text, dtype, bits + 1);
    for (*last = '0'; *last == '0' || *last == '.'; last--)
        *last = *last == '.' ? '.' : '9';
    --*last;
    assert_rounds(text, dtype, bits);
}

static void every_16_bit_midpoint_rounds_once(void **state)
{
    (void)state;
    for (uint64_t bits = 0; bits < infinity_of(SC_FLOAT16); bits++)
        check_midpoint(SC_FLOAT16, bits, 40);
    for (uint64_t bits = 0; bits < infinity_of(SC_BFLOAT16); bits++)
        check_midpoint(SC_BFLOAT16, bits, 110);
}

static void wide_midpoints_round_to_even(void **state)
{
    uint64_t seed = 2;
    for (sc_dtype dtype = SC_FLOAT32; dtype <= SC_FLOAT64; dtype++) {
        check_midpoint(dtype, 0, 800);
        check_midpoint(dtype, infinity_of(dtype) - 1, 800);
        for (size_t trial = 0; trial < trials(state, 1000); trial++)
            check_midpoint(dtype, random_finite(dtype, &seed) >> (trial % 8 ? 0 : 12), 800);
    }
}

static void edges_are_read_or_refused(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        sc_dtype dtype;
        wire_number_status status;
        uint64_t bits;
    } rows[] = {
        {"9223372036854775807", SC_INT64, WIRE_NUMBER_OK, INT64_MAX},
        {"-9223372036854775808", SC_INT64, WIRE_NUMBER_OK, UINT64_C(1) << 63},
        {"9007199254740993.000000000000", SC_INT64, WIRE_NUMBER_OK, 9007199254740993},
        {"9223372036854775808", SC_INT64, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"18446744073709551617", SC_INT64, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"1e99999999999999999999", SC_INT64, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"0e99999999999999999999", SC_INT64, WIRE_NUMBER_OK, 0},
        {"1e-99999999999999999999", SC_INT64, WIRE_NUMBER_FRACTIONAL, 0},
        {"1.00000000000000000000001", SC_INT32, WIRE_NUMBER_FRACTIONAL, 0},
        {"1.5", SC_INT32, WIRE_NUMBER_FRACTIONAL, 0},
        {"1E+3", SC_INT16, WIRE_NUMBER_OK, 1000},
        {"1200e-2", SC_INT8, WIRE_NUMBER_OK, 12},
        {"-128", SC_INT8, WIRE_NUMBER_OK, 0x80},
        {"128", SC_INT8, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"-0.0", SC_UINT8, WIRE_NUMBER_OK, 0},
        {"-1", SC_UINT8, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"65535", SC_UINT16, WIRE_NUMBER_OK, UINT16_MAX},
        {"65536", SC_UINT16, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"4294967295", SC_UINT32, WIRE_NUMBER_OK, UINT32_MAX},
        {"4294967296", SC_UINT32, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"18446744073709551615", SC_UINT64, WIRE_NUMBER_OK, UINT64_MAX},
        {"18446744073709551615.000", SC_UINT64, WIRE_NUMBER_OK, UINT64_MAX},
        {"0.018446744073709551615e21", SC_UINT64, WIRE_NUMBER_OK, UINT64_MAX},
        {"1844674407370955161.5e1", SC_UINT64, WIRE_NUMBER_OK, UINT64_MAX},
        {"10000000000000000000", SC_UINT64, WIRE_NUMBER_OK, UINT64_C(10000000000000000000)},
        {"10000000000000000000.5", SC_UINT64, WIRE_NUMBER_FRACTIONAL, 0},
        {"18446744073709551616", SC_UINT64, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"100000000000000000001", SC_UINT64, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"-1", SC_UINT64, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"464", SC_FLOAT8_E4M3FN, WIRE_NUMBER_OK, 0x7e},
        {"464.0001", SC_FLOAT8_E4M3FN, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"1e999", SC_FLOAT8_E4M3FN, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"-Infinity", SC_FLOAT8_E4M3FN, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"NaN", SC_FLOAT8_E4M3FN, WIRE_NUMBER_OK, 0x7f},
        {"61440", SC_FLOAT8_E5M2, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"-Infinity", SC_FLOAT8_E5M2, WIRE_NUMBER_OK, 0xfc},
        {"NaN", SC_INT32, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"true", SC_BOOL, WIRE_NUMBER_OK, 1},
        {"1.0", SC_BOOL, WIRE_NUMBER_OK, 1},
        {"2", SC_BOOL, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"-0", SC_FLOAT32, WIRE_NUMBER_OK, 0x80000000},
        {"-1e-999", SC_FLOAT16, WIRE_NUMBER_OK, 0x8000},
        {"65519", SC_FLOAT16, WIRE_NUMBER_OK, 0x7bff},
        {"65520", SC_FLOAT16, WIRE_NUMBER_OUT_OF_RANGE, 0},
        {"2049", SC_FLOAT16, WIRE_NUMBER_OK, 0x6800},
        {"NaN", SC_FLOAT32, WIRE_NUMBER_OK, 0x7fc00000},
        {"\"-Infinity\"", SC_BFLOAT16, WIRE_NUMBER_OK, 0xff80},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        uint64_t bits;
        assert_int_equal(parse(rows[i].text, rows[i].dtype, &bits), rows[i].status);
        assert_int_equal(bits, rows[i].bits);
    }
    static const char *const malformed[] = {"",    "-",   "+1",  "01",   ".5",    "1.",    "1e",
                                            "1e+", "0x1", "nan", "true", "\"NaN", "\"1\"", "1,5"};
    for (size_t i = 0; i < SC_COUNT_OF(malformed); i++)
        assert_int_equal(parse(malformed[i], SC_FLOAT64, &(uint64_t){0}), WIRE_NUMBER_MALFORMED);
}

/* Printing */

static int significant_digits(const char *text)
{
    int count = 0;
    int zeros = 0;
    for (text += strspn(text, "0."); *text && *text != 'e'; text++) {
        count += *text != '.';
        zeros = *text == '0' ? zeros + 1 : *text == '.' ? zeros : 0;
    }
    return count - zeros;
}

static printed libc_print(double value, int digits, int direction)
{
    printed out;
    fesetround(direction);
    snprintf(out.text, sizeof out.text, "%.*e", digits - 1, value);
    fesetround(FE_TONEAREST);
    return out;
}

/* It reads back, nothing shorter does, and nothing of its length is nearer. */
static void check_shortest(sc_dtype dtype, uint64_t bits)
{
    printed ours = print(dtype, bits);
    assert_rounds(ours.text, dtype, bits);
    double value = value_of(dtype, bits);
    int digits = significant_digits(ours.text);
    if (digits > 1 && (rounded(libc_print(value, digits - 1, FE_UPWARD).text, dtype) == bits ||
                       rounded(libc_print(value, digits - 1, FE_DOWNWARD).text, dtype) == bits))
        fail_msg("%s is not the shortest %s", ours.text, sc_dtypes[dtype].name);
    printed nearest = libc_print(value, digits, FE_TONEAREST);
    if (rounded(nearest.text, dtype) == bits &&
        strtold(nearest.text, NULL) != strtold(ours.text, NULL))
        fail_msg("%s is nearer than %s", nearest.text, ours.text);
}

static void every_16_bit_float_prints_shortest(void **state)
{
    (void)state;
    for (sc_dtype dtype = SC_FLOAT16; dtype <= SC_BFLOAT16; dtype++) {
        for (uint64_t bits = 1; bits < infinity_of(dtype); bits++) {
            check_shortest(dtype, bits);
            assert_string_equal(print(dtype, bits | 0x8000).text + 1, print(dtype, bits).text);
        }
    }
}

static void every_8_bit_float_prints_exactly_and_rounds_once(void **state)
{
    (void)state;
    for (sc_dtype dtype = SC_FLOAT8_E4M3FN; dtype <= SC_FLOAT8_E5M2; dtype++) {
        for (uint64_t bits = 0; bits < infinity_of(dtype); bits++) {
            assert_true(strtod(print(dtype, bits | 0x80).text, NULL) == -value_of(dtype, bits));
            assert_rounds(print(dtype, bits).text, dtype, bits);
            check_midpoint(dtype, bits, 40);
        }
    }
    assert_string_equal(print(SC_FLOAT8_E4M3FN, 0x7e).text, "448");
    assert_string_equal(print(SC_FLOAT8_E4M3FN, 0x01).text, "0.001953125");
    assert_string_equal(print(SC_FLOAT8_E4M3FN, 0xff).text, "\"NaN\"");
    assert_string_equal(print(SC_FLOAT8_E5M2, 0x7b).text, "57344");
    assert_string_equal(print(SC_FLOAT8_E5M2, 0xfc).text, "\"-Infinity\"");
}

static void wide_floats_print_shortest(void **state)
{
    uint64_t seed = 3;
    for (sc_dtype dtype = SC_FLOAT32; dtype <= SC_FLOAT64; dtype++) {
        uint64_t binade = UINT64_C(1) << (dtype == SC_FLOAT32 ? 23 : 52);
        for (uint64_t bits = 1; bits < 200; bits++)
            check_shortest(dtype, bits);
        for (uint64_t bits = binade; bits < infinity_of(dtype); bits += binade) {
            check_shortest(dtype, bits);
            check_shortest(dtype, bits + binade - 1);
        }
        for (size_t trial = 0; trial < trials(state, 20000); trial++)
            check_shortest(dtype, random_finite(dtype, &seed) | 1 << trial % 2);
    }
}

static void spellings_are_as_documented(void **state)
{
    (void)state;
    static const char *const same[] = {"0",
                                       "-0.0",
                                       "3",
                                       "-12.5",
                                       "0.1",
                                       "0.0001",
                                       "1e-5",
                                       "1200",
                                       "1e+16",
                                       "1000000000000000",
                                       "\"NaN\"",
                                       "1.5e+300",
                                       "5e-324",
                                       "\"Infinity\"",
                                       "\"-Infinity\"",
                                       "-2.2250738585072014e-308",
                                       "-0.00012345678901234567"};
    for (size_t i = 0; i < SC_COUNT_OF(same); i++) {
        uint64_t bits;
        assert_int_equal(parse(same[i], SC_FLOAT64, &bits), WIRE_NUMBER_OK);
        assert_string_equal(print(SC_FLOAT64, bits).text, same[i]);
    }
    assert_string_equal(print(SC_BOOL, 7).text, "true");
    assert_string_equal(print(SC_UINT8, 255).text, "255");
    assert_string_equal(print(SC_UINT64, UINT64_MAX).text, "18446744073709551615");
    assert_string_equal(print(SC_INT8, 0x80).text, "-128");
    assert_string_equal(print(SC_INT64, UINT64_C(1) << 63).text, "-9223372036854775808");
    assert_string_equal(print(SC_COMPLEX64, 0xc00000003f800000).text, "[1,-2]");

    uint64_t seed = 4;
    for (int trial = 0; trial < 20000; trial++) {
        int64_t value = (int64_t)next_random(&seed) >> trial % 64;
        char expected[24];
        snprintf(expected, sizeof expected, "%" PRId64, value);
        assert_string_equal(print(SC_INT64, (uint64_t)value).text, expected);
    }
}

int main(int argc, char **argv)
{
    size_t effort = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_holds_the_powers_of_ten),
        cmocka_unit_test_prestate(random_decimals_agree_with_libc, &effort),
        cmocka_unit_test(every_16_bit_midpoint_rounds_once),
        cmocka_unit_test_prestate(wide_midpoints_round_to_even, &effort),
        cmocka_unit_test(edges_are_read_or_refused),
        cmocka_unit_test(every_8_bit_float_prints_exactly_and_rounds_once),
        cmocka_unit_test(every_16_bit_float_prints_shortest),
        cmocka_unit_test_prestate(wide_floats_print_shortest, &effort),
        cmocka_unit_test(spellings_are_as_documented),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
