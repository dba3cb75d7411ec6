/* Reduces the segments of a grouping into rows. */
#ifndef ROWS_FOLD_H
#define ROWS_FOLD_H

#include "rows/grouping.h"

typedef struct sc_folder {
    const sc_messages *messages;
    const sc_grouping *grouping;
    const sc_kernels *kernels;
    const char *values;
    sc_dtype dtype;               /* of the target: that of the values, or the accumulator */
    sc_nest row;                  /* through the cells of one row of the target and the values */
    size_t cell_step, value_step; /* bytes from one row to the next */
    int64_t longest;              /* of the strips that a row is cut into */
    void (*fold)(const sc_fold *segments); /* NULL if no kernel suits */
} sc_folder;

/* For rows that have cells. Only the dtype and the strides of `target` are read. */
sc_folder sc_folder_of(const sc_compute *compute, const sc_messages *messages,
                       const sc_grouping *grouping, const sc_layout *target);

/*
 * Reduces a range of the cells of some segments. The i-th of these segments goes to row `rows[i]`
 * of `target`, or without `rows` to row i.
 */
void sc_fold_segments(const sc_folder *folder, sc_range segments, sc_range cells, char *target,
                      const uint32_t *rows);

#endif
