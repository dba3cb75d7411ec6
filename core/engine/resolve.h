/* From indices to keys, and from positions to values. */
#ifndef ENGINE_RESOLVE_H
#define ENGINE_RESOLVE_H

#include "engine/mode.h"

/* At most SC_BLOCK positions; a skipped one gets -1. False if the strategy refuses the index. */
bool sc_resolve(const sc_call *call, sc_range range, int64_t *keys);

/* The same for any number of positions whose keys fit 32 bits, and faster. */
bool sc_resolve_narrow(const sc_call *call, sc_range range, uint32_t *keys);

/* Is lent the keys of at most SC_BLOCK positions. It may store them with the `stream` kernel. */
typedef void sc_keys_fn(void *argument, sc_range positions, const uint32_t *keys);

/* The check pass on all cores: sets call->refused, and shows every key to `keep`, if given. */
void sc_resolve_all(sc_call *call, sc_keys_fn *keep, void *argument);

typedef struct sc_index_run {
    const void *first;
    size_t size; /* of each position's tuple */
} sc_index_run;

/* Where the index goes on from `position`, for prefetching. The size is 0 if its tuples lie apart.
 */
sc_index_run sc_index_from(const sc_call *call, int64_t position);

typedef struct sc_bad_index {
    int64_t position;
    int coordinate;
    int64_t value;
} sc_bad_index;

/* The first in row-major order. */
bool sc_find_bad_index(const sc_call *call, sc_bad_index *bad);

/*
 * Takes positions off the front of `rest` and returns the first value of each, side by side: where
 * they are if they lie so already, and otherwise in `buffer`. `values` stands for call->values.
 */
const void *sc_take_values(const sc_call *call, const char *values, sc_range *rest, sc_range *taken,
                           sc_block *buffer);

#endif
