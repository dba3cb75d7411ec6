#include "element.h"

#include "base/dtype.h"
#include "base/half.h"

#include <float.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double holds an int64");

typedef union element_bits {
    uint16_t half;
    float single;
    double wide;
    uint64_t integer;
} element_bits;

long double element_load(sc_dtype dtype, const void *element)
{
    element_bits bits = {.integer = 0};
    memcpy(&bits, element, sc_dtypes[dtype].size);
    switch (dtype) {
    case SC_BOOL:
        return bits.integer != 0;
    case SC_UINT8:
        return (long double)bits.integer;
    case SC_FLOAT16:
        return sc_float16_widen(bits.half);
    case SC_BFLOAT16:
        return sc_bfloat16_widen(bits.half);
    case SC_FLOAT32:
        return bits.single;
    case SC_FLOAT64:
        return bits.wide;
    default: {
        uint64_t sign = UINT64_C(1) << (8 * sc_dtypes[dtype].size - 1);
        return (long double)(int64_t)((bits.integer ^ sign) - sign);
    }
    }
}

void element_store(sc_dtype dtype, long double value, void *element)
{
    element_bits bits;
    if (dtype == SC_FLOAT16)
        bits.half = sc_float16_narrow((float)value);
    else if (dtype == SC_BFLOAT16)
        bits.half = sc_bfloat16_narrow((float)value);
    else if (dtype == SC_FLOAT32)
        bits.single = (float)value;
    else if (dtype == SC_FLOAT64)
        bits.wide = (double)value;
    else
        bits.integer = (uint64_t)(int64_t)value;
    memcpy(element, &bits, sc_dtypes[dtype].size);
}

long double element_most(sc_dtype dtype)
{
    static const long double most[SC_DTYPE_COUNT] = {
        [SC_BOOL] = 1,          [SC_UINT8] = UINT8_MAX,      [SC_INT8] = INT8_MAX,
        [SC_INT16] = INT16_MAX, [SC_INT32] = INT32_MAX,      [SC_INT64] = INT64_MAX,
        [SC_FLOAT16] = 65504,   [SC_BFLOAT16] = 0x1.fep127L, [SC_FLOAT32] = FLT_MAX,
        [SC_FLOAT64] = DBL_MAX,
    };
    return most[dtype];
}

long double element_least(sc_dtype dtype)
{
    sc_dtype_kind kind = sc_dtypes[dtype].kind;
    if (kind == SC_KIND_BOOL || kind == SC_KIND_UNSIGNED)
        return 0;
    return -element_most(dtype) - (kind == SC_KIND_SIGNED);
}

element_text element_json(sc_dtype dtype, const void *element)
{
    element_text out;
    out.text[wire_element_print(dtype, element, out.text)] = '\0';
    return out;
}
