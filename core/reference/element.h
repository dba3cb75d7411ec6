/* One element of any dtype, and the arithmetic on it. Private to the reference. */
#ifndef REFERENCE_ELEMENT_H
#define REFERENCE_ELEMENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum ref_kind {
    REF_BOOL,
    REF_UNSIGNED,
    REF_SIGNED,
    REF_REAL,
    REF_COMPLEX,
    REF_OPAQUE, /* is only copied, so the functions on numbers do not take it */
} ref_kind;

typedef struct ref_dtype {
    const char *name;
    size_t size;
    ref_kind kind;
    int fraction_bits; /* of a real, or of each part of a complex */
} ref_dtype;

/* A bool or integer uses `integer` (for a uint64, its bits), a real `re`, and a complex `re` and
 * `im`. */
typedef struct ref_number {
    int64_t integer;
    double re;
    double im;
} ref_number;

/* NULL for an unknown name. */
const ref_dtype *ref_dtype_find(const char *name);

/* Elements may lie at any alignment. Storing a 16-bit real rounds to nearest, ties to even. */
ref_number ref_load(const ref_dtype *dtype, const void *element);
void ref_store(const ref_dtype *dtype, void *element, ref_number number);

/* To float64 if that is the dtype, and else to float32. */
double ref_round(const ref_dtype *dtype, double value);

/* Integers wrap to the dtype. Reals round to float64 if that is the dtype, and else to float32. */
ref_number ref_add(const ref_dtype *dtype, ref_number a, ref_number b);
ref_number ref_multiply(const ref_dtype *dtype, ref_number a, ref_number b);
ref_number ref_divide(const ref_dtype *dtype, ref_number sum, int64_t count);

/* For integers and reals. False if either is a NaN. */
bool ref_less(const ref_dtype *dtype, ref_number a, ref_number b);

#endif
