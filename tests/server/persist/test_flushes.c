/* What the daemon answers while a flush hangs or fails. This program has its own fdatasync. */
#include "base/checked.h"
#include "server/server.h"
#include "support/raw.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define ADD "{'input': 't', 'inplace': true, 'reduce': 'add', 'indices': [[0]], 'updates': 1"

/* Shared with the daemon, which is a child process. */
static struct shared {
    atomic_bool is_ready, hangs, fails;
    atomic_int flushes;
} * disk;

static short_text folder, url;
static pid_t child;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int fdatasync(int file)
{
    (void)file;
    disk->flushes++;
    while (disk->hangs)
        pause_for(0.001);
    errno = EIO;
    return atomic_exchange(&disk->fails, false) ? -1 : 0;
}

static _Noreturn void serve(const char *durability)
{
    const char *const flags[] = {"--listen",     url.text,   "--data-dir",        folder.text,
                                 "--durability", durability, "--log-level=error", NULL};
    server_options options;
    wire_fault fault;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    REQUIRE(options_parse(&options, flags, (const char *const[]){NULL}, &fault) &&
            server_start(&options, &fault));
    disk->is_ready = true;
    for (;;)
        pause();
}

/* Gives a connection to a daemon that has flushed the tensors "t" and "other". */
static raw_conn *start(const char *durability)
{
    disk = mmap(NULL, sizeof *disk, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    folder = scratch_create();
    url = short_format("unix:%s/socket", folder.text);
    REQUIRE(disk != MAP_FAILED && (child = fork()) >= 0);
    if (child == 0)
        serve(durability);
    AWAIT(disk->is_ready);
    raw_conn *c = raw_open(url.text);
    EXPECT(c, 201, "PUT /v1/tensors/t {'dtype': 'int32', 'data': [0]}");
    EXPECT(c, 201, "PUT /v1/tensors/other {'dtype': 'int32', 'data': [0]}");
    EXPECT(c, 200, "POST /v1/snapshot");
    disk->flushes = 0;
    return c;
}

static int stop(void **unused)
{
    (void)unused;
    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, 0);
    scratch_remove(folder.text);
    return munmap(disk, sizeof *disk);
}

typedef struct question {
    const char *line, *header, *body;
    int status;
} question;

static raw_conn *begin(question asked)
{
    raw_conn *c = raw_open(url.text);
    short_text body = short_format("%s", asked.body ? asked.body : "");
    for (char *quote = body.text; (quote = strchr(quote, '\''));)
        *quote = '"';
    if (asked.header)
        raw_with(c, "%s", asked.header);
    size_t size = strlen(body.text);
    assert_true(raw_send_head(c, asked.line, (int64_t)size) && raw_send(c, body.text, size));
    return c;
}

static bool has_reply(const raw_conn *c, int milliseconds)
{
    return poll(&(struct pollfd){c->fd, .events = POLLIN}, 1, milliseconds) > 0;
}

static void no_reply_shows_a_write_before_its_flush(void **unused)
{
    (void)unused;
    raw_conn *c = start("sync");
    EXPECT(c, 201, "POST /v1/streams");
    short_text stream = raw_string(c, "stream");
    const question questions[] = {
        {"POST /v1/ops/ScatterNd", "Idempotency-Key: k", ADD "}", 200},
        {"POST /v1/ops/ScatterNd", "Idempotency-Key: k", ADD "}", 200},
        {"GET /v1/tensors/t", .status = 200},
        {"GET /v1/tensors/t?format=meta", .status = 200},
        {"GET /v1/tensors/t", "If-Match: \"earlier\"", .status = 412},
        {"GET /v1/tensors", .status = 200},
        {"GET /v1/export", .status = 200},
        {"POST /v1/ops/GatherNd", NULL, "{'input': 't', 'indices': [[0]]}", 200},
        {FORMAT("POST /v1/streams/%s/synchronize", stream.text), .status = 200},
        {"PUT /v1/tensors/new", NULL, "{'dtype': 'int8', 'data': [1]}", 201},
    };
    raw_conn *waiting[SC_COUNT_OF(questions)];
    disk->hangs = true;
    for (size_t i = 0; i < SC_COUNT_OF(questions); i++) {
        waiting[i] = begin(questions[i]);
        AWAIT(disk->flushes > 0);
    }

    EXPECT(c, 200, "GET /healthz");
    EXPECT(c, 200, "GET /v1/tensors/other");
    EXPECT(c, 200,
           "POST /v1/ops/GatherNd {'input': {'dtype': 'int8', 'data': [1]}, 'indices': [[0]]}");
    EXPECT(c, 202, "POST /v1/ops/ScatterNd " ADD ", 'stream': '%s'}", stream.text);
    for (size_t i = 0; i < SC_COUNT_OF(questions); i++)
        if (has_reply(waiting[i], 20))
            fail_msg("%s did not wait", questions[i].line);

    disk->hangs = false;
    for (size_t i = 0; i < SC_COUNT_OF(questions); i++) {
        assert_int_equal(raw_read(waiting[i]), questions[i].status);
        raw_close(waiting[i]);
    }
    raw_close(c);
}

static void a_lazy_daemon_stops_answering_once_the_disk_is_behind(void **unused)
{
    (void)unused;
    raw_conn *c = start("lazy");
    disk->hangs = true;
    raw_conn *early = begin((question){"POST /v1/ops/ScatterNd", .body = ADD "}"});
    AWAIT(disk->flushes > 0);
    pause_for(0.5);
    raw_conn *late = begin((question){"POST /v1/ops/ScatterNd", .body = ADD "}"});
    assert_false(has_reply(late, 200));
    disk->hangs = false;
    assert_int_equal(raw_read(late), 200);
    assert_int_equal(raw_read(early), 200);
    raw_close(early);
    raw_close(late);
    raw_close(c);
}

static void a_failed_flush_is_not_answered_or_tried_again(void **unused)
{
    (void)unused;
    raw_conn *c = start("sync");
    disk->fails = true;
    EXPECT(c, 0, "POST /v1/ops/ScatterNd " ADD "}");
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    child = 0;
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    assert_int_equal(disk->flushes, 1);
    raw_close(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(no_reply_shows_a_write_before_its_flush, stop),
        cmocka_unit_test_teardown(a_lazy_daemon_stops_answering_once_the_disk_is_behind, stop),
        cmocka_unit_test_teardown(a_failed_flush_is_not_answered_or_tried_again, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
