#include "engine/keys.h"

#include "base/dtype.h"
#include "engine/announce.h"

sc_dtype sc_key_dtype(const sc_problem *problem)
{
    int64_t largest = problem->span - sc_nest_span(&problem->lanes, SC_TARGET);
    return largest < UINT8_MAX ? SC_UINT8 : largest < UINT16_MAX ? SC_UINT16 : SC_UINT32;
}

sc_keys sc_keys_carve(const sc_problem *problem, sc_arena *kept)
{
    sc_dtype dtype = sc_key_dtype(problem);
    return (sc_keys){sc_arena_take(kept, problem->count, sc_dtypes[dtype].size), dtype};
}

typedef struct key_store {
    sc_call *call;
    sc_keys keys;
} key_store;

static void store_keys(void *argument, sc_range positions, const uint32_t *keys)
{
    const key_store *store = argument;
    const sc_call *call = store->call;
    int64_t size = sc_dtypes[store->keys.dtype].size;
    uint32_t packed[SC_BLOCK];
    if (store->keys.dtype == SC_UINT32)
        sc_add_lanes(call, positions, packed, keys, SC_UINT32);
    else
        call->kernels->of[store->keys.dtype].pack(packed, keys, positions.count);
    sc_store_for_later(call, store->keys.packed + positions.first * size, packed,
                       positions.count * size, call->problem->count * size);
}

void sc_keys_fill(sc_call *call, sc_keys keys)
{
    sc_resolve_all(call, keys.packed ? store_keys : NULL, &(key_store){call, keys});
}

const uint32_t *sc_keys_read(sc_call *call, sc_keys keys, sc_range positions, uint32_t *buffer,
                             sc_upcoming *next)
{
    int64_t end = positions.first + positions.count, size = sc_dtypes[keys.dtype].size;
    if (!keys.packed) {
        if (!sc_resolve(call, positions, buffer))
            call->refused = true;
        *next = sc_index_from(call, end);
        return buffer;
    }
    const void *first = keys.packed + positions.first * size;
    *next = (sc_upcoming){keys.packed + end * size, size};
    if (keys.dtype == SC_UINT32)
        return first;
    sc_add_lanes(call, positions, buffer, first, keys.dtype);
    return buffer;
}

static const uint32_t *read_keys(void *argument, sc_range positions, uint32_t *buffer)
{
    const key_store *store = argument;
    return sc_keys_read(store->call, store->keys, positions, buffer, &(sc_upcoming){0});
}

void sc_keys_announce(sc_call *call, sc_keys keys, sc_writes *writes)
{
    sc_announce_keys(call, writes, read_keys, &(key_store){call, keys});
}
