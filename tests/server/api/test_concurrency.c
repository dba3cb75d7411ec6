/* Concurrent calls behave as if run one after another, and give one answer at any worker count. */
#include "support/fixture.h"

#include <stdatomic.h>

enum { THREADS = 6, ROUNDS = 30 };

typedef struct shared {
    const char *url;
    int64_t cells;
    atomic_int faults;
    atomic_int writing;
} shared;

static void count(shared *s, scd_client *client, bool right)
{
    if (!right && s->faults++ == 0)
        fprintf(stderr, "first fault: %s\n", scd_last_reply(client)->message);
}

static bool is_uniform(const scd_buffer *buffer)
{
    const int32_t *cells = buffer->data;
    return memcmp(cells, cells + 1, buffer->bytes - sizeof *cells) == 0;
}

static void create_counters(scd_client *client, const char *name, int64_t cells)
{
    assert_ok(client, scd_put(client, name, scd_filled(SC_INT32, 1, &cells, NULL), NULL));
    assert_ok(client,
              scd_put(client, "one", scd_json("{\"dtype\": \"int32\", \"data\": [1]}"), NULL));
}

/* Adds to, or replaces, the whole of `name`. */
static scd_status apply(scd_client *client, const char *name, scd_operand updates, sc_reduce reduce)
{
    return scd_scatter_nd(client, scd_stored(name), scd_filled(SC_INT32, SHAPE(0), NULL), updates,
                          reduce, scd_inplace(), NULL);
}

static scd_status increment(scd_client *client, const char *name, int64_t cells)
{
    return apply(client, name, scd_view("one", SC_INT32, 1, &cells, (int64_t[]){0}, 0),
                 SC_REDUCE_ADD);
}

static void add_or_watch(void *context, int thread)
{
    shared *s = context;
    scd_client *client = client_open(s->url, NULL);
    if (thread < THREADS - 2) {
        for (int round = 0; round < ROUNDS; round++)
            count(s, client, increment(client, "sum", s->cells) == SCD_OK);
        s->writing--;
    }
    scd_buffer seen = {0};
    for (int32_t before = 0; thread >= THREADS - 2 && s->writing > 0 && s->faults == 0;) {
        scd_status status =
            thread % 2 ? scd_get(client, "sum", &seen, NULL)
                       : scd_gather_nd(client, scd_stored("sum"),
                                       scd_filled(SC_INT32, SHAPE(0), NULL), scd_into(&seen), NULL);
        count(s, client, status == SCD_OK && is_uniform(&seen) && *(int32_t *)seen.data >= before);
        before = status == SCD_OK ? *(int32_t *)seen.data : 0;
    }
    free(seen.data);
    scd_client_destroy(client);
}

static void no_update_is_lost_and_no_download_torn(void **state)
{
    scd_client *client = client_of(state);
    static const int64_t sizes[] = {16, 500000}; /* run inline, and on the pool */
    for (size_t i = 0; i < SC_COUNT_OF(sizes); i++) {
        shared s = {.url = url_of(state), .cells = sizes[i], .writing = THREADS - 2};
        create_counters(client, "sum", s.cells);
        run_threads(THREADS, add_or_watch, &s);
        assert_int_equal(s.faults, 0);

        scd_buffer sum = {0};
        assert_ok(client, scd_get(client, "sum", &sum, NULL));
        assert_true(is_uniform(&sum));
        assert_int_equal(*(int32_t *)sum.data, (THREADS - 2) * ROUNDS);
        free(sum.data);
    }
}

static void add_crosswise(void *context, int thread)
{
    shared *s = context;
    scd_client *client = client_open(s->url, NULL);
    const char *to = thread % 2 ? "left" : "right";
    const char *from = thread % 2 ? "right" : "left";
    for (int round = 0; round < ROUNDS; round++)
        count(s, client, apply(client, to, scd_stored(from), SC_REDUCE_ADD) == SCD_OK);
    scd_client_destroy(client);
}

static void calls_that_read_each_others_destination_do_not_deadlock(void **state)
{
    scd_client *client = client_of(state);
    shared s = {.url = url_of(state), .cells = 200000};
    create_counters(client, "left", s.cells);
    create_counters(client, "right", s.cells);
    assert_ok(client, increment(client, "left", s.cells));
    run_threads(THREADS, add_crosswise, &s);
    assert_int_equal(s.faults, 0);

    scd_buffer left = {0};
    assert_ok(client, scd_get(client, "left", &left, NULL));
    assert_true(is_uniform(&left));
    free(left.data);
}

static scd_status disturb(scd_client *client, int how, int64_t cells, scd_buffer *buffer)
{
    switch (how) {
    case 0:
        return scd_delete(client, "target", NULL);
    case 1:
        return scd_put(client, "target", scd_filled(SC_INT32, 1, &cells, &(int32_t){7}), NULL);
    case 2:
        memset(buffer->data, 1, buffer->capacity);
        return scd_write(client, "target", 0, buffer->data, buffer->capacity, NULL);
    case 3:
        return increment(client, "target", cells);
    default:
        return scd_get(client, "target", buffer, NULL);
    }
}

static void use_or_remove(void *context, int thread)
{
    shared *s = context;
    scd_client *client = client_open(s->url, NULL);
    size_t bytes = (size_t)s->cells * sizeof(int32_t);
    scd_buffer buffer = {.data = calloc(bytes, 1), .capacity = bytes, .bytes = bytes};
    REQUIRE(buffer.data);
    for (int round = 0; round < ROUNDS; round++) {
        scd_status status = disturb(client, (thread + round) % 5, s->cells, &buffer);
        count(s, client, (status == SCD_OK || status == SCD_ERR_MISSING) && is_uniform(&buffer));
    }
    free(buffer.data);
    scd_client_destroy(client);
}

static void a_tensor_may_be_deleted_or_replaced_while_in_use(void **state)
{
    shared s = {.url = url_of(state), .cells = 300000};
    create_counters(client_of(state), "target", s.cells);
    run_threads(THREADS, use_or_remove, &s);
    assert_int_equal(s.faults, 0);
}

static void compare_and_swap(void *context, int thread)
{
    (void)thread;
    shared *s = context;
    scd_client *client = client_open(s->url, NULL);
    for (int done = 0; done < ROUNDS && s->faults == 0;) {
        int32_t value = 0;
        count(s, client, scd_read(client, "cas", 0, &value, sizeof value, NULL) == SCD_OK);
        value++;
        scd_status status =
            scd_write(client, "cas", 0, &value, sizeof value,
                      OPTIONS(scd_tensor_options, .if_match = scd_last_reply(client)->etag));
        count(s, client, status == SCD_OK || scd_last_reply(client)->http == 412);
        done += status == SCD_OK;
    }
    scd_client_destroy(client);
}

static void if_match_makes_a_compare_and_swap(void **state)
{
    shared s = {.url = url_of(state)};
    create_counters(client_of(state), "cas", 1);
    run_threads(THREADS, compare_and_swap, &s);
    assert_int_equal(s.faults, 0);
    EXPECT_VALUES(raw_of(state), "cas", FORMAT("[%d]", THREADS * ROUNDS));
}

enum { UPDATES = 1 << 24, CELLS = 1 << 22 };

typedef struct problem {
    int32_t index[UPDATES];
    float src[UPDATES];
    float expected[CELLS];
} problem;

static void solve(const problem *p, const char *workers, unsigned least_cores)
{
    void *state;
    FIXTURE_START(&state, "--workers", workers);
    scd_client *client = client_of(&state);
    assert_ok(client, scd_put(client, "x", scd_filled(SC_FLOAT32, SHAPE(CELLS), NULL), NULL));
    assert_ok(client, scd_put(client, "i", scd_host(SC_INT32, SHAPE(UPDATES), p->index), NULL));
    assert_ok(client, scd_put(client, "u", scd_host(SC_FLOAT32, SHAPE(UPDATES), p->src), NULL));

    scd_executor *executor;
    assert_ok(client, scd_scatter_get_workspace_size(client, scd_stored("x"), 0, scd_stored("i"),
                                                     scd_stored("u"), SC_REDUCE_ADD, scd_inplace(),
                                                     NULL, NULL, &executor));
    assert_true(scd_executor_describe(executor)->cores >= least_cores);
    assert_ok(client, scd_execute(client, scd_none(), 0, executor, NULL, NULL));
    scd_executor_destroy(client, executor);

    scd_buffer result = {0};
    assert_ok(client, scd_get(client, "x", &result, NULL));
    assert_int_equal(result.bytes, sizeof p->expected);
    assert_true(memcmp(result.data, (const void *)p->expected, result.bytes) == 0);
    free(result.data);
    fixture_teardown(&state);
}

static void a_large_scatter_has_the_same_bits_at_any_worker_count(void **state)
{
    (void)state;
    problem *p = calloc(1, sizeof *p);
    REQUIRE(p);
    uint64_t random = 1;
    for (size_t i = 0; i < UPDATES; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        p->index[i] = (int32_t)(random >> 42);
        p->src[i] = (float)(int32_t)(random >> 10) / 3;
        p->expected[p->index[i]] += p->src[i];
    }
    solve(p, "1", 1);
    solve(p, "5", 5);
    free(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_update_is_lost_and_no_download_torn),
        cmocka_unit_test(calls_that_read_each_others_destination_do_not_deadlock),
        cmocka_unit_test(a_tensor_may_be_deleted_or_replaced_while_in_use),
        cmocka_unit_test(if_match_makes_a_compare_and_swap),
        cmocka_unit_test(a_large_scatter_has_the_same_bits_at_any_worker_count),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
