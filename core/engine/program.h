/* The tiling and compute functions of the built-in operators. */
#ifndef ENGINE_PROGRAM_H
#define ENGINE_PROGRAM_H

#include "engine/mode.h"

/* A built-in operator's state. The first strategy suits any valid index, and is tried last. */
typedef struct sc_program {
    int strategy_count;
    sc_strategy strategies[2];
    uint64_t kept_at; /* in the workspace, for a run without a cache */
} sc_program;

void sc_program_tile(const sc_signature *signature, const sc_form *form, sc_tiling *tiling);

sc_status sc_program_run(const sc_compute *compute, sc_error *error);

/*
 * What a run keeps, in the cache if there is one and else in the workspace, starts with the
 * number of the strategy that took the index.
 */
static inline int *sc_take_choice(sc_arena *kept)
{
    return sc_arena_take(kept, 1, sizeof(int));
}

#endif
