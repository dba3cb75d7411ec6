/* Applies updates that are sorted by key. The moves with one key are a segment. */
#ifndef ENGINE_SEGMENTS_H
#define ENGINE_SEGMENTS_H

#include "engine/mode.h"

/* Takes whole segments, and changes the same range of cells in each row. */
void sc_apply_segments(const sc_call *call, const sc_move *moves, int64_t count, sc_range cells);

#endif
