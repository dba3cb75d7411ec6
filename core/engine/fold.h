/* A fold reduces each segment's messages, in order, into one row. */
#ifndef ENGINE_FOLD_H
#define ENGINE_FOLD_H

#include "engine/segments.h"

/* What is the same for all the segments of a call. */
typedef struct sc_fold_plan {
    const sc_call *call;
    sc_segments segments;
    const char *weights;
    sc_dtype dtype;   /* of the rows that are written: that of the values, or the accumulator */
    size_t cell_step; /* bytes from one of those rows to the next */
    sc_axis cells;    /* of the longest strip that a row is cut into */
    int64_t batch;    /* segments at a time */
    int64_t ahead;    /* segments or messages, to prefetch */
    void (*kernel)(const sc_fold *segments); /* NULL if none suits */
} sc_fold_plan;

/* For a call that has been checked, and whose rows have cells. */
sc_fold_plan sc_plan_fold(const sc_call *call, sc_segments segments, sc_dtype dtype);

/*
 * Reduces a range of the cells of some segments. The i-th of these segments goes to row `rows[i]`
 * of `target`, or without `rows` to row i.
 */
void sc_fold_segments(const sc_fold_plan *plan, sc_range segments, sc_range cells, char *target,
                      const int64_t *rows);

/* The `apply` of the modes "sorted" and "segments". */
void sc_fold_apply(sc_call *call);

#endif
