#include "element.h"

#include <math.h>

void element_store(sc_dtype dtype, long double value, void *element)
{
    const sc_dtype_info *info = &sc_dtypes[dtype];
    if (info->kind != SC_KIND_FLOAT) {
        uint64_t bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        memcpy(element, &bits, info->size);
    } else if (dtype == SC_FLOAT64) {
        memcpy(element, &(double){(double)value}, info->size);
    } else if (dtype == SC_FLOAT32) {
        memcpy(element, &(float){(float)value}, info->size);
    } else { /* The parser rounds to every format that C lacks. */
        wire_number number = wire_number_of(SC_FLOAT64, &(double){(float)value});
        wire_number_parse_all(wire_span_of(number.text), dtype, element);
    }
}

long double element_most(sc_dtype dtype)
{
    const sc_dtype_info *info = &sc_dtypes[dtype];
    uint64_t bits = UINT64_MAX >> (64 - 8 * info->size + (info->kind != SC_KIND_UNSIGNED));
    /* Only NaNs and the infinity have greater bits, and bisection finds where they begin. */
    for (uint64_t finite = 0; !isfinite(sc_element_value(dtype, &bits));) {
        uint64_t middle = finite + (bits - finite) / 2;
        if (middle == finite || !isfinite(sc_element_value(dtype, &middle)))
            bits = middle;
        else
            finite = middle;
    }
    return sc_element_value(dtype, &bits);
}

long double element_least(sc_dtype dtype)
{
    sc_dtype_kind kind = sc_dtypes[dtype].kind;
    if (kind == SC_KIND_BOOL || kind == SC_KIND_UNSIGNED)
        return 0;
    return -element_most(dtype) - (kind == SC_KIND_SIGNED);
}
