/* The check pass's inner loops. They collect faults in a sign bit and never branch on an index. */

enum { INDICES_AT_ONCE = 64 };

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

#define DEFINE_INDEX(type, unsigned_type, largest)                                                 \
    /* For the usual index, whose coordinates are all within [0, size). */                         \
    INLINE bool plain_##type(uint32_t *restrict keys, const unsigned_type *restrict tuples,        \
                             size_t count, const sc_coordinate *restrict axes, int depth,          \
                             u32 base)                                                             \
    {                                                                                              \
        unsigned_type faults = 0;                                                                  \
        for (size_t i = 0; i < count; i++) {                                                       \
            uint32_t key = base;                                                                   \
            for (int k = 0; k < depth; k++) {                                                      \
                unsigned_type index = tuples[i * depth + k];                                       \
                faults |= index | ((unsigned_type)sc_min(axes[k].size - 1, largest) - index);      \
                key += (uint32_t)index * (uint32_t)axes[k].step;                                   \
            }                                                                                      \
            keys[i] = key;                                                                         \
        }                                                                                          \
        return faults <= (largest);                                                                \
    }                                                                                              \
                                                                                                   \
    INLINE bool lenient_##type(uint32_t *restrict keys, const type *restrict tuples, size_t count, \
                               const sc_coordinate *restrict axes, int depth, u32 base,            \
                               sc_bounds bounds)                                                   \
    {                                                                                              \
        u64 faults = 0, wrapping = -(u64)(bounds == SC_BOUNDS_WRAP);                               \
        for (size_t i = 0; i < count; i++) {                                                       \
            u64 fault = 0;                                                                         \
            uint32_t key = base;                                                                   \
            for (int k = 0; k < depth; k++) {                                                      \
                u64 index = (u64)tuples[i * depth + k], size = (u64)axes[k].size;                  \
                index += -(index >> 63) & wrapping & size;                                         \
                if (bounds == SC_BOUNDS_CLIP)                                                      \
                    index = (u64)sc_clamp((i64)index, 0, axes[k].size - 1);                        \
                fault |= index | (size - 1 - index);                                               \
                key += (uint32_t)index * (uint32_t)axes[k].step;                                   \
            }                                                                                      \
            keys[i] = key | -(uint32_t)(fault >> 63);                                              \
            faults |= fault;                                                                       \
        }                                                                                          \
        return bounds == SC_BOUNDS_SKIP || faults >> 63 == 0;                                      \
    }                                                                                              \
                                                                                                   \
    INLINE bool resolve_depth_##type(uint32_t *keys, const type *tuples, size_t count,             \
                                     sc_key_rule rule, int depth)                                  \
    {                                                                                              \
        const sc_coordinate *axes = rule.coordinates;                                              \
        for (size_t done = 0; done < count; done += INDICES_AT_ONCE) {                             \
            const void *first = tuples + done * depth;                                             \
            size_t length = sc_min(INDICES_AT_ONCE, count - done);                                 \
            sc_prefetch(sc_ahead(first, SC_READ_AHEAD), length *depth * sizeof(type));             \
            if (!plain_##type(keys + done, first, length, axes, depth, rule.base) &&               \
                (rule.bounds == SC_BOUNDS_STRICT ||                                                \
                 !lenient_##type(keys + done, first, length, axes, depth, rule.base,               \
                                 rule.bounds)))                                                    \
                return false;                                                                      \
        }                                                                                          \
        return true;                                                                               \
    }                                                                                              \
                                                                                                   \
    static bool resolve_##type(uint32_t *keys, const void *tuples, size_t count,                   \
                               const sc_key_rule *rule)                                            \
    {                                                                                              \
        switch (rule->depth) { /* A constant depth lets the compiler unroll and vectorise. */      \
        case 1:                                                                                    \
            return resolve_depth_##type(keys, tuples, count, *rule, 1);                            \
        case 2:                                                                                    \
            return resolve_depth_##type(keys, tuples, count, *rule, 2);                            \
        case 3:                                                                                    \
            return resolve_depth_##type(keys, tuples, count, *rule, 3);                            \
        default:                                                                                   \
            return resolve_depth_##type(keys, tuples, count, *rule, rule->depth);                  \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static bool uniform_##type(const void *memory, size_t count)                                   \
    {                                                                                              \
        const unsigned_type *indices = memory;                                                     \
        unsigned_type differences = 0;                                                             \
        sc_prefetch(sc_ahead(memory, SC_READ_AHEAD), sc_min(count * sizeof(type), SC_READ_AHEAD)); \
        for (size_t i = 0; i < count; i++)                                                         \
            differences |= indices[i] ^ indices[0];                                                \
        return differences == 0;                                                                   \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_INDEX(i32, u32, INT32_MAX)
DEFINE_INDEX(i64, u64, INT64_MAX)

#ifdef SC_BUILD_AVX2

/*
 * The commonest index: int64 along one axis, within [0, size). Checking the halves of each apart
 * takes a third of the instructions that a compiler finds. `count` is a multiple of 8.
 */
static bool resolve_halves(uint32_t *keys, const i64 *indices, size_t count, sc_coordinate axis,
                           u32 base)
{
    __m256i steps = _mm256_set1_epi32((i32)axis.step), bases = _mm256_set1_epi32((i32)base);
    __m256i highs = _mm256_setzero_si256(), largest = highs;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i += 8) {
        sc_prefetch(sc_ahead(indices + i, SC_READ_AHEAD), 1);
        __m256 front = _mm256_loadu_ps((const void *)(indices + i));
        __m256 back = _mm256_loadu_ps((const void *)(indices + i + 4));
        __m256i lows = _mm256_castps_si256(_mm256_shuffle_ps(front, back, _MM_SHUFFLE(2, 0, 2, 0)));
        highs |= _mm256_castps_si256(_mm256_shuffle_ps(front, back, _MM_SHUFFLE(3, 1, 3, 1)));
        largest = _mm256_max_epu32(largest, lows);
        lows = _mm256_permute4x64_epi64(lows, _MM_SHUFFLE(3, 1, 2, 0));
        _mm256_storeu_si256((void *)(keys + i),
                            _mm256_add_epi32(_mm256_mullo_epi32(lows, steps), bases));
    }
    __m256i last = _mm256_set1_epi32((i32)sc_min(axis.size - 1, UINT32_MAX));
    __m256i faults = highs | (_mm256_max_epu32(largest, last) ^ last);
    return axis.size > 0 && _mm256_testz_si256(faults, faults);
}

#endif

static bool resolve_wide(uint32_t *keys, const void *tuples, size_t count, const sc_key_rule *rule)
{
    size_t done = 0;
#ifdef SC_BUILD_AVX2
    if (rule->depth == 1 &&
        resolve_halves(keys, tuples, count / 8 * 8, *rule->coordinates, rule->base))
        done = count / 8 * 8;
#endif
    return resolve_i64(keys + done, (const i64 *)tuples + done, count - done, rule);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

#define DEFINE_AS_INT64(type)                                                                      \
    static void as_int64_##type(i64 *restrict to, i64 to_step, const void *restrict from,          \
                                i64 from_step, size_t count)                                       \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            type index = ((const type *)from)[i * from_step];                                      \
            to[i * to_step] = index > 0 && (u64)index >> 63 ? INT64_MAX : (i64)index;              \
        }                                                                                          \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

FOR_UNSIGNED(DEFINE_AS_INT64)
FOR_SIGNED(DEFINE_AS_INT64)
