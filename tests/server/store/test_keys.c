/* The table of idempotency keys. */
#include "server/common/clock.h"
#include "server/store/keys.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { HOUR_MS = 3600000 };

static const st_outcome answer = {
    {"a receipt of the usual length, for a table", 42}, {"200", 3}, {"{\"output\":{}}", 13}};

static st_key_id id_of(uint64_t number)
{
    return (st_key_id){{number, ~number}, 1};
}

static st_key *claimed;

static st_key_verdict claim(st_keys *table, uint64_t number, bool frees_memory)
{
    wire_fault fault;
    st_key *key = NULL;
    st_key_id id = id_of(number);
    st_key_verdict verdict = st_keys_claim(table, &id, frees_memory, &key, &fault);
    if (verdict == ST_KEY_CLAIMED)
        claimed = key;
    if (verdict == ST_KEY_KNOWN) {
        wire_span receipt = st_key_outcome(key).receipt;
        assert_int_equal(receipt.size, answer.receipt.size);
        assert_memory_equal(receipt.at, answer.receipt.at, receipt.size);
        st_key_release(table, key);
    }
    return verdict;
}

static void settle(st_keys *table, st_key *key)
{
    assert_true(st_key_remember(table, key, answer));
    st_key_finish(table, key);
}

static void count_wake(void *context)
{
    ++*(int *)context;
}

static void a_repeat_waits_for_the_first(void **state)
{
    (void)state;
    st_keys *table = st_keys_create(NULL, 1 << 20, HOUR_MS);
    int woken = 0;
    st_key_id id = id_of(1);
    st_key_waiter waiters[] = {{count_wake, &woken, NULL}, {count_wake, &woken, NULL}};
    assert_int_equal(claim(table, 1, false), ST_KEY_CLAIMED);
    assert_int_equal(claim(table, 1, false), ST_KEY_RUNNING);
    st_keys_await(table, &id, &waiters[0]);
    st_keys_await(table, &id, &waiters[1]);
    assert_int_equal(woken, 0);
    st_key_finish(table, claimed);
    assert_int_equal(woken, 2);

    assert_int_equal(claim(table, 1, false), ST_KEY_CLAIMED);
    st_keys_await(table, &id, &waiters[0]);
    settle(table, claimed);
    st_keys_await(table, &id, &waiters[1]);
    assert_int_equal(woken, 4);
    assert_int_equal(claim(table, 1, false), ST_KEY_KNOWN);
    st_keys_destroy(table);
}

static void a_commit_is_remembered_even_without_a_reply(void **state)
{
    (void)state;
    st_keys *table = st_keys_create(NULL, 1 << 20, HOUR_MS);
    assert_int_equal(claim(table, 1, false), ST_KEY_CLAIMED);
    st_key_commit(table, claimed, answer.receipt, 0);
    assert_int_equal(claim(table, 1, false), ST_KEY_RUNNING);
    st_key_finish(table, claimed);
    assert_int_equal(claim(table, 1, false), ST_KEY_KNOWN);
    st_keys_destroy(table);
}

static void answers_expire_but_running_requests_do_not(void **state)
{
    (void)state;
    st_keys *table = st_keys_create(NULL, 1 << 20, 20);
    assert_int_equal(claim(table, 1, false), ST_KEY_CLAIMED);
    st_key *running = claimed;
    assert_int_equal(claim(table, 2, false), ST_KEY_CLAIMED);
    uint64_t before = st_now();
    settle(table, claimed);
    for (st_key_id id = id_of(2); st_keys_has(table, &id); st_nap())
        st_keys_expire(table);
    assert_true(st_now() - before > ST_SECOND / 50);
    assert_int_equal(claim(table, 1, false), ST_KEY_RUNNING);
    st_key_finish(table, running);
    st_keys_destroy(table);
}

static void a_large_table_draws_on_the_budget_but_leaves_room_for_reads(void **state)
{
    (void)state;
    enum { BUDGET = 1 << 20 };
    st_memory *memory = st_memory_create(BUDGET);
    st_keys *table = st_keys_create(memory, 1 << 30, HOUR_MS);
    uint64_t count = 0;
    for (; count < 1000000 && claim(table, count, false) == ST_KEY_CLAIMED; count++)
        settle(table, claimed);
    assert_in_range(count, (16 << 20) / 200, (17 << 20) / 150);
    assert_in_range(st_memory_usage_of(memory).used, BUDGET / 2 - 4096, BUDGET / 5 * 3);
    assert_int_equal(claim(table, 0, false), ST_KEY_KNOWN);
    assert_int_equal(claim(table, count - 1, false), ST_KEY_KNOWN);

    /* What would make room is still let in. */
    assert_int_equal(claim(table, count, true), ST_KEY_CLAIMED);
    settle(table, claimed);
    assert_int_equal(claim(table, count, true), ST_KEY_KNOWN);
    st_keys_destroy(table);
    assert_int_equal(st_memory_usage_of(memory).used, 0);
    st_memory_destroy(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeat_waits_for_the_first),
        cmocka_unit_test(a_commit_is_remembered_even_without_a_reply),
        cmocka_unit_test(answers_expire_but_running_requests_do_not),
        cmocka_unit_test(a_large_table_draws_on_the_budget_but_leaves_room_for_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
