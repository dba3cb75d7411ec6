/*
 * Telling a watcher (sc_compute.will_write) what a scatter in place will change.
 *
 * The watcher goes on reading every byte that it was not told of, so such a byte must not be
 * written, even with the value that it has. Ranges are told in whole cache lines, which lets a mode
 * that works on a copy store back just the lines that differ. With `exact_writes` they are told to
 * the byte, and the rest of such a line may be written with the values that it has.
 */
#ifndef ENGINE_ANNOUNCE_H
#define ENGINE_ANNOUNCE_H

#include "engine/mode.h"

/* Whether part of call->target is still being read by a watcher. */
static inline bool sc_is_watched(const sc_call *call)
{
    const sc_compute *compute = call->compute;
    return compute->will_write && compute->signature->inplace && call->target == compute->output;
}

/* Gives some of the keys that a mode has kept, in `buffer` or where they lie. */
typedef const uint32_t *sc_kept_fn(void *argument, sc_range positions, uint32_t *buffer);

/* Adds the row of every key. Where the updates are dense, it also adds rows near those. */
void sc_announce_keys(const sc_call *call, sc_writes *writes, sc_kept_fn *kept, void *argument);

/* Copies into the target at `offset`. If it is watched, only the lines that differ are written. */
void sc_store_changes(const sc_call *call, int64_t offset, const char *from, int64_t size);

#endif
