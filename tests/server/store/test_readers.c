#include "fixture.h"
#include "server/memory/spill.h"

#include <unistd.h>

#define TABLE "{'dtype': 'int8', 'shape': [16777216], 'fill': %d}"
#define SIZE (16 * MIB)

/* Whether the rest, from `offset` on, can be read and is all `value`. Closes the reader. */
static bool reads_as(st_reader *reader, uint64_t offset, uint64_t end, int value)
{
    enum { PIECE = 100003 };
    char *piece = malloc(2 * PIECE);
    REQUIRE(piece);
    const char *expected = memset(piece + PIECE, value, PIECE);
    bool same = true;
    for (; same && offset < end; offset += PIECE) {
        size_t size = end - offset < PIECE ? end - offset : PIECE;
        same = st_reader_read(reader, offset, piece, size) && memcmp(piece, expected, size) == 0;
    }
    free(piece);
    st_reader_close(reader);
    return same;
}

static void overwrite(st_state *state, int value)
{
    char *bytes = malloc(SIZE);
    REQUIRE(bytes);
    assert_int_equal(patch(state, "x", 0, memset(bytes, value, SIZE), SIZE).fault.cause, WIRE_OK);
    free(bytes);
}

static uint64_t used(st_state *state)
{
    return st_state_stats(state).memory.used;
}

static void a_writer_copies_only_what_it_changes(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    put(state, "x", TABLE, 1);
    st_reader *first = reader_of(get(state, "x"));
    st_reader *second = reader_of(get(state, "x"));
    uint64_t before = used(state);
    assert_done(call(state, "Scatter",
                     "{'self': {'tensor': 'x', 'offset': 77}, 'dim': 0, 'src': 2, 'inplace': true,"
                     "'index': {'dtype': 'int32', 'data': [0, 16307, 9000000, 16777138]}}"));
    patch(state, "x", 5 * MIB - 1, "\3\3", 2);
    assert_in_range(used(state) - before, 1, MIB / 4);
    assert_true(reads_as(first, 0, SIZE, 1));
    assert_true(reads_as(second, 0, SIZE, 1));
    assert_false(reads_as(reader_of(get(state, "x")), 0, SIZE, 1));
    state_finish(state);
}

static void each_reader_has_its_own_moment(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    put(state, "x", TABLE, 1);
    st_reader *ones = reader_of(get(state, "x"));
    overwrite(state, 2);
    st_reader *twos = reader_of(get(state, "x"));
    st_reader *result =
        reader_of(call(state, "Scatter",
                       "{'self': {'tensor': 'x', 'offset': 1000}, 'dim': 0, 'src': 2,"
                       "'index': {'dtype': 'int32', 'data': [0]}, 'inplace': true}"));
    overwrite(state, 3);
    st_reader *threes = reader_of(get(state, "x"));
    put(state, "x", TABLE, 4);
    assert_done(erase(state, "x"));
    assert_true(reads_as(twos, 0, SIZE, 2));
    assert_true(reads_as(ones, 0, SIZE, 1));
    assert_true(reads_as(result, 0, SIZE - 1000, 2));
    assert_true(reads_as(threes, 0, SIZE, 3));
    state_finish(state);
}

static void a_call_copies_the_last_block_that_a_reader_needs(void **unused)
{
    (void)unused;
    static const char last_cell[] = "'self': 'x', 'dim': 0, 'inplace': true,"
                                    "'index': {'dtype': 'int32', 'data': [16777215]}";
    st_state *state = state_with((st_limits){0});
    put(state, "x", TABLE, 1);
    st_reader *ones = reader_of(get(state, "x"));
    static char zeros[SIZE - 16384];
    patch(state, "x", 0, zeros, sizeof zeros);
    assert_done(call(state, "Scatter", "{%s, 'src': 2}", last_cell));
    assert_done(call(state, "Scatter", "{%s, 'src': 0}", last_cell));

    /* Every block has been copied for the first reader, but none for this one. */
    st_reader *late = reader_of(get(state, "x"));
    assert_done(call(state, "Scatter", "{%s, 'src': 3}", last_cell));
    assert_true(reads_as(ones, 0, SIZE, 1));
    assert_true(reads_as(late, SIZE - 1, SIZE, 0));
    state_finish(state);
}

static void what_is_given_up_costs_nothing(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    put(state, "x", TABLE, 1);
    st_reader *reader = reader_of(get(state, "x"));
    char byte;
    st_reader_narrow(reader, 0, 9 * MIB + 1);
    assert_true(st_reader_read(reader, 8 * MIB, &byte, 1));
    uint64_t before = used(state);
    overwrite(state, 2);
    assert_in_range(used(state) - before, MIB, MIB + MIB / 8);
    assert_false(st_reader_read(reader, 0, &byte, 1));
    assert_false(st_reader_read(reader, 9 * MIB + 1, &byte, 1));
    assert_true(reads_as(reader, 8 * MIB + 1, 9 * MIB + 1, 1));
    state_finish(state);
}

static st_state *state_with_spill(uint64_t memory, uint64_t spill)
{
    st_state *state = state_with((st_limits){.memory = memory});
    st_spill_configure(st_memory_spill(st_state_memory(state)), ".", spill);
    return state;
}

static void assert_within(st_state *state, uint64_t spilled, uint64_t cut)
{
    st_stats stats = st_state_stats(state);
    assert_true(stats.memory.used <= stats.memory.limit);
    assert_in_range(stats.memory.spilled, 1, spilled);
    assert_int_equal(stats.downloads_cut, cut);
}

static void copies_that_do_not_fit_go_to_the_disk(void **unused)
{
    (void)unused;
    st_state *state = state_with_spill(27 * MIB, 54 * MIB);
    put(state, "x", TABLE, 1);
    st_reader *readers[3][2];
    for (int i = 0; i < 3; i++) {
        readers[i][0] = reader_of(get(state, "x"));
        readers[i][1] = reader_of(get(state, "x"));
        overwrite(state, i + 2);
    }
    assert_within(state, 3 * SIZE, 0);
    for (int i = 0; i < 3; i++) {
        char byte;
        assert_true(st_reader_peek(readers[i][0], SIZE - 1, &byte, 1) && byte == i + 1);
        assert_true(reads_as(readers[i][0], 0, SIZE, i + 1));
        assert_true(reads_as(readers[i][1], 77, SIZE, i + 1));
    }
    AWAIT(st_state_stats(state).memory.spilled == 0);
    state_finish(state);
}

static void a_request_moves_only_what_is_in_its_way(void **unused)
{
    (void)unused;
    st_state *state = state_with_spill(40 * MIB, 80 * MIB);
    put(state, "x", TABLE, 1);
    st_reader *ones = reader_of(get(state, "x"));
    st_reader *ones_too = reader_of(get(state, "x"));
    overwrite(state, 2);
    st_reader *twos = reader_of(get(state, "x"));
    put(state, "x", TABLE, 3);
    assert_within(state, 10 * MIB, 0);

    /* The rest of the copies, and then a part of the replaced tensor. */
    put(state, "y", TABLE, 4);
    assert_within(state, SIZE + 10 * MIB, 0);
    assert_true(reads_as(ones, 0, SIZE, 1));
    assert_true(reads_as(twos, 0, SIZE, 2));
    assert_true(reads_as(ones_too, 0, SIZE, 1));
    state_finish(state);
}

static void small_tensors_share_the_slots_of_the_disk(void **unused)
{
    (void)unused;
    enum { COUNT = 1000, SMALL = 3001 };
    static st_reader *readers[COUNT];
    st_state *state = state_with_spill(5 * MIB, 4 * MIB);
    wire_fault fault;
    for (int i = 0; i < COUNT; i++) {
        put(state, "x", "{'dtype': 'int8', 'shape': [%d], 'fill': %d}", SMALL, i % 100);
        st_store_lock(st_state_store(state));
        st_tensor *tensor = st_store_find(st_state_store(state), "x");
        st_store_unlock(st_state_store(state));
        readers[i] = st_reader_share(st_store_readers(st_state_store(state)), tensor, &fault);
    }
    put(state, "x", "{'dtype': 'int8', 'shape': [4000000], 'fill': 0}");
    assert_within(state, 4 * MIB, 0);
    for (int i = 0; i < COUNT; i++)
        assert_true(reads_as(readers[i], 0, SMALL, i % 100));
    state_finish(state);
}

static void a_full_disk_cuts_the_reader_that_has_stalled(void **unused)
{
    (void)unused;
    st_state *state = state_with_spill(20 * MIB, 16 * MIB);
    put(state, "x", TABLE, 1);
    st_reader *active = reader_of(get(state, "x"));
    overwrite(state, 2);
    st_reader *stalled = reader_of(get(state, "x"));
    char byte;
    assert_true(st_reader_read(active, 0, &byte, 1));
    overwrite(state, 3);
    assert_false(reads_as(stalled, 0, SIZE, 2));
    assert_true(reads_as(active, 1, SIZE, 1));
    assert_int_equal(st_state_stats(state).downloads_cut, 1);
    state_finish(state);
}

static void a_damaged_spill_file_gives_no_wrong_bytes(void **unused)
{
    (void)unused;
    st_state *state = state_with_spill(20 * MIB, 40 * MIB);
    put(state, "x", TABLE, 1);
    st_reader *reader = reader_of(get(state, "x"));
    overwrite(state, 2);
    assert_int_equal(pwrite(st_memory_spill(st_state_memory(state))->file, "?", 1, MIB), 1);
    char *bytes = malloc(SIZE);
    assert_false(st_reader_read(reader, 0, bytes, SIZE));
    free(bytes);
    st_reader_close(reader);
    state_finish(state);
}

static void without_a_disk_the_download_is_cut_and_never_the_write(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){.memory = 39 * MIB});
    put(state, "x", TABLE, 1);
    st_reader *ones = reader_of(get(state, "x"));
    overwrite(state, 2);
    st_reader *twos = reader_of(get(state, "x"));
    assert_true(st_reader_peek(ones, 0, &(char){0}, 1));
    overwrite(state, 3);
    assert_false(reads_as(twos, 0, SIZE, 2));
    assert_int_equal(st_state_stats(state).downloads_cut, 1);

    /* A request that cannot fit anyway cuts nobody; one that can takes back the copied blocks. */
    assert_refused(
        put_if(state, "y", ALWAYS, 0, "{'dtype': 'int8', 'shape': [30000000], 'fill': 0}"),
        WIRE_NO_SPACE, "memory");
    assert_int_equal(st_state_stats(state).downloads_cut, 1);
    st_reader *threes = reader_of(get(state, "x"));
    put(state, "x", TABLE, 4);
    assert_false(reads_as(ones, 0, SIZE, 1));

    /* Likewise a replaced tensor that only a reader keeps. */
    put(state, "x", TABLE, 5);
    assert_false(reads_as(threes, 0, SIZE, 3));
    assert_true(reads_as(reader_of(get(state, "x")), 0, SIZE, 5));
    state_finish(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_writer_copies_only_what_it_changes),
        cmocka_unit_test(each_reader_has_its_own_moment),
        cmocka_unit_test(a_call_copies_the_last_block_that_a_reader_needs),
        cmocka_unit_test(what_is_given_up_costs_nothing),
        cmocka_unit_test(copies_that_do_not_fit_go_to_the_disk),
        cmocka_unit_test(a_request_moves_only_what_is_in_its_way),
        cmocka_unit_test(small_tensors_share_the_slots_of_the_disk),
        cmocka_unit_test(a_full_disk_cuts_the_reader_that_has_stalled),
        cmocka_unit_test(a_damaged_spill_file_gives_no_wrong_bytes),
        cmocka_unit_test(without_a_disk_the_download_is_cut_and_never_the_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
