/*
 * The floating-point formats of 16 and 8 bits. The former convert bit for bit as F16C does, with no
 * branch on the value, so that loops over them vectorise.
 */
#ifndef BASE_HALF_H
#define BASE_HALF_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t sc_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float sc_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t sc_select_bits(bool condition, uint32_t yes, uint32_t no)
{
    uint32_t mask = -(uint32_t)condition;
    return (yes & mask) | (no & ~mask);
}

static inline float sc_float16_widen(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU;
    uint32_t normal = (magnitude << 13) + ((127U - 15) << 23);
    uint32_t denormal = sc_float_bits((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t special = magnitude << 13 | 0x7f800000U | (uint32_t)(magnitude > 0x7c00) << 22;
    uint32_t bits = sc_select_bits(magnitude < 0x0400, denormal, normal);
    bits = sc_select_bits(magnitude >= 0x7c00, special, bits);
    return sc_float_from_bits(bits | (uint32_t)(half & 0x8000U) << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t sc_float16_narrow(float value)
{
    uint32_t magnitude = sc_float_bits(value) & 0x7fffffffU;
    uint32_t normal = (magnitude - ((127U - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* Floats near one half are 2^-24 apart, as denormal halves are: the addition does the rounding.
     */
    uint32_t denormal = sc_float_bits(sc_float_from_bits(magnitude) + 0.5F) - sc_float_bits(0.5F);
    uint32_t bits = sc_select_bits(magnitude < sc_float_bits(0x1p-14F), denormal, normal);
    bits = sc_select_bits(magnitude >= sc_float_bits(0x1p16F), 0x7c00, bits);
    bits = sc_select_bits(magnitude > 0x7f800000U, 0x7e00 | (magnitude >> 13 & 0x3ff), bits);
    return (uint16_t)(bits | (sc_float_bits(value) >> 16 & 0x8000));
}

static inline float sc_bfloat16_widen(uint16_t half)
{
    return sc_float_from_bits((uint32_t)half << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t sc_bfloat16_narrow(float value)
{
    uint32_t bits = sc_float_bits(value);
    uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return (uint16_t)(sc_select_bits(is_nan, bits | 0x00400000U, rounded) >> 16);
}

static inline float sc_float8_e5m2_widen(uint8_t bits)
{
    return sc_float16_widen((uint16_t)(bits << 8));
}

/* Its exponent and fraction, read as a float16's, give a value that is 256 times too small. */
static inline float sc_float8_e4m3fn_widen(uint8_t bits)
{
    uint16_t magnitude = (bits & 0x7f) == 0x7f ? 0x7e00 : (uint16_t)((bits & 0x7f) << 7);
    return 256 * sc_float16_widen((uint16_t)((bits & 0x80) << 8 | magnitude));
}

#endif
