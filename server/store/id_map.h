/*
 * The map from a keyed table's ids to its rows: a hash table whose buckets are cache lines.
 *
 * The hash has a secret seed, so no choice of ids makes it slow. The map is cut into shards, each
 * of which grows by half on its own, and at another size than the rest. So growing copies a small
 * share of it at a time, and it takes 17 to 26 bytes for each id.
 *
 * Any number of threads may find ids at once. Threads that change it need different shards.
 */
#ifndef SERVER_STORE_ID_MAP_H
#define SERVER_STORE_ID_MAP_H

#include "server/memory/memory.h"

enum {
    ST_ID_SHARDS = 64,
    ST_NO_ROW = -1,
    ST_LOOSE_PERCENT = 125, /* for st_id_map_trim, so that an eviction shrinks no shard */
};

typedef struct st_id_shard {
    st_buffer buckets;
    uint32_t bucket_count, count;
} st_id_shard;

/* Set the first two, and zero the rest. */
typedef struct st_id_map {
    st_memory *memory;
    uint64_t seed;
    st_id_shard shards[ST_ID_SHARDS];
} st_id_map;

void st_id_map_release(st_id_map *map);

/* Gives each id's row, or ST_NO_ROW. Returns how many have none. */
size_t st_id_map_find(const st_id_map *map, const uint64_t *ids, size_t count, int32_t *rows);

/*
 * Makes room for these ids in an empty map. If memory is short it leaves none to spare, so that it
 * fits where a map of them with another seed did.
 */
bool st_id_map_reserve(st_id_map *map, const uint64_t *ids, size_t count, wire_fault *fault);

/*
 * Gives each id's row. One that has none gets the row `*next`, which then goes up by one. After a
 * failure, `*next` still counts all that were added.
 */
bool st_id_map_add(st_id_map *map, const uint64_t *ids, size_t count, int32_t *rows, int32_t *next,
                   wire_fault *fault);

/* A share of the shards, for one of `parts` threads. */
typedef struct st_id_share {
    unsigned part, parts;
} st_id_share;

#define ST_ALL_IDS ((st_id_share){0, 1})

/* Gives ids that are present other rows, or with NULL `rows` removes them. It allocates nothing. */
void st_id_map_set(st_id_map *map, st_id_share share, const uint64_t *ids, size_t count,
                   const int32_t *rows);

/*
 * For a table whose ids change under the map. The first makes room for these ids beside the present
 * ones. The others remove and add the ids that `rows` have in the part `all`, and cannot fail.
 */
bool st_id_map_expect(st_id_map *map, const uint64_t *ids, size_t count, wire_fault *fault);
void st_id_map_drop_rows(st_id_map *map, const uint64_t *all, const int32_t *rows, size_t count);
void st_id_map_add_rows(st_id_map *map, const uint64_t *all, const int32_t *rows, size_t count);

/* Shrinks the shards that have room for more than `percent` of their ids, where it can. */
void st_id_map_trim(st_id_map *map, unsigned percent);

#endif
