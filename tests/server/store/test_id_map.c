#include "base/split_mix.h"
#include "server/store/id_map.h"
#include "support/testing.h"

enum { IDS = 60000, ROUNDS = 12 };

static uint64_t ids[IDS];
static int32_t expected[IDS], found[IDS];

/* Families that defeat a hash which looks at only some of the bits. */
static uint64_t id_number(int family, uint64_t i)
{
    return family == 0   ? i - IDS / 2
           : family == 1 ? i << 48
           : family == 2 ? i * 0x100000001
                         : sc_split_mix(5, i);
}

static void check_all(const st_id_map *map)
{
    size_t missing = 0;
    for (size_t i = 0; i < IDS; i++)
        missing += expected[i] == ST_NO_ROW;
    assert_int_equal(st_id_map_find(map, ids, IDS, found), missing);
    assert_memory_equal(found, expected, sizeof found);
}

/* Adds a third of the ids, and then removes or moves some of all that are present. */
static void churn(st_id_map *map, uint64_t round, int32_t *next)
{
    size_t first = round * 7001 % (IDS - IDS / 3);
    int32_t counted = *next;
    assert_true(st_id_map_add(map, ids + first, IDS / 3, found, next, &(wire_fault){0}));
    for (size_t i = first; i < first + IDS / 3; i++)
        expected[i] = expected[i] == ST_NO_ROW ? counted++ : expected[i];
    assert_int_equal(*next, counted);
    assert_memory_equal(found, expected + first, IDS / 3 * sizeof *found);
    for (size_t i = 0; i < IDS; i++) {
        uint64_t draw = sc_split_mix(round, i) % 4;
        if (expected[i] == ST_NO_ROW || draw > 1)
            continue;
        expected[i] = draw ? (int32_t)i : ST_NO_ROW;
        for (unsigned part = 0; part < 3; part++)
            st_id_map_set(map, (st_id_share){part, 3}, &ids[i], 1, draw ? &expected[i] : NULL);
    }
    st_id_map_trim(map, 100);
}

static void it_agrees_with_a_list_under_churn(void **unused)
{
    (void)unused;
    st_memory *memory = st_memory_create(UINT64_MAX);
    for (int family = 0; family < 4; family++) {
        st_id_map map = {memory, .seed = (uint64_t)family};
        int32_t next = 0;
        for (size_t i = 0; i < IDS; i++) {
            ids[i] = id_number(family, i);
            expected[i] = ST_NO_ROW;
        }
        for (uint64_t round = 0; round < ROUNDS; round++) {
            check_all(&map);
            churn(&map, round, &next);
        }
        st_id_map_release(&map);
    }
    assert_int_equal(st_memory_usage_of(memory).used, 0);
    st_memory_destroy(memory);
}

static void any_family_spreads_over_the_shards_in_26_bytes_an_id(void **unused)
{
    (void)unused;
    st_memory *memory = st_memory_create(UINT64_MAX);
    for (int family = 0; family < 4; family++) {
        st_id_map map = {memory, .seed = 0};
        for (int32_t next = 0, row; next < IDS;) {
            uint64_t id = id_number(family, (uint64_t)next);
            assert_true(st_id_map_add(&map, &id, 1, &row, &next, &(wire_fault){0}));
            assert_true(next < 5000 || st_memory_usage_of(memory).used <= 26 * (uint64_t)next);
        }
        for (int shard = 0; shard < ST_ID_SHARDS; shard++)
            assert_in_range(map.shards[shard].count, IDS / ST_ID_SHARDS * 4 / 5,
                            IDS / ST_ID_SHARDS * 6 / 5);
        st_id_map_release(&map);
    }
    st_memory_destroy(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_a_list_under_churn),
        cmocka_unit_test(any_family_spreads_over_the_shards_in_26_bytes_an_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
