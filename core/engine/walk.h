/*
 * A walk takes positions in one pass, with a kernel that reads and checks the index itself, so that
 * no keys are made. It knows only the plainest layout and indices, and leaves the rest to
 * resolve.h.
 */
#ifndef ENGINE_WALK_H
#define ENGINE_WALK_H

#include "engine/stage.h"

/* NULL if there is none for the problem. */
sc_walk_fn *sc_choose_walk(const sc_strategy *strategy, const sc_machine *machine);

/*
 * Takes positions off the front of `rest` while it can, which is never if the strategy has no walk.
 * A gather's stage is the target, and `streams` is as in an sc_batch.
 */
void sc_walk_on(const sc_stage *stage, sc_range *rest, bool streams);

#endif
