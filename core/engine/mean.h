/*
 * A float32 sum stops growing near 2^24 terms. So a mean sums its updates in runs of SC_MEAN_RUN,
 * the first of which starts from the cell if that counts, and adds the runs in float64. This is
 * part of the result's definition, and every mode must cut the runs in the same places.
 */
#ifndef ENGINE_MEAN_H
#define ENGINE_MEAN_H

#include <stdbool.h>
#include <stdint.h>

enum { SC_MEAN_RUN = 65536 };

/* Moves the sums of a run to `totals`, and leaves -0, to which the next run can be added. */
static inline void sc_end_run(double *totals, float *sums, int64_t length, bool is_first)
{
    for (int64_t i = 0; i < length; i++) {
        totals[i] = is_first ? sums[i] : totals[i] + sums[i];
        sums[i] = -0.0F;
    }
}

/* Turns the sums of the last run into the means of all `count` terms. */
static inline void sc_end_mean(const double *totals, float *sums, int64_t length, int64_t count)
{
    for (int64_t i = 0; i < length; i++)
        sums[i] = (float)((totals[i] + sums[i]) / (double)count);
}

#endif
