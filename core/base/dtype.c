#include "base/dtype.h"

#include "base/checked.h"

#include <assert.h>
#include <string.h>
#include <strings.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are little-endian");
_Static_assert(sizeof(size_t) == 8, "sizes and offsets are 64-bit");

const sc_dtype_info sc_dtypes[] = {
    [SC_BOOL] = {"bool", SC_KIND_BOOL, 1, SC_BOOL, 5, "b1", "BOOL", "BOOL", "true, false, 0 and 1"},
    [SC_UINT8] = {"uint8", SC_KIND_UNSIGNED, 1, SC_UINT8, 3, "u1", "U8", "UINT8", "0 to 255"},
    [SC_INT8] = {"int8", SC_KIND_SIGNED, 1, SC_INT8, 4, "i1", "I8", "INT8", "-128 to 127"},
    [SC_INT16] = {"int16", SC_KIND_SIGNED, 2, SC_INT16, 6, "i2", "I16", "INT16", "-32768 to 32767"},
    [SC_INT32] = {"int32", SC_KIND_SIGNED, 4, SC_INT32, 11, "i4", "I32", "INT32",
                  "-2147483648 to 2147483647"},
    [SC_INT64] = {"int64", SC_KIND_SIGNED, 8, SC_INT64, 20, "i8", "I64", "INT64",
                  "-9223372036854775808 to 9223372036854775807"},
    [SC_FLOAT16] = {"float16", SC_KIND_FLOAT, 2, SC_FLOAT16, 11, "f2", "F16", "FP16",
                    "magnitudes up to 65504"},
    [SC_BFLOAT16] = {"bfloat16", SC_KIND_FLOAT, 2, SC_BFLOAT16, 17, "V2", "BF16", "BF16",
                     "magnitudes up to 3.39e+38"},
    [SC_FLOAT32] = {"float32", SC_KIND_FLOAT, 4, SC_FLOAT32, 17, "f4", "F32", "FP32",
                    "magnitudes up to 3.4028235e+38"},
    [SC_FLOAT64] = {"float64", SC_KIND_FLOAT, 8, SC_FLOAT64, 24, "f8", "F64", "FP64",
                    "magnitudes up to 1.7976931348623157e+308"},
    [SC_COMPLEX64] = {"complex64", SC_KIND_COMPLEX, 8, SC_FLOAT32, 37, "c8", "F32", "COMPLEX64",
                      NULL},
    [SC_COMPLEX128] = {"complex128", SC_KIND_COMPLEX, 16, SC_FLOAT64, 51, "c16", "F64",
                       "COMPLEX128", NULL},
    [SC_UINT16] = {"uint16", SC_KIND_UNSIGNED, 2, SC_UINT16, 5, "u2", "U16", "UINT16",
                   "0 to 65535"},
    [SC_UINT32] = {"uint32", SC_KIND_UNSIGNED, 4, SC_UINT32, 10, "u4", "U32", "UINT32",
                   "0 to 4294967295"},
    [SC_UINT64] = {"uint64", SC_KIND_UNSIGNED, 8, SC_UINT64, 20, "u8", "U64", "UINT64",
                   "0 to 18446744073709551615"},
    [SC_FLOAT8_E4M3FN] = {"float8_e4m3fn", SC_KIND_FLOAT, 1, SC_FLOAT8_E4M3FN, 12, "V1", "F8_E4M3",
                          "FLOAT8_E4M3FN", "magnitudes up to 448, and NaN"},
    [SC_FLOAT8_E5M2] = {"float8_e5m2", SC_KIND_FLOAT, 1, SC_FLOAT8_E5M2, 19, "V1", "F8_E5M2",
                        "FLOAT8_E5M2", "magnitudes up to 57344"},
};
_Static_assert(SC_COUNT_OF(sc_dtypes) == SC_DTYPE_COUNT, "each dtype has a row");

/* Names that no column holds. A bare "int" means 32 bits to PyTorch and 64 to NumPy. */
static const struct {
    const char *name;
    sc_dtype dtype;
} aliases[] = {
    {"boolean", SC_BOOL},
    {"bool_", SC_BOOL},
    {"short", SC_INT16},
    {"long", SC_INT64},
    {"half", SC_FLOAT16},
    {"float", SC_FLOAT32},
    {"single", SC_FLOAT32},
    {"double", SC_FLOAT64},
    {"c64", SC_COMPLEX64},
    {"cfloat", SC_COMPLEX64},
    {"cdouble", SC_COMPLEX128},
    {"float8e4m3fn", SC_FLOAT8_E4M3FN},
    {"float8e5m2", SC_FLOAT8_E5M2},
};

static const char *without_namespace(const char *text)
{
    static const char *const namespaces[] = {"dt_", "acl_",   "type_", "torch.",    "tf.",
                                             "np.", "numpy.", "jnp.",  "ml_dtypes."};
    for (size_t i = 0; i < SC_COUNT_OF(namespaces); i++) {
        size_t length = strlen(namespaces[i]);
        if (strncasecmp(text, namespaces[i], length) == 0)
            return text + length;
    }
    return text;
}

/* "I8" and "U8" count only in capitals, since NumPy's "i8" and "u8" have 64 bits. */
static bool is_code_of(const sc_dtype_info *row, const char *name)
{
    bool needs_capitals = strlen(row->safetensors) == 2;
    return (needs_capitals ? strcmp : strcasecmp)(name, row->safetensors) == 0 ||
           strcasecmp(name, row->inference) == 0;
}

bool sc_dtype_parse(const char *text, sc_dtype *dtype)
{
    const char *name = without_namespace(text);
    for (int i = 0; i < SC_DTYPE_COUNT; i++) {
        if (strcasecmp(name, sc_dtypes[i].name) == 0) {
            *dtype = (sc_dtype)i;
            return true;
        }
    }
    for (int i = 0; i < SC_DTYPE_COUNT; i++) {
        if (sc_dtypes[i].kind != SC_KIND_COMPLEX && is_code_of(&sc_dtypes[i], name)) {
            *dtype = (sc_dtype)i;
            return true;
        }
    }
    for (size_t i = 0; i < SC_COUNT_OF(aliases); i++) {
        if (strcasecmp(name, aliases[i].name) == 0) {
            *dtype = aliases[i].dtype;
            return true;
        }
    }
    return false;
}

const char *sc_dtype_name(sc_dtype dtype)
{
    return sc_dtype_valid(dtype) ? sc_dtypes[dtype].name : NULL;
}

size_t sc_dtype_size(sc_dtype dtype)
{
    return sc_dtype_valid(dtype) ? sc_dtypes[dtype].size : 0;
}

sc_dtype_list sc_dtype_list_of(uint32_t dtypes)
{
    sc_dtype_list list = {""};
    size_t used = 0;
    for (uint32_t rest = dtypes & SC_KNOWN_DTYPES; rest; rest &= rest - 1) {
        const char *separator = used == 0 ? "" : rest & (rest - 1) ? ", " : " or ";
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s", separator,
                                 sc_dtypes[__builtin_ctz(rest)].name);
        assert(used < sizeof list.text);
    }
    return list;
}
