#ifndef BASE_SPLIT_MIX_H
#define BASE_SPLIT_MIX_H

#include <stdint.h>

/* Output `position` of the SplitMix64 generator, counting from 0. */
static inline uint64_t sc_split_mix(uint64_t seed, uint64_t position)
{
    uint64_t bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

#endif
