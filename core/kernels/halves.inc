/* Rows of 16-bit floats to and from float32. */

static inline uint16_t narrow_if_changed(uint16_t cell, float before, float after,
                                         uint16_t narrowed)
{
    return sc_float_bits(before) == sc_float_bits(after) ? cell : narrowed;
}

static void widen_float16(float *restrict wide, const void *restrict memory, size_t count)
{
    const uint16_t *cells = memory;
    size_t i = 0;
#ifdef SC_BUILD_AVX2
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(wide + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(cells + i))));
#endif
    for (; i < count; i++)
        wide[i] = sc_float16_widen(cells[i]);
}

static void narrow_float16(void *restrict memory, const float *restrict wide, size_t count)
{
    uint16_t *cells = memory;
    size_t i = 0;
#ifdef SC_BUILD_AVX2
    for (; i + 8 <= count; i += 8) {
        __m128i old = _mm_loadu_si128((const void *)(cells + i));
        __m256 after = _mm256_loadu_ps(wide + i);
        __m256i same = _mm256_cmpeq_epi32(_mm256_castps_si256(_mm256_cvtph_ps(old)),
                                          _mm256_castps_si256(after));
        __m128i keep =
            _mm_packs_epi32(_mm256_castsi256_si128(same), _mm256_extracti128_si256(same, 1));
        __m128i narrowed = _mm256_cvtps_ph(after, _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((void *)(cells + i), _mm_blendv_epi8(narrowed, old, keep));
    }
#endif
    for (; i < count; i++)
        cells[i] = narrow_if_changed(cells[i], sc_float16_widen(cells[i]), wide[i],
                                     sc_float16_narrow(wide[i]));
}

static void widen_bfloat16(float *restrict wide, const void *restrict memory, size_t count)
{
    const uint16_t *cells = memory;
    for (size_t i = 0; i < count; i++)
        wide[i] = sc_bfloat16_widen(cells[i]);
}

static void narrow_bfloat16(void *restrict memory, const float *restrict wide, size_t count)
{
    uint16_t *cells = memory;
    for (size_t i = 0; i < count; i++)
        cells[i] = narrow_if_changed(cells[i], sc_bfloat16_widen(cells[i]), wide[i],
                                     sc_bfloat16_narrow(wide[i]));
}

/*
 * Stochastic rounding: 16 bits of noise are added below the last place, and the sum is cut off
 * there. A magnitude past the largest finite one is left to `narrow`, so noise never overflows.
 * docs/rows.md fixes the hash.
 */

static inline uint32_t rounding_noise(uint32_t bits, uint32_t column, uint32_t key)
{
    uint32_t hash = (bits ^ key) + column * 0x9e3779b9;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    return (hash ^ hash >> 13) * 0xc2b2ae35 >> 16;
}

static void round_randomly_bfloat16(float *wide, size_t count, uint32_t key)
{
    enum { LARGEST = 0x7f7f0000 };
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = sc_float_bits(wide[i]);
        uint32_t rounded = (bits + rounding_noise(bits, (uint32_t)i, key)) & 0xffff0000;
        wide[i] = sc_float_from_bits((bits & INT32_MAX) < LARGEST ? rounded : bits);
    }
}

static void round_randomly_float16(float *wide, size_t count, uint32_t key)
{
    enum { LEAST_NORMAL = 0x38800000, LARGEST = 0x477fe000, DROPPED = 13 };
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = sc_float_bits(wide[i]), noise = rounding_noise(bits, (uint32_t)i, key);
        int32_t magnitude = (int32_t)(bits & INT32_MAX);
        uint32_t normal = (bits + (noise >> (16 - DROPPED))) >> DROPPED << DROPPED;

        /* Denormals are 2^-24 apart, so they are rounded as fixed-point numbers. */
        uint32_t is_small = -(uint32_t)(magnitude < LEAST_NORMAL);
        int32_t fixed = (int32_t)(sc_float_from_bits(bits & INT32_MAX & is_small) * 0x1p40F);
        float units = (float)((fixed + (int32_t)noise) >> 16);
        uint32_t small = sc_float_bits(units * 0x1p-24F) | (bits & ~(uint32_t)INT32_MAX);
        wide[i] = sc_float_from_bits((small & is_small) |
                                     ((magnitude < LARGEST ? normal : bits) & ~is_small));
    }
}
