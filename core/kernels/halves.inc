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
