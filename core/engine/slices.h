/* Where updates to whole slices are applied. */
#ifndef ENGINE_SLICES_H
#define ENGINE_SLICES_H

#include "engine/mode.h"

typedef struct sc_move {
    int64_t key;
    int64_t values; /* the offset of the position's slice of them */
} sc_move;

/*
 * Applies the moves in order, to the same range of elements of each slice. If the problem is
 * stateful, all the moves with one key come in one call, side by side.
 */
void sc_scatter_slices(const sc_call *call, const sc_move *moves, int64_t count, sc_range elements);

/* The same for a range of positions, in order; `keys` starts at position 0. */
void sc_scatter_positions(const sc_call *call, const uint32_t *keys, sc_range positions,
                          sc_range elements);

/* The other way. A negative key gives zeros. */
void sc_gather_slices(const sc_call *call, const sc_move *moves, int64_t count, sc_range elements);

/* Into how many ranges a slice can be cut, none less than a cache line. */
int64_t sc_most_pieces(const sc_problem *problem);

/* One of those ranges. */
sc_range sc_piece(const sc_problem *problem, int64_t pieces, int64_t piece);

/* Collects moves that arrive a few at a time, so that they can be prefetched. */
typedef struct sc_batch {
    const sc_call *call;
    sc_range elements;
    int64_t count;
    sc_move moves[SC_BLOCK];
} sc_batch;

static inline void sc_batch_begin(sc_batch *batch, const sc_call *call, sc_range elements)
{
    batch->call = call;
    batch->elements = elements;
    batch->count = 0;
}

static inline void sc_batch_flush(sc_batch *batch)
{
    sc_scatter_slices(batch->call, batch->moves, batch->count, batch->elements);
    batch->count = 0;
}

/* Adds the positions first + order[i]. */
void sc_batch_add(sc_batch *batch, const uint32_t *keys, int64_t first, const uint16_t *order,
                  int64_t count);

#endif
