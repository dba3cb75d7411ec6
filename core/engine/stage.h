/*
 * Where updates are applied: the target itself, or a stage. A stage is a private copy of some of
 * the target's rows, side by side in cache, widened if need be, and with a count for each row if
 * the reduction needs one. A stateful problem always has one.
 */
#ifndef ENGINE_STAGE_H
#define ENGINE_STAGE_H

#include "engine/resolve.h"

typedef struct sc_long_means sc_long_means;

typedef struct sc_stage {
    const sc_call *call;
    char *rows;
    int32_t *counts;           /* for each row, below 0; NULL unless the problem is counted */
    sc_long_means *long_means; /* the earlier runs; NULL unless the problem has long means */
    int64_t origin;            /* the key of the first row */
    int64_t step;              /* bytes from one key's row to the next's */
    sc_range cells;            /* of each row, that take updates */
    bool far;                  /* unlikely to be in cache */
    bool sweeps; /* lane follows lane through the target, which is prefetched as a whole */
} sc_stage;

/* Whether a stage can hold the problem's rows. */
bool sc_can_stage(const sc_problem *problem);

/* Bytes for each key. */
int64_t sc_stage_row_size(const sc_problem *problem);

/* Bytes in all, in whole cache lines. */
uint64_t sc_stage_size(const sc_problem *problem, int64_t capacity);

/* A stage of `capacity` keys from 0, in so much `memory`. */
sc_stage sc_stage_in(const sc_call *call, void *memory, int64_t capacity);

/* No copy but the target itself, for a problem that is not stateful. */
sc_stage sc_stage_target(const sc_call *call, sc_range cells, bool far);

/* The same for a task that takes the positions in order, from `first`. It sweeps if it can. */
sc_stage sc_stage_from(const sc_call *call, sc_range cells, int64_t first);

/* Whether lane follows lane through a target that is not in cache, and needs most of its lines. */
bool sc_sweeps(const sc_call *call);

/* What to prefetch at a position: if the stage sweeps, the target at least a lane on. */
sc_upcoming sc_cells_after(const sc_stage *stage, int64_t position);

/* Between the stage's rows from the `at`-th and a range of the target's keys. All updates
 * come between the last load and the first store. */
void sc_stage_load(const sc_stage *stage, int64_t at, sc_range keys);
void sc_stage_store(const sc_stage *stage, int64_t at, sc_range keys);

typedef struct sc_updates {
    const uint32_t *keys;
    const uint16_t *places; /* which row of the values each key has; NULL if they are in order */
    const char *values;     /* the stage's cells of the first row, in the problem's dtype */
    int64_t value_step;
    int64_t count;
    bool skips; /* some keys may be SC_SKIP; only without `places` */

    /* Only prefetched. */
    sc_upcoming next_keys, next_cells;
    const void *next_values;
} sc_updates;

/* Applies updates in order. */
void sc_stage_apply(const sc_stage *stage, const sc_updates *updates);

#endif
