/*
 * Where each position's message comes from. Its source is a row of the values, counted in
 * sc_form.source.step, and it may have a weight. The messages themselves are never stored.
 */
#ifndef ENGINE_MESSAGES_H
#define ENGINE_MESSAGES_H

#include "engine/mode.h"

/* The lists are empty unless the problem has messages, or `mode` sorts. */
sc_messages sc_messages_carve(const sc_problem *problem, const sc_mode *mode, sc_arena *kept);

/* Checks the sources of at most SC_BLOCK messages. False if the bounds refuse one. */
bool sc_read_sources(const sc_call *call, sc_range block, uint32_t *sources);

/*
 * The check pass of the sources, for a mode that leaves the messages in their order. It fills one
 * of so many parts of call->messages, or sets call->refused. True if any source there is SC_SKIP.
 */
bool sc_keep_part(sc_call *call, int64_t parts, int64_t part);

/* The same for all of them, if the problem has messages. */
void sc_keep_messages(sc_call *call);

/* Fills at most SC_BLOCK places of the kept weights with those of the given positions. */
void sc_keep_weights(const sc_call *call, sc_range places, const uint32_t *positions);

/*
 * NULL, or a weight for each of the kept sources, side by side in the accumulator's dtype. Those
 * of each further head follow, `sc_head_bytes` apart.
 */
const char *sc_weights_of(const sc_call *call);

size_t sc_head_bytes(const sc_problem *problem);

#endif
