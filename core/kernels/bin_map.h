/*
 * Deals keys out to 1 << bits bins, in granules of adjacent keys. Each round of granules goes once
 * to every bin, starting at a hash of the round's number, so that no stride in the index keeps
 * hitting one bin. With granules so large that there is one round, a bin is a plain range.
 */
#ifndef KERNELS_BIN_MAP_H
#define KERNELS_BIN_MAP_H

#include <stdint.h>

enum { SC_MOST_BINS = 2048 };

typedef struct sc_bin_map {
    int granule_bits;
    int bits; /* at least 1 */
} sc_bin_map;

static inline uint32_t sc_round_start(sc_bin_map map, uint32_t round)
{
    return round * UINT32_C(0x9e3779b9) >> (32 - map.bits); /* 2^32 over the golden ratio */
}

static inline uint32_t sc_bin_of(sc_bin_map map, uint32_t key)
{
    uint32_t granule = key >> map.granule_bits;
    return (granule + sc_round_start(map, granule >> map.bits)) & ((1U << map.bits) - 1);
}

/* Numbers the keys of one bin from 0, without holes. */
static inline uint32_t sc_place_in_bin(sc_bin_map map, uint32_t key)
{
    uint32_t round = key >> map.granule_bits >> map.bits;
    return round << map.granule_bits | (key & ((1U << map.granule_bits) - 1));
}

/* The inverse, for the first place of a granule. */
static inline int64_t sc_key_in_bin(sc_bin_map map, uint32_t bin, uint32_t place)
{
    uint32_t round = place >> map.granule_bits;
    uint32_t turn = (bin - sc_round_start(map, round)) & ((1U << map.bits) - 1);
    return ((int64_t)round << map.bits | turn) << map.granule_bits;
}

#endif
