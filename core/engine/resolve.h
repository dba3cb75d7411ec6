/* From the index to keys. Each function that reads the index also checks it. */
#ifndef ENGINE_RESOLVE_H
#define ENGINE_RESOLVE_H

#include "engine/mode.h"

/* Fills call->lane_table for the call's problem. */
void sc_tabulate_lanes(const sc_call *call);

/* For a problem whose keys fit 32 bits. False if the strategy refuses the index. */
bool sc_resolve(const sc_call *call, sc_range positions, uint32_t *keys);

/* The same for any problem, and slower. At most SC_BLOCK positions; a skipped one gets -1. */
bool sc_resolve_wide(const sc_call *call, sc_range positions, int64_t *keys);

/* Is lent the keys of at most SC_BLOCK positions, without their lanes. It may store them with
 * the `stream` kernel. */
typedef void sc_keys_fn(void *argument, sc_range positions, const uint32_t *keys);

/* The check pass on all cores: sets call->refused, and shows every key to `keep`, if given. */
void sc_resolve_all(sc_call *call, sc_keys_fn *keep, void *argument);

/* Turns such keys, stored as `dtype`, into whole ones. `packed` may be `keys`. */
void sc_add_lanes(const sc_call *call, sc_range positions, uint32_t *keys, const void *packed,
                  sc_dtype dtype);

/* For prefetching: the indices from a position on, whose size is 0 if they lie apart. */
sc_upcoming sc_index_from(const sc_call *call, int64_t position);

/* The coordinate that an index names, or a number that is not below `size`. */
static inline uint64_t sc_coordinate_of(int64_t index, int64_t size, sc_bounds bounds)
{
    if (bounds == SC_BOUNDS_CLIP)
        return (uint64_t)sc_clamp(index, 0, size - 1);
    return (uint64_t)index + (bounds == SC_BOUNDS_WRAP && index < 0 ? (uint64_t)size : 0);
}

#endif
