/* The check pass's inner loops. They collect faults in a sign bit and never branch on an index. */

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

#define DEFINE_INDEX(type, unsigned_type, largest)                                                 \
    __attribute__((always_inline)) static inline bool resolve_tuples_##type(                       \
        uint32_t *restrict keys, const unsigned_type *restrict tuples, size_t count,               \
        const sc_coordinate *coordinates, int depth)                                               \
    {                                                                                              \
        unsigned_type last[SC_MAX_RANK];                                                           \
        uint32_t steps[SC_MAX_RANK];                                                               \
        for (int k = 0; k < depth; k++) {                                                          \
            last[k] = (unsigned_type)sc_min(coordinates[k].size - 1, largest);                     \
            steps[k] = (uint32_t)coordinates[k].step;                                              \
        }                                                                                          \
        unsigned_type faults = 0;                                                                  \
        for (size_t i = 0; i < count; i++) {                                                       \
            uint32_t key = 0;                                                                      \
            for (int k = 0; k < depth; k++) {                                                      \
                unsigned_type index = tuples[i * depth + k];                                       \
                faults |= index | (last[k] - index);                                               \
                key += (uint32_t)index * steps[k];                                                 \
            }                                                                                      \
            keys[i] = key;                                                                         \
        }                                                                                          \
        return faults <= (largest);                                                                \
    }                                                                                              \
                                                                                                   \
    static bool resolve_##type(uint32_t *keys, const void *tuples, size_t count,                   \
                               const sc_coordinate *coordinates, int depth)                        \
    {                                                                                              \
        switch (depth) { /* A constant depth lets the compiler unroll and vectorise. */            \
        case 1:                                                                                    \
            return resolve_tuples_##type(keys, tuples, count, coordinates, 1);                     \
        case 2:                                                                                    \
            return resolve_tuples_##type(keys, tuples, count, coordinates, 2);                     \
        case 3:                                                                                    \
            return resolve_tuples_##type(keys, tuples, count, coordinates, 3);                     \
        default:                                                                                   \
            return resolve_tuples_##type(keys, tuples, count, coordinates, depth);                 \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    static bool uniform_##type(const void *memory, size_t count)                                   \
    {                                                                                              \
        const unsigned_type *indices = memory;                                                     \
        unsigned_type differences = 0;                                                             \
        for (size_t i = 0; i < count; i++)                                                         \
            differences |= indices[i] ^ indices[0];                                                \
        return differences == 0;                                                                   \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_INDEX(i32, u32, INT32_MAX)
DEFINE_INDEX(i64, u64, INT64_MAX)

static void bins_of(uint16_t *restrict bins, const uint32_t *restrict keys, sc_bin_map map,
                    size_t count)
{
    for (size_t i = 0; i < count; i++)
        bins[i] =
            (uint16_t)sc_select_bits(keys[i] == SC_SKIP, 1U << map.bits, sc_bin_of(map, keys[i]));
}

static void tile_keys(uint32_t *restrict keys, const uint32_t *restrict rows, int width_bits,
                      size_t count)
{
    for (int i = 0; i < (int)count; i++)
        keys[i] = rows[i] << width_bits | (uint32_t)i | -(uint32_t)(rows[i] == SC_SKIP);
}
