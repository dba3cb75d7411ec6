/* The widest register of this build, and loads and stores of its first few bytes. */

#if defined(SC_BUILD_AVX2) || defined(SC_BUILD_AVX512)
#include <immintrin.h>
#endif

/* A template's arguments become constants where it is inlined. A debugging build only calls it. */
#if defined(__OPTIMIZE__) && !defined(SC_SANITIZED)
#define INLINE __attribute__((always_inline)) static inline
#define FLATTEN __attribute__((flatten))
#else
#define INLINE static inline
#define FLATTEN
#endif
#define UNROLLED _Pragma("GCC unroll 8")
#define ROLLED _Pragma("GCC unroll 1")
#ifdef SC_BUILD_COMPACT
#define ROW_BY_ROW ROLLED
#else
#define ROW_BY_ROW UNROLLED
#endif

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef float f32;
typedef double f64;

typedef struct {
    f32 re, im;
} c64;

typedef struct {
    f64 re, im;
} c128;

#if defined(SC_BUILD_AVX512)
enum { VECTOR = 64 };
#elif defined(SC_BUILD_AVX2)
enum { VECTOR = 32 };
#else
enum { VECTOR = 16 };
#endif

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR)))

typedef VECTOR_OF(u64) vector;
typedef vector loose_vector __attribute__((aligned(1), may_alias));

/* `size` is a constant power of two. The rest of the vector is zero. */
INLINE vector load(const char *from, size_t size)
{
    vector whole;
    u64 part = 0;
    if (size == VECTOR)
        return memcpy(&whole, from, VECTOR), whole;
#if defined(SC_BUILD_AVX512)
    if (size == 32)
        return (vector)_mm512_zextsi256_si512(_mm256_loadu_si256((const void *)from));
    if (size == 16)
        return (vector)_mm512_zextsi128_si512(_mm_loadu_si128((const void *)from));
#elif defined(SC_BUILD_AVX2)
    if (size == 16)
        return (vector)_mm256_zextsi128_si256(_mm_loadu_si128((const void *)from));
#endif
    memcpy(&part, from, size < sizeof part ? size : sizeof part);
    return size == 8 ? (vector){part} : (vector)(VECTOR_OF(u32)){(u32)part};
}

INLINE void store(char *to, vector value, size_t size)
{
    memcpy(to, &value, size);
}

/* Takes `yes` in the lanes where `mask`, the result of a comparison, is true. */
INLINE vector choose(vector mask, vector yes, vector no)
{
#ifdef SC_BUILD_AVX2
    return (vector)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)mask);
#else
    return (yes & mask) | (no & ~mask);
#endif
}

INLINE bool is_zero(vector bits)
{
#ifdef SC_BUILD_AVX2
    return _mm256_testz_si256((__m256i)bits, (__m256i)bits);
#else
    u64 any = 0;
    for (size_t i = 0; i < VECTOR / sizeof any; i++)
        any |= bits[i];
    return any == 0;
#endif
}
