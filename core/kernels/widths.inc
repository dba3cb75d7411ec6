/* Between the 16-bit floats in the first half of a vector, and a whole vector of float32. */

typedef vector convert_fn(vector from);
typedef VECTOR_OF(u32) words;

#if defined(SC_BUILD_AVX512)
#define WIDEN(how, half) (vector) _mm512_##how(_mm512_castsi512_si256((__m512i)(half)))
#define TO_F16(wide) (vector) _mm512_castsi256_si512(_mm512_cvtps_ph((__m512)(wide), 0))
#define TO_U16(wide) (vector) _mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)(wide)))
#elif defined(SC_BUILD_AVX2)
#define WIDEN(how, half) (vector) _mm256_##how(_mm256_castsi256_si128((__m256i)(half)))
#define TO_F16(wide) (vector) _mm256_castsi128_si256(_mm256_cvtps_ph((__m256)(wide), 0))
#define TO_U16(wide)                                                                               \
    (vector) _mm256_permute4x64_epi64(_mm256_packus_epi32((__m256i)(wide), (__m256i)(wide)), 8)
#endif

#ifdef WIDEN

INLINE vector widened_f16(vector half)
{
    return WIDEN(cvtph_ps, half);
}

INLINE vector widened_bf16(vector half)
{
    return (vector)((words)WIDEN(cvtepu16_epi32, half) << 16);
}

INLINE vector narrowed_f16(vector wide)
{
    return TO_F16(wide);
}

INLINE vector narrowed_bf16(vector wide)
{
    words bits = (words)wide, rounded = bits + 0x7fff + (bits >> 16 & 1);
    vector is_nan = (vector)((VECTOR_OF(i32))(bits & INT32_MAX) > 0x7f800000);
    return TO_U16((words)choose(is_nan, (vector)(bits | 0x400000), (vector)rounded) >> 16);
}

#else

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define DEFINE_CONVERSION(name, from_type, to_type, convert)                                       \
    INLINE vector name(vector from)                                                                \
    {                                                                                              \
        VECTOR_OF(to_type) to = {0};                                                               \
        for (size_t i = 0; i < VECTOR / sizeof(f32); i++)                                          \
            to[i] = convert(((VECTOR_OF(from_type))from)[i]);                                      \
        return (vector)to;                                                                         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_CONVERSION(widened_f16, u16, f32, sc_float16_widen)
DEFINE_CONVERSION(widened_bf16, u16, f32, sc_bfloat16_widen)
DEFINE_CONVERSION(narrowed_f16, f32, u16, sc_float16_narrow)
DEFINE_CONVERSION(narrowed_bf16, f32, u16, sc_bfloat16_narrow)

#endif

/* The bytes of values that make `size` bytes of cells. `widen` is NULL if they are as wide. */
INLINE size_t narrow_size(convert_fn *widen, size_t size)
{
    return widen ? size / 2 : size;
}

INLINE vector load_wide(convert_fn *widen, const char *values, size_t size)
{
    return widen ? widen(load(values, size / 2)) : load(values, size);
}
