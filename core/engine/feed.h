/* Three ways to bring a stage the updates of a range of positions, in order. */
#ifndef ENGINE_FEED_H
#define ENGINE_FEED_H

#include "engine/stage.h"

/* The check pass that stores every key, as sc_resolve_all. */
void sc_keep_keys(sc_call *call, uint32_t *keys);

/* `keys` are those of `positions`. */
void sc_feed_checked(const sc_stage *stage, sc_range positions, const uint32_t *keys);

/* The other two check the index as they go, and stop half-way if they set call->refused. */

void sc_feed_checking(sc_call *call, const sc_stage *stage, sc_range positions);

/*
 * Runs tasks, so that one core applies a leg of the positions while the others check the next.
 * `keys` has room for two legs.
 */
void sc_feed_in_relay(sc_call *call, const sc_stage *stage, uint32_t *keys, int64_t leg);

#endif
