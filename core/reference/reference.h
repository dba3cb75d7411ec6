/*
 * The operators as naive loops, one update at a time. It shares no code with core, so that each
 * checks the other. Slow by design.
 */
#ifndef REFERENCE_REFERENCE_H
#define REFERENCE_REFERENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A view. Strides count elements; `dtype` is a canonical name such as "float32". */
typedef struct ref_tensor {
    const char *dtype;
    int rank;
    int64_t shape[8];
    int64_t strides[8];
    const void *data;
} ref_tensor;

typedef struct ref_call {
    const char *op;     /* a built-in operator's name, such as "ScatterNd" or "SparseAdam" */
    ref_tensor self;    /* or `input`, or `table` */
    ref_tensor index;   /* or `indices`, or `offsets` */
    ref_tensor src;     /* or `updates`, or `grad` */
    bool src_is_scalar; /* scatters only: every position takes the one element of `src` */
    int64_t dim;
    const char *reduce; /* "none", "add", "mul", "max", "min" or "mean"; scatters only */
    const char *bounds; /* "strict", "wrap", "skip" or "clip" */
    bool include_self;

    /* The row operators. One that is left out has no dtype. */
    ref_tensor src_index, weights;
    ref_tensor states[3]; /* `state`; or `m`, `v` and `step` */
    double lr, eps, beta1, beta2;
} ref_call;

/* Row-major, with the dtype of `self`, or else of `src`. The caller frees `data`. */
typedef struct ref_result {
    int rank;
    int64_t shape[8];
    size_t bytes;
    void *data;
    void *states[3]; /* an optimiser's, afterwards; they lie in the allocation of `data` */
} ref_result;

/* NULL on success. Otherwise a static text that says which rule the call breaks. */
const char *ref_run(const ref_call *call, ref_result *result);

#endif
