/* The packing by multiplication follows Mula and Lemire's paper on base64 with AVX2. */
#include "proto/text/base64_avx2.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2")))
#define TABLE(...) _mm256_broadcastsi128_si256(_mm_setr_epi8(__VA_ARGS__))

/* A step handles 8 groups, but its 32-byte loads and stores reach into the next 3. */
enum { STEP = 8, REACH = 11 };

bool wire_avx2_usable(void)
{
    const char *isa = getenv("SCATTER_ISA");
    return __builtin_cpu_supports("avx2") && !(isa && strcmp(isa, "portable") == 0);
}

AVX2 static __m256i split_into_sextets(const uint8_t *bytes)
{
    __m256i halves = _mm256_loadu2_m128i((const __m128i *)(bytes + 12), (const __m128i *)bytes);
    __m256i words =
        _mm256_shuffle_epi8(halves, TABLE(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
    __m256i even = _mm256_and_si256(words, _mm256_set1_epi32(0x0fc0fc00));
    __m256i odd = _mm256_and_si256(words, _mm256_set1_epi32(0x003f03f0));
    return _mm256_or_si256(_mm256_mulhi_epu16(even, _mm256_set1_epi32(0x04000040)),
                           _mm256_mullo_epi16(odd, _mm256_set1_epi32(0x01000010)));
}

AVX2 size_t wire_avx2_encode(const uint8_t *bytes, size_t groups, char *out)
{
    const __m256i offsets =
        TABLE('A', 'a' - 26, -4, -4, -4, -4, -4, -4, -4, -4, -4, -4, '+' - 62, '/' - 63, 0, 0);
    size_t done = 0;
    for (; groups - done >= REACH; done += STEP) {
        __m256i sextets = split_into_sextets(bytes + 3 * done);
        /* 0 for capitals, 1 for small letters, 2 to 13 for the rest. */
        __m256i range = _mm256_sub_epi8(_mm256_subs_epu8(sextets, _mm256_set1_epi8(51)),
                                        _mm256_cmpgt_epi8(sextets, _mm256_set1_epi8(25)));
        _mm256_storeu_si256((__m256i *)(out + 4 * done),
                            _mm256_add_epi8(sextets, _mm256_shuffle_epi8(offsets, range)));
    }
    return done;
}

/* Sets a bit of `*invalid` for each character that is in neither alphabet. */
AVX2 static __m256i to_sextets(__m256i text, uint32_t *invalid)
{
    /* ASCII as 16 columns: rows 2 to 7 have a bit each, and a column lists its rows in use. */
    const __m256i row_bits = TABLE(0, 0, 1, 2, 4, 8, 16, 32, 0, 0, 0, 0, 0, 0, 0, 0);
    const __m256i columns = TABLE(42, 62, 62, 62, 62, 62, 62, 62, 62, 62, 60, 21, 20, 21, 20, 29);
    const __m256i offsets = TABLE(0, 0, 0, 4, -65, -65, -71, -71, 0, 0, 0, 0, 0, 0, 0, 0);
    const __m256i signs = TABLE(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 62, 0, 62, 0, 63);

    __m256i row = _mm256_and_si256(_mm256_srli_epi16(text, 4), _mm256_set1_epi8(15));
    __m256i known =
        _mm256_and_si256(_mm256_shuffle_epi8(row_bits, row), _mm256_shuffle_epi8(columns, text));
    *invalid = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(known, _mm256_setzero_si256()));

    __m256i is_sign = _mm256_or_si256(_mm256_cmpeq_epi8(row, _mm256_set1_epi8(2)),
                                      _mm256_cmpeq_epi8(text, _mm256_set1_epi8('_')));
    return _mm256_blendv_epi8(_mm256_add_epi8(text, _mm256_shuffle_epi8(offsets, row)),
                              _mm256_shuffle_epi8(signs, text), is_sign);
}

AVX2 static __m256i join_sextets(__m256i sextets)
{
    __m256i pairs = _mm256_maddubs_epi16(sextets, _mm256_set1_epi16(0x0140));
    __m256i words = _mm256_madd_epi16(pairs, _mm256_set1_epi32(0x00011000));
    __m256i halves =
        _mm256_shuffle_epi8(words, TABLE(2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, -1, -1, -1, -1));
    return _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7));
}

AVX2 size_t wire_avx2_decode(const char *text, size_t groups, uint8_t *out)
{
    size_t done = 0;
    for (; groups - done >= REACH; done += STEP) {
        uint32_t invalid;
        __m256i sextets =
            to_sextets(_mm256_loadu_si256((const __m256i *)(text + 4 * done)), &invalid);
        _mm256_storeu_si256((__m256i *)(out + 3 * done), join_sextets(sextets));
        if (invalid)
            return done + (size_t)__builtin_ctz(invalid) / 4;
    }
    return done;
}

#else

bool wire_avx2_usable(void)
{
    return false;
}

size_t wire_avx2_encode(const uint8_t *bytes, size_t groups, char *out)
{
    (void)bytes, (void)groups, (void)out;
    return 0;
}

size_t wire_avx2_decode(const char *text, size_t groups, uint8_t *out)
{
    (void)text, (void)groups, (void)out;
    return 0;
}

#endif
