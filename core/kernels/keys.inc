/* Loops over keys that have passed the check. None branches on a key. */

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

/* Cutting SC_SKIP short leaves all ones, which is how a narrow key says the same. */
#define DEFINE_KEYS(type)                                                                          \
    static void pack_##type(void *restrict to, const u32 *restrict keys, size_t count)             \
    {                                                                                              \
        for (size_t i = 0; i < count; i++)                                                         \
            ((type *)to)[i] = (type)keys[i];                                                       \
    }                                                                                              \
                                                                                                   \
    static void unpack_##type(u32 *keys, const void *from, const u32 *restrict offsets, u32 base,  \
                              size_t count)                                                        \
    {                                                                                              \
        const type *packed = from;                                                                 \
        for (size_t i = 0; i < count; i++)                                                         \
            keys[i] = (packed[i] + offsets[i] + base) | -(u32)(packed[i] == (type)SC_SKIP);        \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_KEYS(u8)
DEFINE_KEYS(u16)
DEFINE_KEYS(u32)

static bool bins_of(u16 *restrict bins, const u32 *restrict keys, sc_bin_map map, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bins[i] = (u16)sc_select_bits(keys[i] == SC_SKIP, 1U << map.bits, sc_bin_of(map, keys[i]));
    u16 descents = 0;
    for (size_t i = 1; i < count; i++)
        descents |= (u16)(bins[i] - bins[i - 1]);
    return descents <= INT16_MAX;
}

/* Which keys to keep: those of a range, or those that differ from the one before. */
typedef struct sieve {
    u32 least, end;
    bool changes;
} sieve;

#ifdef SC_BUILD_AVX2

/* The numbers of the set bits of a byte, a byte each from the lowest. */
#define BIT(mask, n)                                                                               \
    ((u64)((mask) >> (n)&1) * (n) << 8 * __builtin_popcount((mask) & ((1 << (n)) - 1)))
#define BITS(m) (BIT(m, 1) | BIT(m, 2) | BIT(m, 3) | BIT(m, 4) | BIT(m, 5) | BIT(m, 6) | BIT(m, 7))
#define BITS_4(m) BITS(m), BITS((m) + 1), BITS((m) + 2), BITS((m) + 3)
#define BITS_16(m) BITS_4(m), BITS_4((m) + 4), BITS_4((m) + 8), BITS_4((m) + 12)
#define BITS_64(m) BITS_16(m), BITS_16((m) + 16), BITS_16((m) + 32), BITS_16((m) + 48)
static const u64 set_bits[256] = {BITS_64(0), BITS_64(64), BITS_64(128), BITS_64(192)};

/* Sifts 64 keys. It compares them all first, so that no load waits for a store's address. */
INLINE size_t sift_64(u32 *sifted, u16 *places, const u32 *keys, u16 first, sieve by)
{
    /* Offset by the sign bit, since the comparison is signed. */
    __m256i shift = _mm256_set1_epi32((i32)(0x80000000 - by.least));
    __m256i limit = _mm256_set1_epi32((i32)(0x80000000 + by.end - by.least));
    __m256i some[8];
    size_t masks[8], any = 0, count = 0;
    UNROLLED for (int i = 0; i < 8; i++)
    {
        some[i] = _mm256_loadu_si256((const void *)(keys + 8 * i));
        __m256i wanted =
            by.changes
                ? ~_mm256_cmpeq_epi32(some[i], _mm256_loadu_si256((const void *)(keys + 8 * i - 1)))
                : _mm256_cmpgt_epi32(limit, _mm256_add_epi32(some[i], shift));
        any |= masks[i] = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(wanted));
    }
    if (!any)
        return 0;
    __m128i firsts = _mm_set1_epi16((i16)first);
    UNROLLED for (int i = 0; i < 8; i++)
    {
        __m128i order = _mm_loadl_epi64((const void *)&set_bits[masks[i]]);
        _mm256_storeu_si256((void *)(sifted + count),
                            _mm256_permutevar8x32_epi32(some[i], _mm256_cvtepu8_epi32(order)));
        _mm_storeu_si128((void *)(places + count), _mm_add_epi16(_mm_cvtepu8_epi16(order), firsts));
        count += (size_t)__builtin_popcountll(masks[i]);
        firsts = _mm_add_epi16(firsts, _mm_set1_epi16(8));
    }
    return count;
}

#endif

INLINE size_t sift_by(u32 *restrict sifted, u16 *restrict places, const u32 *restrict keys,
                      size_t count, sieve by)
{
    size_t kept = 0, place = 0;
#ifdef SC_BUILD_AVX2
    for (; count - place >= 64; place += 64)
        kept += sift_64(sifted + kept, places + kept, keys + place, (u16)place, by);
#endif
    for (const u32 *key = keys + place; place < count; place++, key++) {
        sifted[kept] = *key;
        places[kept] = (u16)place;
        kept += by.changes ? key[0] != key[-1] : *key - by.least < by.end - by.least;
    }
    return kept;
}

static size_t sift(u32 *sifted, u16 *places, const u32 *keys, size_t count, u32 least, u32 end)
{
    return sift_by(sifted, places, keys, count, (sieve){.least = least, .end = end});
}

static size_t sift_changes(u32 *sifted, u16 *places, const u32 *keys, size_t count)
{
    return sift_by(sifted, places, keys, count, (sieve){.changes = true});
}
