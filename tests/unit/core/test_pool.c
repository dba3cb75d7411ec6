/* A pool that breaks one of these promises hangs, which ctest's time limit reports. */
#include "support.h"

#include "runtime/pool.h"

#include <sched.h>
#include <stdatomic.h>

enum { WORKERS = 5, TASKS = 200, JOBS = 40 };

static void wait_until(const atomic_int *counter, int value)
{
    while (*counter < value)
        sched_yield();
}

static void meet_the_others(void *argument, size_t task, unsigned slot)
{
    (void)task, (void)slot;
    atomic_int *arrived = argument;
    ++*arrived;
    wait_until(arrived, WORKERS);
}

static void a_loop_gets_all_the_cores_it_asks_for(void **state)
{
    (void)state;
    sc_pool *pool = sc_pool_create(WORKERS, false, NULL);
    atomic_int arrived = 0;
    sc_pool_for(pool, WORKERS, WORKERS, meet_the_others, &arrived);
    assert_int_equal(arrived, WORKERS);
    assert_true(sc_pool_busy_seconds(pool) > 0);
    sc_pool_destroy(pool);
}

typedef struct looping_job {
    sc_job job;
    sc_pool *pool;
    int runs[TASKS];
    atomic_int in_slot[3];
    atomic_bool clashed;
} looping_job;

static void note_task(void *argument, size_t task, unsigned slot)
{
    looping_job *looping = argument;
    if (slot >= SC_COUNT_OF(looping->in_slot) || looping->in_slot[slot]++ != 0) {
        looping->clashed = true;
        return;
    }
    looping->runs[task]++;
    if (task % 16 == 0)
        sched_yield();
    looping->in_slot[slot]--;
}

static void run_loop(sc_job *job)
{
    looping_job *looping = (looping_job *)job;
    sc_pool_for(looping->pool, SC_COUNT_OF(looping->in_slot), TASKS, note_task, looping);
}

static void many_loops_run_at_once_and_all_finish_before_the_pool(void **state)
{
    (void)state;
    static looping_job jobs[JOBS];
    sc_pool *pool = sc_pool_create(WORKERS, true, NULL);
    for (int i = 0; i < JOBS; i++) {
        jobs[i].job.run = run_loop;
        jobs[i].pool = pool;
        if (i % 4 == 0)
            run_loop(&jobs[i].job);
        else
            sc_pool_submit(pool, &jobs[i].job);
    }
    sc_pool_destroy(pool);
    for (int i = 0; i < JOBS; i++) {
        assert_false(jobs[i].clashed);
        for (int task = 0; task < TASKS; task++)
            assert_int_equal(jobs[i].runs[task], 1);
    }
}

typedef struct interruption {
    sc_job job;
    sc_pool *pool;
    atomic_int helper_tasks, job_ran;
    int helper_tasks_before_job;
} interruption;

static void note_job(sc_job *job)
{
    interruption *test = (interruption *)job;
    test->helper_tasks_before_job = test->helper_tasks;
    test->job_ran = 1;
}

static void submit_from_the_helper(void *argument, size_t task, unsigned slot)
{
    (void)task;
    interruption *test = argument;
    if (slot == 0)
        wait_until(&test->job_ran, 1);
    else if (test->helper_tasks++ == 0)
        sc_pool_submit(test->pool, &test->job);
}

static void a_helper_leaves_a_long_loop_for_a_job(void **state)
{
    (void)state;
    interruption test = {.job.run = note_job, .pool = sc_pool_create(1, false, NULL)};
    sc_pool_for(test.pool, 2, TASKS, submit_from_the_helper, &test);
    assert_int_equal(test.helper_tasks_before_job, 1);
    assert_int_equal(sc_pool_queued(test.pool), 0);
    sc_pool_destroy(test.pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_gets_all_the_cores_it_asks_for),
        cmocka_unit_test(many_loops_run_at_once_and_all_finish_before_the_pool),
        cmocka_unit_test(a_helper_leaves_a_long_loop_for_a_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
