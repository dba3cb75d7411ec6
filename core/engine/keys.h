/*
 * The checked index, kept in the order of the positions. Writing and reading it is much of a
 * call's traffic, so a key is stored without its lane if it then fits one or two bytes.
 */
#ifndef ENGINE_KEYS_H
#define ENGINE_KEYS_H

#include "engine/resolve.h"

typedef struct sc_keys {
    char *packed; /* NULL if they are not kept, and the index is to be read again */
    sc_dtype dtype;
} sc_keys;

/* SC_UINT8, SC_UINT16 or SC_UINT32. */
sc_dtype sc_key_dtype(const sc_problem *problem);

sc_keys sc_keys_carve(const sc_problem *problem, sc_arena *kept);

/* The check pass, which fills them if they are kept. */
void sc_keys_fill(sc_call *call, sc_keys keys);

/* An sc_mode's `announce`. It reads the index again if the keys are not kept. */
void sc_keys_announce(sc_call *call, sc_keys keys, sc_writes *writes);

/* Gives the whole keys of some positions, in `buffer` or where they are kept, and says where the
 * next ones are. If they are not kept and the index is refused, it sets call->refused. */
const uint32_t *sc_keys_read(sc_call *call, sc_keys keys, sc_range positions, uint32_t *buffer,
                             sc_upcoming *next);

#endif
