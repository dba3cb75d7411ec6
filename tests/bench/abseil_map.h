/* absl::flat_hash_map, with the calls of server/store/id_map.h. */
#ifndef TESTS_BENCH_ABSEIL_MAP_H
#define TESTS_BENCH_ABSEIL_MAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void abseil_add(const uint64_t *ids, size_t count, int32_t *rows);
void abseil_find(const uint64_t *ids, size_t count, int32_t *rows);

#ifdef __cplusplus
}
#endif

#endif
