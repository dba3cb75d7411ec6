/* Snapshots, against the real daemon. */
#include "support/daemon.h"
#include "support/raw.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static int create(void **folder)
{
    *folder = strdup(scratch_create().text);
    return *folder ? 0 : -1;
}

static int destroy(void **folder)
{
    scratch_remove(*folder);
    free(*folder);
    return 0;
}

static void assert_refuses_to_start(const char *folder, const char *part)
{
    test_daemon daemon = DAEMON_SPAWN("--data-dir", folder);
    assert_false(daemon_ready(&daemon));
    char *log;
    assert_int_equal(daemon_finish(&daemon, 0, &log), 1);
    assert_contains(log, part);
    free(log);
}

static void a_stop_saves_and_a_crash_loses_only_what_came_after(void **folder)
{
    test_daemon daemon = DAEMON_START("--data-dir", *folder);
    raw_conn *c = raw_open(daemon.url);
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'int32','data':[1],'metadata':{'k':'v'}}");
    EXPECT(c, 201, "PUT /v1/tensors/passing?ttl=1000 {'dtype':'int32','data':[1]}");
    assert_refuses_to_start(*folder, "in use by another scatterd");
    raw_close(c);
    daemon_stop(&daemon);

    daemon = DAEMON_START("--data-dir", *folder, "--durability", "snapshot");
    c = raw_open(daemon.url);
    EXPECT(c, 404, "GET /v1/tensors/passing");
    EXPECT(c, 201, "PUT /v1/tensors/saved {'dtype':'int32','data':[2]}");
    EXPECT(c, 200, "POST /v1/snapshot");
    EXPECT_JSON(c, "{'tensors':2,'written':1}");
    EXPECT(c, 204, "DELETE /v1/tensors/x");
    raw_close(c);
    daemon_finish(&daemon, SIGKILL, NULL);

    daemon = DAEMON_START("--data-dir", *folder);
    c = raw_open(daemon.url);
    EXPECT(c, 200, "GET /v1/tensors/x?format=values");
    EXPECT_JSON(c, "{'data':[1],'metadata':{'k':'v'}}");
    EXPECT(c, 200, "GET /v1/tensors/saved");
    raw_close(c);
    daemon_stop(&daemon);

    glob_t found;
    REQUIRE(glob(FORMAT("%s/tensors/x.*.safetensors", (char *)*folder), 0, NULL, &found) == 0);
    REQUIRE(truncate(found.gl_pathv[0], 99) == 0);
    assert_refuses_to_start(*folder, FORMAT("%s: damaged", strstr(found.gl_pathv[0], "/tensors/")));
    globfree(&found);
}

static void without_a_folder_there_is_no_snapshot(void **unused)
{
    (void)unused;
    test_daemon daemon = DAEMON_START("--workers", "1");
    raw_conn *c = raw_open(daemon.url);
    EXPECT_ERROR(c, 400, 161002, "--data-dir", "POST /v1/snapshot");
    raw_close(c);
    daemon_stop(&daemon);
}

static void a_failure_is_reported_and_the_daemon_goes_on(void **folder)
{
    test_daemon daemon = DAEMON_START("--data-dir", *folder);
    raw_conn *c = raw_open(daemon.url);
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'int32','data':[1]}");
    const char *draft = FORMAT("%s/manifest.new", (char *)*folder);
    REQUIRE(mkdir(draft, 0700) == 0);
    EXPECT_ERROR(c, 507, 361001, "manifest.new", "POST /v1/snapshot");
    REQUIRE(rmdir(draft) == 0);
    EXPECT(c, 200, "POST /v1/snapshot");

    EXPECT(c, 204, "DELETE /v1/tensors/x");
    REQUIRE(mkdir(draft, 0700) == 0);
    raw_close(c);
    char *log;
    assert_int_equal(daemon_finish(&daemon, SIGTERM, &log), 1);
    assert_contains(log, "the snapshot failed");
    free(log);
}

static void past_the_grace_period_it_still_saves(void **folder)
{
    test_daemon daemon = DAEMON_START("--data-dir", *folder, "--grace", "0");
    raw_conn *c = raw_open(daemon.url);
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'int32','data':[1]}");
    raw_with(c, "Expect: 100-continue");
    raw_send_head(c, "PUT /v1/tensors/x?dtype=uint8&shape=4", 4);
    assert_int_equal(raw_read_head(c), 100);
    assert_int_equal(daemon_finish(&daemon, SIGTERM, NULL), 1);
    raw_close(c);

    daemon = DAEMON_START("--data-dir", *folder);
    c = raw_open(daemon.url);
    EXPECT(c, 200, "GET /v1/tensors/x?format=values");
    EXPECT_JSON(c, "{'data':[1]}");
    raw_close(c);
    daemon_stop(&daemon);
}

/* A pipe in the manifest's place keeps the daemon loading for as long as the test likes. */
static void only_healthz_answers_while_it_loads(void **folder)
{
    const char *manifest = FORMAT("%s/manifest", (char *)*folder);
    const char *url = FORMAT("unix:%s/socket", (char *)*folder);
    REQUIRE(mkfifo(manifest, 0600) == 0);
    test_daemon daemon = DAEMON_SPAWN("--data-dir", *folder, "--listen", url);
    int pipe;
    AWAIT((pipe = open(manifest, O_WRONLY | O_NONBLOCK)) >= 0);

    raw_conn *c = raw_open(url);
    EXPECT(c, 200, "GET /healthz");
    EXPECT_ERROR(c, 503, 361001, "loading", "GET /readyz");
    EXPECT_ERROR(c, 503, 361001, "loading", "GET /v1/tensors");
    EXPECT_ERROR(c, 503, 361001, "loading", "GET /metrics");
    EXPECT_ERROR(c, 503, 361001, "loading", "POST /v1/snapshot");
    raw_close(c);
    close(pipe);
    assert_false(daemon_ready(&daemon));
    assert_int_equal(daemon_finish(&daemon, 0, NULL), 1);
}

/* Killing it under load. Step n adds 1 to every cell of tensor n % TABLES. */

enum { TABLES = 3, CELLS = 100000, KILLS = 12 };

static void take_step(raw_conn *c, int step)
{
    EXPECT(c, 200,
           "POST /v1/ops/ScatterNd {'input':'t%d','inplace':true,'reduce':'add',"
           "'indices':{'dtype':'int32','shape':[0],'fill':0},"
           "'updates':{'tensor':'one','shape':[%d],'strides':[0]}}",
           step % TABLES, CELLS);
}

/* Checks that the tables are as they were after some step, and returns how many that makes. */
static int steps_shown(raw_conn *c)
{
    int32_t counts[TABLES];
    int steps = 0;
    for (int i = 0; i < TABLES; i++) {
        EXPECT(c, 200, "GET /v1/tensors/t%d?format=raw", i);
        assert_int_equal(c->size, CELLS * sizeof counts[i]);
        assert_true(memcmp(c->body, c->body + sizeof counts[i], c->size - sizeof counts[i]) == 0);
        memcpy(&counts[i], c->body, sizeof counts[i]);
        steps += counts[i];
    }
    for (int i = 0; i < TABLES; i++)
        assert_int_equal(counts[i], (steps + TABLES - 1 - i) / TABLES);
    return steps;
}

static void a_kill_at_any_moment_leaves_one_whole_snapshot(void **folder)
{
    int promised = 0;
    int taken = 0;
    unsigned seed = 1;
    for (int round = 0; round <= KILLS; round++) {
        test_daemon daemon = DAEMON_START("--data-dir", *folder, "--snapshot-interval", "1ms",
                                          "--durability", "snapshot");
        raw_conn *c = raw_open(daemon.url);
        if (round == 0) {
            EXPECT(c, 201, "PUT /v1/tensors/one {'dtype':'int32','data':[1]}");
            for (int i = 0; i < TABLES; i++)
                EXPECT(c, 201, "PUT /v1/tensors/t%d {'dtype':'int32','shape':[%d],'fill':0}", i,
                       CELLS);
        }
        int shown = steps_shown(c);
        assert_in_range(shown, promised, taken);

        for (taken = shown; taken < shown + 4;)
            take_step(c, taken++);
        EXPECT(c, 200, "POST /v1/snapshot");
        promised = taken;
        for (int more = 1 + rand_r(&seed) % 60; more > 0; more--)
            take_step(c, taken++);
        daemon_finish(&daemon, SIGKILL, NULL);
        raw_close(c);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stop_saves_and_a_crash_loses_only_what_came_after),
        cmocka_unit_test(without_a_folder_there_is_no_snapshot),
        TEST(a_failure_is_reported_and_the_daemon_goes_on),
        TEST(past_the_grace_period_it_still_saves),
        TEST(only_healthz_answers_while_it_loads),
        TEST(a_kill_at_any_moment_leaves_one_whole_snapshot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
