/* What gets through while long calls hold every worker. No step depends on how long it takes. */
#include "support/fixture.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WORKERS = 2, WIDTH = 1024, ROWS = 300, NUMBERS = 1500000 };

#define SOME_ROWS "'indices': {'dtype': 'int32', 'shape': [300, 1], 'fill': 7}"

static const char plugin[] = "[Hold]\nopInfo.kernelSo=libspecimens.so\n"
                             "opInfo.functionName=specimens_register\n"
                             "input0.name=x\ninput0.type=int8\noutput0.name=y\noutput0.type=int8\n";

static short_text folder;
static struct {
    raw_conn *raw;
    int fifo;
} held[WORKERS];

static raw_conn *begin_call(void **state, const char *line, const char *json)
{
    raw_conn *c = raw_open(url_of(state));
    assert_true(raw_send_head(c, line, (int64_t)strlen(json)) && raw_send(c, json, strlen(json)));
    return c;
}

static void end_call(raw_conn *c)
{
    assert_int_equal(raw_read(c), 200);
    raw_close(c);
}

static int hold_every_worker(void **state)
{
    folder = scratch_create();
    REQUIRE(symlink(SPECIMENS, FORMAT("%s/libspecimens.so", folder.text)) == 0);
    write_file(FORMAT("%s/ops.ini", folder.text), plugin, strlen(plugin));
    FIXTURE_START(state, "--workers", "2", "--plugin-dir", folder.text);
    for (int i = 0; i < WORKERS; i++) {
        const char *path = FORMAT("%s/fifo%d", folder.text, i);
        size_t size = strlen(path) + 1;
        REQUIRE(mkfifo(path, 0600) == 0);
        raw_exchange(raw_of(state), FORMAT("PUT /v1/tensors/path%d?dtype=int8&shape=%zu", i, size),
                     path, size);
        held[i].raw = begin_call(state, "POST /v1/ops/Hold", FORMAT("{\"x\": \"path%d\"}", i));
        AWAIT((held[i].fifo = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) >= 0);
    }
    return 0;
}

static void release_worker(int worker)
{
    if (!held[worker].raw)
        return;
    close(held[worker].fifo);
    end_call(held[worker].raw);
    held[worker].raw = NULL;
}

static int release_every_worker(void **state)
{
    for (int i = 0; i < WORKERS; i++)
        release_worker(i);
    scratch_remove(folder.text);
    return fixture_teardown(state);
}

static void short_calls_pass_long_ones(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 201, "PUT /v1/tensors/table {'dtype': 'int32', 'shape': [1000, %d], 'fill': 1}",
           WIDTH);
    EXPECT(c, 200,
           "POST /v1/ops/ScatterNd {'input': 'table', 'inplace': true, 'reduce': 'add', " SOME_ROWS
           ", 'updates': {'dtype': 'int32', 'shape': [%d, %d], 'fill': 2}}",
           ROWS, WIDTH);
    EXPECT(c, 200, "POST /v1/ops/GatherNd?format=values {'input': 'table', " SOME_ROWS "}");
    assert_int_equal(raw_integer(c, FORMAT("output.data.%d", ROWS * WIDTH - 1)), 1 + 2 * ROWS);
}

static void long_bodies_are_decoded_and_encoded_beside_long_calls(void **state)
{
    raw_conn *c = raw_of(state);
    char *json = malloc(2 * NUMBERS + 64);
    REQUIRE(json);
    char *end = stpcpy(json, "{\"dtype\": \"int32\", \"data\": [");
    for (int i = 1; i < NUMBERS; i++)
        end = stpcpy(end, "1,");
    end = stpcpy(end, "5]}");
    assert_int_equal(raw_exchange(c, "PUT /v1/tensors/numbers", json, end - json), 201);
    free(json);
    EXPECT(c, 200, "GET /v1/tensors/numbers?format=values");
    assert_int_equal(raw_integer(c, FORMAT("data.%d", NUMBERS - 1)), 5);
}

static void a_long_call_takes_the_next_free_worker(void **state)
{
    raw_conn *c = raw_of(state);
    STORE(c, "sum", "int32", "[0]");
    STORE(c, "zero", "int32", "[0]");
    raw_conn *waiting = begin_call(
        state, "POST /v1/ops/Scatter",
        "{\"self\": \"sum\", \"dim\": 0, \"src\": 1, \"reduce\": \"add\", \"inplace\": true,"
        "\"index\": {\"tensor\": \"zero\", \"shape\": [4000000], \"strides\": [0]}}");
    AWAIT(raw_ask(c, "GET /metrics") == 200 && strstr(c->body, "\nscatterd_queue_depth 3\n"));
    release_worker(0);
    end_call(waiting);
    EXPECT_VALUES(c, "sum", "[4000000]");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, hold_every_worker, release_every_worker)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(short_calls_pass_long_ones),
        TEST(long_bodies_are_decoded_and_encoded_beside_long_calls),
        TEST(a_long_call_takes_the_next_free_worker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
