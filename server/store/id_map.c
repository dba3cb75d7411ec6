#include "server/store/id_map.h"

#include "base/checked.h"
#include "base/split_mix.h"

#include <assert.h>

enum {
    SLOTS = 5,
    FULL_QUARTERS = 3, /* of a shard's slots, before it grows */
    MOST_BYTES_PER_ID = 26,
    SHARD_BITS = 6,
    AHEAD = 32, /* ids whose buckets are on their way from memory; a power of two */
};

/* An id lies in the first bucket from its home on that had a free slot. */
typedef struct bucket {
    uint64_t ids[SLOTS];
    uint32_t rows[SLOTS]; /* each plus one, so that zeros are free slots */
    uint32_t passed;      /* how many ids went on from here, so that a search knows when to stop */
} bucket;

_Static_assert(sizeof(bucket) == 64 && ST_ID_SHARDS == 1 << SHARD_BITS, "as the header says");

static uint64_t hash_of(const st_id_map *map, uint64_t id)
{
    return sc_split_mix(id ^ map->seed, 0);
}

static unsigned shard_of(uint64_t hash)
{
    return (unsigned)(hash >> (64 - SHARD_BITS));
}

/* It rises with the hash, so a rebuild reads and writes in order. */
static bucket *home_of(const st_id_shard *shard, uint64_t hash)
{
    static bucket none;
    bucket *buckets = shard->buckets.data ? shard->buckets.data : &none;
    return buckets + ((hash & UINT32_MAX) * shard->bucket_count >> 32);
}

static bucket *after(const st_id_shard *shard, bucket *at)
{
    bucket *first = shard->buckets.data;
    return at + 1 == first + shard->bucket_count ? first : at + 1;
}

/* One id */

/* The row plus one, or 0. Without a branch, which no processor could predict. */
static inline uint32_t row_in(const bucket *at, uint64_t id)
{
    uint32_t row = 0;
#pragma GCC unroll 5
    for (int slot = 0; slot < SLOTS; slot++)
        row |= at->rows[slot] & -(uint32_t)(at->ids[slot] == id);
    return row;
}

static inline int32_t find_from(const st_id_shard *shard, bucket *home, uint64_t id)
{
    uint32_t row = row_in(home, id);
    for (bucket *at = home; !row && at->passed > 0 && (at = after(shard, at)) != home;)
        row = row_in(at, id);
    return (int32_t)(row - 1);
}

/* The first slot of those whose bits are set, or SLOTS. */
static int first_of(unsigned slots)
{
    return __builtin_ctz(slots | 1U << SLOTS);
}

static void insert(st_id_shard *shard, uint64_t hash, uint64_t id, uint32_t row_plus_one)
{
    for (bucket *at = home_of(shard, hash);; at->passed++, at = after(shard, at)) {
        unsigned free_slots = 0;
#pragma GCC unroll 5
        for (int slot = 0; slot < SLOTS; slot++)
            free_slots |= (unsigned)(at->rows[slot] == 0) << slot;
        if (free_slots) {
            at->ids[first_of(free_slots)] = id;
            at->rows[first_of(free_slots)] = row_plus_one;
            return;
        }
    }
}

static void set(st_id_shard *shard, uint64_t hash, uint64_t id, int32_t row)
{
    assert(shard->count > 0);
    shard->count -= row == ST_NO_ROW;
    for (bucket *at = home_of(shard, hash);; at = after(shard, at)) {
        unsigned matches = 0;
#pragma GCC unroll 5
        for (int slot = 0; slot < SLOTS; slot++)
            matches |= (unsigned)((at->ids[slot] == id) & (at->rows[slot] != 0)) << slot;
        if (matches) {
            at->rows[first_of(matches)] = (uint32_t)row + 1;
            return;
        }
        assert(at->passed > 0);
        at->passed -= row == ST_NO_ROW;
    }
}

/* Sizes */

static uint64_t most_ids_in(uint64_t buckets)
{
    return buckets * SLOTS * FULL_QUARTERS / 4;
}

/* Each shard has its own series of sizes, which starts between one bucket and one and a half. */
static uint32_t buckets_for(unsigned shard, uint64_t count)
{
    enum { UNIT = 2 * ST_ID_SHARDS };
    uint64_t size = UNIT + shard;
    while (most_ids_in(size / UNIT) < count)
        size += size / 2;
    return count > 0 ? (uint32_t)(size / UNIT) : 0;
}

static bool rebuild(st_id_map *map, unsigned number, uint32_t bucket_count, st_need need)
{
    st_id_shard *old = &map->shards[number];
    st_id_shard shard = {.bucket_count = bucket_count, .count = old->count};
    if (!st_buffer_acquire(map->memory, &shard.buckets, shard.bucket_count * sizeof(bucket), need,
                           true))
        return false;
    const bucket *buckets = old->buckets.data;
    for (uint32_t i = 0; i < old->bucket_count; i++)
        for (int slot = 0; slot < SLOTS; slot++)
            if (buckets[i].rows[slot])
                insert(&shard, hash_of(map, buckets[i].ids[slot]), buckets[i].ids[slot],
                       buckets[i].rows[slot]);
    st_buffer_release(map->memory, &old->buckets);
    *old = shard;
    return true;
}

static bool grow(st_id_map *map, unsigned number, uint32_t bucket_count, wire_fault *fault)
{
    return rebuild(map, number, bucket_count, ST_NEED_REQUEST) ||
           st_memory_fail(map->memory, bucket_count * sizeof(bucket), fault);
}

static bool make_room(st_id_map *map, unsigned number, uint64_t count, wire_fault *fault)
{
    return count <= most_ids_in(map->shards[number].bucket_count) ||
           grow(map, number, buckets_for(number, count), fault);
}

static void count_by_shard(const st_id_map *map, const uint64_t *ids, size_t count, int64_t *counts)
{
    for (size_t i = 0; i < count; i++)
        counts[shard_of(hash_of(map, ids[i]))]++;
}

bool st_id_map_expect(st_id_map *map, const uint64_t *ids, size_t count, wire_fault *fault)
{
    int64_t counts[ST_ID_SHARDS] = {0};
    count_by_shard(map, ids, count, counts);
    for (unsigned number = 0; number < ST_ID_SHARDS; number++)
        if (!make_room(map, number, map->shards[number].count + counts[number], fault))
            return false;
    return true;
}

bool st_id_map_reserve(st_id_map *map, const uint64_t *ids, size_t count, wire_fault *fault)
{
    int64_t counts[ST_ID_SHARDS] = {0};
    count_by_shard(map, ids, count, counts);
    bool is_tight = st_memory_is_short(map->memory, count * MOST_BYTES_PER_ID);
    for (unsigned number = 0; number < ST_ID_SHARDS; number++) {
        uint32_t least = (uint32_t)sc_ceil_div(counts[number] * 4, SLOTS * FULL_QUARTERS);
        if (!grow(map, number, is_tight ? least : buckets_for(number, counts[number]), fault))
            return false;
    }
    return true;
}

void st_id_map_trim(st_id_map *map, unsigned percent)
{
    for (unsigned number = 0; number < ST_ID_SHARDS; number++) {
        const st_id_shard *shard = &map->shards[number];
        if (shard->bucket_count > buckets_for(number, (uint64_t)shard->count * percent / 100))
            rebuild(map, number, buckets_for(number, shard->count), ST_NEED_OPTIONAL);
    }
}

void st_id_map_release(st_id_map *map)
{
    for (unsigned number = 0; number < ST_ID_SHARDS; number++)
        st_buffer_release(map->memory, &map->shards[number].buckets);
}

/* Many ids. Each loop hashes one and asks for its bucket, then works on one that is AHEAD older. */

/* Few ids are in the next bucket, but waiting for that would take most of the time. */
static inline void announce_change(const st_id_map *map, uint64_t hash)
{
    const bucket *home = home_of(&map->shards[shard_of(hash)], hash);
    __builtin_prefetch(home, 1);
    __builtin_prefetch(home + 1, 1);
}

/* Looks in their homes, and lists the places of the ids that may have gone on from there. */
static size_t find_at_home(const st_id_map *map, const uint64_t *ids, size_t count, int32_t *rows,
                           uint16_t *unsure)
{
    const bucket *homes[AHEAD];
    size_t listed = 0;
    for (size_t i = 0; i < count + AHEAD; i++) {
        if (i >= AHEAD) {
            const bucket *home = homes[i % AHEAD];
            uint32_t row = row_in(home, ids[i - AHEAD]);
            bool is_unsure = (row == 0) & (home->passed > 0);
            __builtin_prefetch(home + is_unsure);
            rows[i - AHEAD] = (int32_t)(row - 1);
            unsure[listed] = (uint16_t)(i - AHEAD);
            listed += is_unsure;
        }
        if (i < count) {
            uint64_t hash = hash_of(map, ids[i]);
            __builtin_prefetch(homes[i % AHEAD] = home_of(&map->shards[shard_of(hash)], hash));
        }
    }
    return listed;
}

size_t st_id_map_find(const st_id_map *map, const uint64_t *ids, size_t count, int32_t *rows)
{
    enum { PIECE = 512 };
    for (size_t first = 0; first < count; first += PIECE) {
        uint16_t unsure[PIECE];
        size_t size = count - first < PIECE ? count - first : PIECE;
        size_t listed = find_at_home(map, ids + first, size, rows + first, unsure);
        for (size_t i = 0; i < listed; i++) {
            uint64_t id = ids[first + unsure[i]], hash = hash_of(map, id);
            const st_id_shard *shard = &map->shards[shard_of(hash)];
            rows[first + unsure[i]] = find_from(shard, home_of(shard, hash), id);
        }
    }
    size_t missing = 0;
    for (size_t i = 0; i < count; i++)
        missing += rows[i] == ST_NO_ROW;
    return missing;
}

static bool add(st_id_map *map, uint64_t hash, uint64_t id, int32_t *row, int32_t *next,
                wire_fault *fault)
{
    st_id_shard *shard = &map->shards[shard_of(hash)];
    *row = find_from(shard, home_of(shard, hash), id);
    if (*row != ST_NO_ROW)
        return true;
    if (*next == INT32_MAX)
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL,
                         "a keyed table holds at most %d rows on one daemon", INT32_MAX);
    if (!make_room(map, shard_of(hash), shard->count + 1, fault))
        return false;
    *row = (*next)++;
    shard->count++;
    insert(shard, hash, id, (uint32_t)*next);
    return true;
}

bool st_id_map_add(st_id_map *map, const uint64_t *ids, size_t count, int32_t *rows, int32_t *next,
                   wire_fault *fault)
{
    uint64_t hashes[AHEAD];
    for (size_t i = 0; i < count + AHEAD; i++) {
        if (i >= AHEAD &&
            !add(map, hashes[i % AHEAD], ids[i - AHEAD], &rows[i - AHEAD], next, fault))
            return false;
        if (i < count)
            announce_change(map, hashes[i % AHEAD] = hash_of(map, ids[i]));
    }
    return true;
}

void st_id_map_set(st_id_map *map, st_id_share share, const uint64_t *ids, size_t count,
                   const int32_t *rows)
{
    enum { BLOCK = 4 * AHEAD };
    for (size_t first = 0; first < count; first += BLOCK) {
        uint64_t hashes[BLOCK];
        size_t places[BLOCK], own = 0;
        for (size_t i = first; i < count && i < first + BLOCK; i++) {
            hashes[own] = hash_of(map, ids[i]);
            places[own] = i;
            own += shard_of(hashes[own]) * share.parts / ST_ID_SHARDS == share.part;
        }
        for (size_t i = 0; i < own; i++)
            announce_change(map, hashes[i]);
        for (size_t i = 0; i < own; i++)
            set(&map->shards[shard_of(hashes[i])], hashes[i], ids[places[i]],
                rows ? rows[places[i]] : ST_NO_ROW);
    }
}

static void change_rows(st_id_map *map, const uint64_t *all, const int32_t *rows, size_t count,
                        bool adds)
{
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count)
            announce_change(map, hash_of(map, all[rows[i + AHEAD]]));
        uint64_t id = all[rows[i]], hash = hash_of(map, id);
        st_id_shard *shard = &map->shards[shard_of(hash)];
        int32_t found = find_from(shard, home_of(shard, hash), id);
        if (!adds && found == rows[i]) {
            set(shard, hash, id, ST_NO_ROW);
        } else if (adds && found == ST_NO_ROW && shard->count < most_ids_in(shard->bucket_count)) {
            shard->count++;
            insert(shard, hash, id, (uint32_t)rows[i] + 1);
        }
    }
}

void st_id_map_drop_rows(st_id_map *map, const uint64_t *all, const int32_t *rows, size_t count)
{
    change_rows(map, all, rows, count, false);
}

void st_id_map_add_rows(st_id_map *map, const uint64_t *all, const int32_t *rows, size_t count)
{
    change_rows(map, all, rows, count, true);
}
