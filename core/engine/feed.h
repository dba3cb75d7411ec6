/* Brings a stage the updates of some positions, in order. */
#ifndef ENGINE_FEED_H
#define ENGINE_FEED_H

#include "engine/keys.h"
#include "engine/stage.h"

/* A range of positions, whose keys are given. */
void sc_feed_range(const sc_stage *stage, sc_range positions, const uint32_t *keys, bool skips,
                   sc_upcoming next_keys);

/* The same with keys that were kept. If they were not, it checks the index as it goes, and stops
 * half-way if that sets call->refused. */
void sc_feed(sc_call *call, const sc_stage *stage, sc_range positions, sc_keys keys);

/* The positions first + places[i], none of which is skipped. */
void sc_feed_places(const sc_stage *stage, int64_t first, const uint16_t *places,
                    const uint32_t *keys, int64_t count, sc_upcoming next_keys,
                    const void *next_places);

#endif
