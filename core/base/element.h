/* The value of one element, for the clients. A long double holds every dtype's values exactly. */
#ifndef BASE_ELEMENT_H
#define BASE_ELEMENT_H

#include "base/dtype.h"
#include "base/half.h"

#include <float.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double holds a 64-bit integer");

/* Of a complex number, gives the real part. `element` may have any alignment. */
static inline long double sc_element_value(sc_dtype dtype, const void *element)
{
    union {
        uint64_t integer;
        uint16_t half;
        uint8_t byte;
        float single;
        double wide;
    } bits = {0};
    size_t size = sc_dtype_alignment(dtype);
    memcpy(&bits, element, size);
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    switch (dtype) {
    case SC_BOOL:
        return bits.integer != 0;
    case SC_UINT8:
    case SC_UINT16:
    case SC_UINT32:
    case SC_UINT64:
        return (long double)bits.integer;
    case SC_INT8:
    case SC_INT16:
    case SC_INT32:
    case SC_INT64:
        return (long double)(int64_t)((bits.integer ^ sign) - sign);
    case SC_FLOAT8_E4M3FN:
        return sc_float8_e4m3fn_widen(bits.byte);
    case SC_FLOAT8_E5M2:
        return sc_float8_e5m2_widen(bits.byte);
    case SC_FLOAT16:
        return sc_float16_widen(bits.half);
    case SC_BFLOAT16:
        return sc_bfloat16_widen(bits.half);
    case SC_FLOAT32:
    case SC_COMPLEX64:
        return bits.single;
    case SC_FLOAT64:
    case SC_COMPLEX128:
        return bits.wide;
    }
    __builtin_unreachable();
}

#endif
