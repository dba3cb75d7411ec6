/* How far a result is from what was expected. */
#ifndef CLI_DIFFERENCE_H
#define CLI_DIFFERENCE_H

#include "files.h"

enum { DIFFERENCE_WORST = 5 };

/*
 * All zero means exact: the same bits, except that any NaN matches any other and any true any
 * other. An error is relative where the expected magnitude is at least 1, and absolute below.
 */
typedef struct threshold {
    bool is_set;
    double tolerance;
    double share; /* of the elements, that may be past the tolerance */
} threshold;

/* AscendOpTest's defaults. */
threshold threshold_ascend(sc_dtype dtype);

bool threshold_make(double tolerance, double share, threshold *limit);

typedef struct mismatch {
    int64_t position; /* row-major */
    double error;
} mismatch;

typedef struct difference {
    bool passed;
    int64_t elements;
    int64_t mismatches;
    double share;
    double largest_error; /* also if it is within the tolerance */
    int worst_count;
    mismatch worst[DIFFERENCE_WORST]; /* the largest error first, then the earliest */
} difference;

/* The two have one dtype and shape. */
difference difference_of(const host_tensor *actual, const host_tensor *expected, threshold limit);

/* The index of a row-major position. */
void index_of(const sc_layout *layout, int64_t position, int64_t index[SC_MAX_RANK]);

const void *element_at(const host_tensor *tensor, int64_t position);

typedef struct mismatch_text {
    char text[400];
} mismatch_text;

/* "[1, 2] is 3.5, expected 3 (error 0.167)" */
mismatch_text mismatch_describe(const host_tensor *actual, const host_tensor *expected,
                                mismatch which);

#endif
