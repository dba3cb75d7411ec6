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
    const char *op; /* "Scatter", "ScatterNd", "Gather" or "GatherNd" */
    ref_tensor self;
    ref_tensor index;
    ref_tensor src;     /* scatters only */
    bool src_is_scalar; /* scatters only: every position takes the one element of `src` */
    int64_t dim;
    const char *reduce; /* "none", "add", "mul", "max", "min" or "mean"; scatters only */
    const char *bounds; /* "strict", "wrap", "skip" or "clip" */
    bool include_self;
} ref_call;

/* Row-major, with the dtype of `self`. The caller frees `data`. */
typedef struct ref_result {
    int rank;
    int64_t shape[8];
    size_t bytes;
    void *data;
} ref_result;

/* NULL on success. Otherwise a static text that says which rule the call breaks. */
const char *ref_run(const ref_call *call, ref_result *result);

#endif
