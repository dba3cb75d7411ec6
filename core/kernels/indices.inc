/* The check pass's inner loops. They collect faults in a sign bit and never branch on an index. */

enum { INDICES_AT_ONCE = 64 };

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

#define DEFINE_INDEX(type, unsigned_type, largest)                                                 \
    /* For the usual index, whose coordinates are all within [0, size). */                         \
    ALWAYS_INLINE bool plain_##type(uint32_t *restrict keys, const unsigned_type *restrict tuples, \
                                    size_t count, const sc_coordinate *restrict axes, int depth)   \
    {                                                                                              \
        unsigned_type faults = 0;                                                                  \
        for (size_t i = 0; i < count; i++) {                                                       \
            uint32_t key = 0;                                                                      \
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
    ALWAYS_INLINE bool lenient_##type(uint32_t *restrict keys, const type *restrict tuples,        \
                                      size_t count, const sc_coordinate *restrict axes, int depth, \
                                      bool wrap)                                                   \
    {                                                                                              \
        u64 faults = 0, wrapping = -(u64)wrap;                                                     \
        for (size_t i = 0; i < count; i++) {                                                       \
            u64 fault = 0;                                                                         \
            uint32_t key = 0;                                                                      \
            for (int k = 0; k < depth; k++) {                                                      \
                u64 index = (u64)tuples[i * depth + k], size = (u64)axes[k].size;                  \
                index += -(index >> 63) & wrapping & size;                                         \
                fault |= index | (size - 1 - index);                                               \
                key += (uint32_t)index * (uint32_t)axes[k].step;                                   \
            }                                                                                      \
            keys[i] = key | -(uint32_t)(fault >> 63);                                              \
            faults |= fault;                                                                       \
        }                                                                                          \
        return !(faults & wrapping & UINT64_C(1) << 63);                                           \
    }                                                                                              \
                                                                                                   \
    ALWAYS_INLINE bool resolve_depth_##type(uint32_t *keys, const type *tuples, size_t count,      \
                                            const sc_coordinate *axes, int depth,                  \
                                            sc_bounds bounds)                                      \
    {                                                                                              \
        for (size_t done = 0; done < count; done += INDICES_AT_ONCE) {                             \
            const void *first = tuples + done * depth;                                             \
            size_t length = sc_min(INDICES_AT_ONCE, count - done);                                 \
            sc_prefetch(sc_ahead(first, SC_READ_AHEAD), length *depth * sizeof(type));             \
            if (!plain_##type(keys + done, first, length, axes, depth) &&                          \
                (bounds == SC_BOUNDS_STRICT || !lenient_##type(keys + done, first, length, axes,   \
                                                               depth, bounds == SC_BOUNDS_WRAP)))  \
                return false;                                                                      \
        }                                                                                          \
        return true;                                                                               \
    }                                                                                              \
                                                                                                   \
    static bool resolve_##type(uint32_t *keys, const void *tuples, size_t count,                   \
                               const sc_coordinate *axes, int depth, sc_bounds bounds)             \
    {                                                                                              \
        switch (depth) { /* A constant depth lets the compiler unroll and vectorise. */            \
        case 1:                                                                                    \
            return resolve_depth_##type(keys, tuples, count, axes, 1, bounds);                     \
        case 2:                                                                                    \
            return resolve_depth_##type(keys, tuples, count, axes, 2, bounds);                     \
        case 3:                                                                                    \
            return resolve_depth_##type(keys, tuples, count, axes, 3, bounds);                     \
        default:                                                                                   \
            return resolve_depth_##type(keys, tuples, count, axes, depth, bounds);                 \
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

static bool bins_of(uint16_t *restrict bins, const uint32_t *restrict keys, sc_bin_map map,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        bins[i] =
            (uint16_t)sc_select_bits(keys[i] == SC_SKIP, 1U << map.bits, sc_bin_of(map, keys[i]));
    uint16_t descents = 0;
    for (size_t i = 1; i < count; i++)
        descents |= (uint16_t)(bins[i] - bins[i - 1]);
    return descents <= INT16_MAX;
}

static void offset_keys(uint32_t *to, const uint32_t *keys, uint32_t first, uint32_t step,
                        size_t count)
{
    for (size_t i = 0; i < count; i++, first += step)
        to[i] = (keys[i] + first) | -(uint32_t)(keys[i] == SC_SKIP);
}
