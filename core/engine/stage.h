/*
 * Where updates to single cells are applied. A stage is a private copy of part of the target: side
 * by side in cache, widened if need be, and with a count for each cell if the reduction needs one.
 */
#ifndef ENGINE_STAGE_H
#define ENGINE_STAGE_H

#include "engine/mode.h"

typedef struct sc_stage {
    const sc_call *call;
    sc_window window;
    int64_t *counts; /* NULL unless the problem is counted */
} sc_stage;

/* Bytes a cell. */
int64_t sc_stage_cell_size(const sc_problem *problem);

/* A stage in `memory`, which has room for `capacity` cells. Its first has key 0. */
sc_stage sc_stage_in(const sc_call *call, void *memory, int64_t capacity);

/* No copy but the target itself, for a problem that is not stateful. */
sc_stage sc_stage_target(const sc_call *call, bool far);

/* Between the stage's cells from `at` and a range of the target's. */
void sc_stage_load(const sc_stage *stage, int64_t at, sc_range cells);
void sc_stage_store(const sc_stage *stage, int64_t at, sc_range cells);

/* Applies updates in order. The values have the problem's dtype. */
void sc_stage_feed(const sc_stage *stage, const sc_updates *updates);

#endif
