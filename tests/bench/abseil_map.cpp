#include "abseil_map.h"

#include <absl/container/flat_hash_map.h>

enum { AHEAD = 16 }; /* it gets to prefetch, as ours does */

static absl::flat_hash_map<uint64_t, int32_t> &the_map()
{
    static absl::flat_hash_map<uint64_t, int32_t> map;
    return map;
}

void abseil_add(const uint64_t *ids, size_t count, int32_t *rows)
{
    auto &map = the_map();
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            map.prefetch(ids[i + AHEAD]);
        rows[i] = map.try_emplace(ids[i], static_cast<int32_t>(map.size())).first->second;
    }
}

void abseil_find(const uint64_t *ids, size_t count, int32_t *rows)
{
    const auto &map = the_map();
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            map.prefetch(ids[i + AHEAD]);
        auto found = map.find(ids[i]);
        rows[i] = found == map.end() ? -1 : found->second;
    }
}
