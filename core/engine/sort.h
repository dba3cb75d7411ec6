/* A stable radix sort on the call's cores. */
#ifndef ENGINE_SORT_H
#define ENGINE_SORT_H

#include "plan/arena.h"
#include "plan/nest.h"

#include <scatter/op.h>

/* What is sorted. */
typedef struct sc_move {
    int64_t key;
    uint64_t payload;
} sc_move;

typedef struct sc_sort {
    int64_t count, parts;
    int passes, digit_bits;
} sc_sort;

/* For `count` moves whose keys are all less than `keys`. */
sc_sort sc_sort_plan(int64_t count, int64_t keys, unsigned cores);

/* The counters that sc_sort_moves needs. */
sc_slots sc_sort_carve(const sc_sort *sort, sc_arena *scratch);

/* The moves that one task lists. */
static inline sc_range sc_sort_part(const sc_sort *sort, size_t task)
{
    return sc_part(sort->count, sort->parts, (int64_t)task);
}

/*
 * Returns the sorted moves: `spare` after an odd number of passes, and else `moves`. Moves that
 * came in order stay where they are, if the caller has seen that each part is in order.
 */
sc_move *sc_sort_moves(const sc_compute *compute, const sc_sort *sort, sc_slots counts,
                       sc_move *moves, sc_move *spare, bool parts_in_order);

#endif
