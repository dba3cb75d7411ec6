/* The table of idempotency keys. */
#include "server/http/clock.h"
#include "server/http/replay_cache.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { HOUR_MS = 3600000 };

static const http_reply answer = {
    .status = 200,
    .body = {"{\"output\":{\"name\":\"table\",\"dtype\":\"float32\",\"shape\":[1000000,64],"
             "\"bytes\":256000000}}",
             84}};

static replay_id id_of(uint64_t number)
{
    return (replay_id){number, ~number};
}

static replay_verdict claim(replay_cache *table, uint64_t number, bool frees_memory)
{
    http_reply reply = {0};
    wire_text text = {0};
    wire_fault fault;
    replay_claim wanted = {id_of(number), 1, frees_memory, &reply, &text};
    replay_verdict verdict = replay_cache_claim(table, &wanted, &fault);
    if (verdict == REPLAY_ANSWERED) {
        assert_int_equal(reply.body.size, answer.body.size);
        assert_memory_equal(reply.body.at, answer.body.at, answer.body.size);
    }
    wire_text_release(&text);
    return verdict;
}

static void count_wake(void *context)
{
    ++*(int *)context;
}

static void a_repeat_waits_for_the_first(void **state)
{
    (void)state;
    replay_cache *table = replay_cache_create(NULL, 1 << 20, HOUR_MS);
    int woken = 0;
    replay_waiter waiters[] = {{count_wake, &woken, NULL}, {count_wake, &woken, NULL}};
    assert_int_equal(claim(table, 1, false), REPLAY_CLAIMED);
    assert_int_equal(claim(table, 1, false), REPLAY_RUNNING);
    replay_cache_await(table, id_of(1), &waiters[0]);
    replay_cache_await(table, id_of(1), &waiters[1]);
    assert_int_equal(woken, 0);
    replay_cache_settle(table, id_of(1), NULL, false);
    assert_int_equal(woken, 2);

    assert_int_equal(claim(table, 1, false), REPLAY_CLAIMED);
    replay_cache_await(table, id_of(1), &waiters[0]);
    replay_cache_settle(table, id_of(1), &answer, false);
    replay_cache_await(table, id_of(1), &waiters[1]);
    assert_int_equal(woken, 4);
    assert_int_equal(claim(table, 1, false), REPLAY_ANSWERED);
    replay_cache_destroy(table);
}

static void answers_expire_but_running_requests_do_not(void **state)
{
    (void)state;
    replay_cache *table = replay_cache_create(NULL, 1 << 20, 20);
    assert_int_equal(claim(table, 1, false), REPLAY_CLAIMED);
    assert_int_equal(claim(table, 2, false), REPLAY_CLAIMED);
    uint64_t before_ms = clock_ms();
    replay_cache_settle(table, id_of(2), &answer, false);
    for (; replay_cache_has(table, id_of(2)); st_nap())
        replay_cache_expire(table);
    assert_true(clock_ms() - before_ms > 20);
    assert_int_equal(claim(table, 1, false), REPLAY_RUNNING);
    replay_cache_settle(table, id_of(1), NULL, false);
    replay_cache_destroy(table);
}

static void a_large_table_draws_on_the_budget(void **state)
{
    (void)state;
    enum { BUDGET = 1 << 20 };
    st_memory *memory = st_memory_create(BUDGET);
    replay_cache *table = replay_cache_create(memory, 1 << 30, HOUR_MS);
    uint64_t count = 0;
    for (; count < 1000000 && claim(table, count, false) == REPLAY_CLAIMED; count++)
        replay_cache_settle(table, id_of(count), &answer, false);
    assert_in_range(count, (17 << 20) / 200, (17 << 20) / 150);
    assert_in_range(st_memory_usage_of(memory).used, BUDGET - 4096, BUDGET + 4096);
    assert_int_equal(claim(table, 0, false), REPLAY_ANSWERED);
    assert_int_equal(claim(table, count - 1, false), REPLAY_ANSWERED);

    /* What would make room is still let in. */
    assert_int_equal(claim(table, count, true), REPLAY_CLAIMED);
    replay_cache_settle(table, id_of(count), &answer, false);
    assert_int_equal(claim(table, count, true), REPLAY_ANSWERED);
    replay_cache_destroy(table);
    assert_int_equal(st_memory_usage_of(memory).used, 0);
    st_memory_destroy(memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeat_waits_for_the_first),
        cmocka_unit_test(answers_expire_but_running_requests_do_not),
        cmocka_unit_test(a_large_table_draws_on_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
