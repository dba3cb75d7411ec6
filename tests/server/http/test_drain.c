/* Starting and stopping. */
#include "support/daemon.h"
#include "support/raw.h"

#include <signal.h>
#include <unistd.h>

static raw_conn *begin_upload(const char *url)
{
    raw_conn *upload = raw_open(url);
    raw_with(upload, "Expect: 100-continue");
    raw_send_head(upload, "PUT /v1/tensors/late?dtype=uint8&shape=4", 4);
    assert_int_equal(raw_read_head(upload), 100);
    raw_send(upload, "ab", 2);
    return upload;
}

static short_text open_stream(raw_conn *c)
{
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'float64','data':[0]}");
    EXPECT(c, 201, "PUT /v1/tensors/i {'dtype':'int32','data':[0]}");
    EXPECT(c, 201, "POST /v1/streams");
    return raw_string(c, "stream");
}

/* The call takes far longer to run than to queue. Returns how many operations are queued. */
static int64_t queue_a_call(raw_conn *c, const char *stream)
{
    EXPECT(c, 202,
           "POST /v1/ops/Scatter {'self':'x','dim':0,'src':1,'reduce':'add','inplace':true,"
           "'stream':'%s','index':{'tensor':'i','shape':[4000000],'strides':[0]}}",
           stream);
    EXPECT(c, 200, "GET /v1");
    return raw_integer(c, "queued");
}

static void accepted_work_is_finished_and_answered(void **state)
{
    (void)state;
    test_daemon daemon = DAEMON_START("--grace", "1h");
    raw_conn *c = raw_open(daemon.url);
    raw_conn *idle = raw_open(daemon.url);
    EXPECT(idle, 200, "GET /readyz");
    raw_conn *upload = begin_upload(daemon.url);
    short_text stream = open_stream(c);
    queue_a_call(c, stream.text);

    kill(daemon.pid, SIGTERM);
    AWAIT(raw_ask(c, "GET /readyz") == 503);
    EXPECT_REFUSAL(c, 503, 361001, "draining");
    EXPECT(c, 200, "GET /healthz");
    EXPECT_ERROR(c, 503, 361001, "draining", "DELETE /v1/tensors/x");
    EXPECT_HEADER(c, "Retry-After", "1");
    EXPECT(c, 200, "POST /v1/streams/%s/synchronize", stream.text);

    raw_send(upload, "cd", 2);
    assert_int_equal(raw_read(upload), 201);
    EXPECT_HEADER(upload, "Connection", "close");
    assert_int_equal(daemon_finish(&daemon, 0, NULL), 0);
    raw_close(upload);
    raw_close(idle);
    raw_close(c);
}

static void a_download_under_way_is_completed(void **state)
{
    (void)state;
    test_daemon daemon = DAEMON_START("--grace", "1h");
    raw_conn *c = raw_open(daemon.url);
    EXPECT(c, 201,
           "PUT /v1/tensors/x {'dtype':'int64','shape':[800000],'fill':1234567890123456789}");
    raw_send_head(c, "GET /v1/tensors/x?format=values", -1);
    assert_int_equal(raw_read_head(c), 200);
    raw_conn *probe = raw_open(daemon.url);
    kill(daemon.pid, SIGINT);
    AWAIT(raw_ask(probe, "GET /readyz") != 200);
    char tail[4] = "";
    size_t total = 0;
    for (char block[65536]; memcmp(tail, "\r\n\r\n", 4) != 0;) {
        ssize_t got = read(c->fd, block + 4, sizeof block - 4);
        assert_true(got > 0);
        memcpy(block, tail, 4);
        memcpy(tail, block + got, 4);
        total += (size_t)got;
    }
    assert_true(total > 16000000);
    assert_int_equal(daemon_finish(&daemon, 0, NULL), 0);
    raw_close(probe);
    raw_close(c);
}

static void past_the_grace_period_waiting_work_is_refused(void **state)
{
    (void)state;
    test_daemon daemon = DAEMON_START("--grace", "0", "--workers", "1");
    raw_conn *c = raw_open(daemon.url);
    raw_conn *upload = begin_upload(daemon.url);
    short_text stream = open_stream(c);
    while (queue_a_call(c, stream.text) < 500)
        continue;
    raw_with(c, "Expect: 100-continue");
    raw_send_head(c, FORMAT("POST /v1/streams/%s/synchronize", stream.text), 2);
    assert_int_equal(raw_read_head(c), 100);
    raw_send(c, "{}", 2);

    char *log;
    assert_int_equal(daemon_finish(&daemon, SIGTERM, &log), 1);
    assert_contains(log, "grace period");
    assert_int_equal(raw_read(c), 503);
    assert_int_equal(raw_read(upload), 0);
    free(log);
    raw_close(upload);
    raw_close(c);
}

static void a_bad_setting_stops_the_start(void **state)
{
    (void)state;
    test_daemon first = DAEMON_START("--workers", "1");
    const struct {
        const char *flag, *value, *part;
        int status;
    } cases[] = {
        {"--max-memroy", "1G", "did you mean --max-memory?", 2},
        {"--max-memory", "lots", "512M", 2},
        {"SCATTERD_WORKERS=0", NULL, "SCATTERD_WORKERS is 0", 2},
        {"--listen", "8470", "HOST:PORT", 1},
        {"--listen", first.url + strlen("http://"), "cannot listen", 1},
        {"--log-level", "loud", "debug", 1},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        test_daemon daemon = DAEMON_SPAWN(cases[i].flag, cases[i].value);
        char *log;
        assert_false(daemon_ready(&daemon));
        assert_int_equal(daemon_finish(&daemon, 0, &log), cases[i].status);
        assert_contains(log, cases[i].part);
        free(log);
    }
    daemon_stop(&first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accepted_work_is_finished_and_answered),
        cmocka_unit_test(a_download_under_way_is_completed),
        cmocka_unit_test(past_the_grace_period_waiting_work_is_refused),
        cmocka_unit_test(a_bad_setting_stops_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
