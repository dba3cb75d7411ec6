/* The values that libscatter and its operators exchange. */
#ifndef SCATTER_TYPES_H
#define SCATTER_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SC_API __attribute__((visibility("default")))

#define SC_MAX_RANK 8
#define SC_MAX_INPUTS 8
#define SC_MAX_ATTRS 16

/* The numbers are aclnn's. */
typedef enum sc_status {
    SC_OK = 0,
    SC_ERR_MISSING = 161001,  /* a required operand is absent */
    SC_ERR_INVALID = 161002,  /* anything else that is wrong with the arguments */
    SC_ERR_RESOURCE = 361001, /* out of memory or threads */
    SC_ERR_INTERNAL = 561000, /* a bug */
} sc_status;

/* Written only on failure. Wherever a function takes one, NULL is allowed. */
typedef struct sc_error {
    sc_status status;
    char field[64];    /* the input or attribute at fault, or "" */
    char message[444]; /* names the value and the rule */
} sc_error;

typedef enum sc_dtype {
    SC_BOOL,
    SC_UINT8,
    SC_INT8,
    SC_INT16,
    SC_INT32,
    SC_INT64,
    SC_FLOAT16,
    SC_BFLOAT16,
    SC_FLOAT32,
    SC_FLOAT64,
    SC_COMPLEX64,
    SC_COMPLEX128,
    SC_UINT16,
    SC_UINT32,
    SC_UINT64,
    SC_FLOAT8_E4M3FN, /* has NaN, but no infinity */
    SC_FLOAT8_E5M2,
} sc_dtype;

/* A later release may add dtypes, so check a dtype against this before it indexes a table. */
#define SC_DTYPE_COUNT 17

/*
 * Sets of dtypes. None ever changes its value, since a plug-in's sets must match its .ini file.
 * So SC_ALL_DTYPES is the first twelve only; add SC_INTEGER_DTYPES and SC_FLOAT8_DTYPES for the
 * rest.
 */
#define SC_DTYPE_BIT(dtype) (UINT32_C(1) << (dtype))
#define SC_ALL_DTYPES (SC_DTYPE_BIT(SC_COMPLEX128 + 1) - 1)
#define SC_INDEX_DTYPES (SC_DTYPE_BIT(SC_INT32) | SC_DTYPE_BIT(SC_INT64))
#define SC_INTEGER_DTYPES                                                                          \
    (SC_INDEX_DTYPES | SC_DTYPE_BIT(SC_INT8) | SC_DTYPE_BIT(SC_INT16) | SC_DTYPE_BIT(SC_UINT8) |   \
     SC_DTYPE_BIT(SC_UINT16) | SC_DTYPE_BIT(SC_UINT32) | SC_DTYPE_BIT(SC_UINT64))
#define SC_FLOAT8_DTYPES (SC_DTYPE_BIT(SC_FLOAT8_E4M3FN) | SC_DTYPE_BIT(SC_FLOAT8_E5M2))

/* Where a tensor's elements lie, relative to its first. Strides count elements and are >= 0. */
typedef struct sc_layout {
    sc_dtype dtype;
    int rank;
    int64_t shape[SC_MAX_RANK];
    int64_t strides[SC_MAX_RANK];
} sc_layout;

typedef enum sc_value_kind {
    SC_VALUE_NONE,
    SC_VALUE_INT,
    SC_VALUE_FLOAT,
    SC_VALUE_BOOL,
    SC_VALUE_STRING,
    SC_VALUE_INTS,
} sc_value_kind;

/* The value of an attribute. It owns nothing. */
typedef struct sc_value {
    sc_value_kind kind;
    union {
        int64_t integer;
        double real;
        bool boolean;
        const char *string;
        struct {
            const int64_t *items;
            size_t count;
        } ints;
    } as;
} sc_value;

/* Initialisers for an sc_value. */
/* clang-format off */
#define SC_INT(x) {SC_VALUE_INT, {.integer = (x)}}
#define SC_FLOAT(x) {SC_VALUE_FLOAT, {.real = (x)}}
#define SC_BOOLEAN(x) {SC_VALUE_BOOL, {.boolean = (x)}}
#define SC_STRING(x) {SC_VALUE_STRING, {.string = (x)}}
/* clang-format on */

/* The values of the built-in operators' `reduce` and `bounds` attributes. */
typedef enum sc_reduce {
    SC_REDUCE_NONE,
    SC_REDUCE_ADD,
    SC_REDUCE_MUL,
    SC_REDUCE_MAX,
    SC_REDUCE_MIN,
    SC_REDUCE_MEAN,
} sc_reduce;

typedef enum sc_bounds {
    SC_BOUNDS_STRICT,
    SC_BOUNDS_WRAP,
    SC_BOUNDS_SKIP,
    SC_BOUNDS_CLIP,
} sc_bounds;

/* What the row operators do with an id that a keyed table does not have. */
typedef enum sc_missing {
    SC_MISSING_INITIAL,
    SC_MISSING_SKIP,
} sc_missing;

/*
 * Both functions may be called from several threads at once. `allocate` returns memory aligned as
 * malloc's is, or NULL; `release` is never given NULL.
 */
typedef struct sc_allocator {
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *memory);
    void *context;
} sc_allocator;

#endif
