/* Every pick is written, and only a wanted one counted, so that nothing branches on a key. */

#ifdef SC_BUILD_AVX2

/* The numbers of the set bits of a byte, a byte each from the lowest. */
#define BIT(mask, n)                                                                               \
    ((u64)((mask) >> (n)&1) * (n) << 8 * __builtin_popcount((mask) & ((1 << (n)) - 1)))
#define BITS(m) (BIT(m, 1) | BIT(m, 2) | BIT(m, 3) | BIT(m, 4) | BIT(m, 5) | BIT(m, 6) | BIT(m, 7))
#define BITS_4(m) BITS(m), BITS((m) + 1), BITS((m) + 2), BITS((m) + 3)
#define BITS_16(m) BITS_4(m), BITS_4((m) + 4), BITS_4((m) + 8), BITS_4((m) + 12)
#define BITS_64(m) BITS_16(m), BITS_16((m) + 16), BITS_16((m) + 32), BITS_16((m) + 48)
static const u64 set_bits[256] = {BITS_64(0), BITS_64(64), BITS_64(128), BITS_64(192)};

#endif

static size_t list_picks(uint32_t *restrict picks, const uint32_t *restrict keys, size_t count,
                         uint32_t least, uint32_t end)
{
    size_t listed = 0;
    uint32_t place = 0;
#ifdef SC_BUILD_AVX2
    /* Offset by the sign bit, since the comparison is signed. */
    __m256i shift = _mm256_set1_epi32((i32)(0x80000000 - least));
    __m256i limit = _mm256_set1_epi32((i32)(0x80000000 + end - least));
    __m256i places = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
#pragma GCC unroll 2
    for (; count - place >= 8; place += 8) {
        __m256i some = _mm256_loadu_si256((const void *)(keys + place));
        __m256i wanted = _mm256_cmpgt_epi32(limit, _mm256_add_epi32(some, shift));
        unsigned mask = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(wanted));
        __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)&set_bits[mask]));
        some = _mm256_slli_epi32(some, SC_PLACE_BITS) | places;
        _mm256_storeu_si256((void *)(picks + listed), _mm256_permutevar8x32_epi32(some, order));
        listed += (size_t)__builtin_popcount(mask);
        places = _mm256_add_epi32(places, _mm256_set1_epi32(8));
    }
#endif
    for (; place < count; place++) {
        picks[listed] = keys[place] << SC_PLACE_BITS | place;
        listed += keys[place] - least < end - least;
    }
    return listed;
}
