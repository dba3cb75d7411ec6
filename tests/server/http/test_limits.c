/* Each limit's refusal, the time-outs, and many connections. */
#include "support/daemon.h"
#include "support/raw.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALL "{'dtype':'int8','data':[1]}"
#define GATHER "{'self':'x','dim':0,'index':{'dtype':'int32','data':[0]}}"

static const char zeros[1 << 16];

typedef struct fixture {
    test_daemon daemon;
    raw_conn *c;
} fixture;

static raw_conn *connect_to(void **state, test_daemon daemon)
{
    fixture *made = malloc(sizeof *made);
    REQUIRE(made);
    *made = (fixture){daemon, raw_open(daemon.url)};
    *state = made;
    return made->c;
}

static int stop(void **state)
{
    fixture *old = *state;
    raw_close(old->c);
    daemon_stop(&old->daemon);
    free(old);
    return 0;
}

static bool send_chunk(raw_conn *c)
{
    return raw_send(c, "10000\r\n", 7) && raw_send(c, zeros, sizeof zeros) &&
           raw_send(c, "\r\n", 2);
}

static bool is_readable(int socket)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 0) == 1;
}

static void the_limits_are_shown(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("SCATTERD_MAX_BODY=3G", "SCATTERD_MAX_WORK=5",
                                                 "--max-work=7", "--idle-timeout", "90500ms",
                                                 "--max-memory", "1.5G"));
    EXPECT(c, 200, "GET /v1");
    EXPECT_JSON(c, "{'limits':{'max_body':3221225472,'max_work':7,'idle_timeout':90.5,"
                   "'max_memory':1610612736,'max_nesting':32,'expiry':300}}");
}

static void a_long_body_is_refused_however_it_comes(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("--max-body", "32K"));
    raw_exchange(c, "PUT /v1/tensors/x?dtype=uint8&shape=32768", zeros, 32768);
    EXPECT_STATUS(c, 201);
    raw_exchange(c, "PUT /v1/tensors/x?dtype=uint8&shape=32769", zeros, 32769);
    EXPECT_REFUSAL(c, 413, 161002, "--max-body");

    /* These never end, and must be answered all the same. */
    static const int64_t lengths[] = {40000, INT64_C(1) << 40, INT64_MAX};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        raw_send_head(c, "POST /v1/ops/Scatter", lengths[i]);
        raw_read(c);
        EXPECT_REFUSAL(c, 413, 161002, "32768");
        assert_int_not_equal(strlen(raw_header(c, "Scatterd-Instance").text), 0);
    }
    raw_with(c, "Expect: 100-continue");
    raw_send_head(c, "POST /v1/ops/Scatter", 40000);
    assert_int_equal(raw_read(c), 413);

    raw_with(c, "Transfer-Encoding: chunked");
    raw_send_head(c, "PATCH /v1/tensors/x", -1);
    while (!is_readable(c->fd) && send_chunk(c))
        continue;
    raw_read(c);
    EXPECT_REFUSAL(c, 413, 161002, "at least");
}

static void a_client_that_writes_before_it_reads_sees_the_refusal(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("--max-memory", "4M"));
    raw_send_head(c, "PUT /v1/tensors/x?dtype=uint8&shape=16777216", 256 * sizeof zeros);
    AWAIT(is_readable(c->fd));
    for (int i = 0; i < 256; i++)
        assert_true(raw_send(c, zeros, sizeof zeros));
    raw_read(c);
    EXPECT_REFUSAL(c, 507, 361001, "--max-memory");
}

static void bodies_in_flight_count_against_the_budget(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("--max-memory", "16M", "--trickle-timeout", "1h",
                                                 "--idle-timeout", "1h"));
    EXPECT(c, 201, "PUT /v1/tensors/x " SMALL);
    raw_conn *slow = raw_open(c->url);
    raw_with(slow, "Expect: 100-continue");
    raw_send_head(slow, "PUT /v1/tensors/x?dtype=uint8&shape=10000000", 10000000);
    assert_int_equal(raw_read_head(slow), 100);
    const char *large = "PUT /v1/tensors/y {'dtype':'uint8','shape':[10000000],'fill':1}";
    EXPECT_ERROR(c, 507, 361001, "--max-memory", "%s", large);

    /* The broken upload gives its memory back, and leaves the old tensor whole. */
    send(slow->fd, zeros, 100, MSG_MORE); /* so that the hang-up arrives in the same packet */
    raw_close(slow);
    AWAIT(raw_ask(c, "%s", large) == 201);
    EXPECT(c, 200, "GET /v1/tensors/x?format=values");
    EXPECT_JSON(c, SMALL);
}

static void json_is_limited_apart_from_its_tensors(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("--max-envelope", "1K", "--max-nesting", "4"));
    char text[4001] = "";
    memset(text, 'A', sizeof text - 1);
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'int8','shape':[3000],'data':'%s'}", text);
    EXPECT_ERROR(c, 413, 161002, "1024", "POST /v1/ops/Gather {'self':'%s'}", text);
    EXPECT_ERROR(c, 413, 161002, "1024", "POST /v1/executors/0/execute {'stream':'%s'}", text);
    EXPECT_ERROR(c, 413, 161002, "4", "POST /v1/ops/Gather {'dim':[[[[[0]]]]]}");
}

static void counts_and_work_are_limited(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("--max-tensors", "1", "--max-executors", "1",
                                                 "--max-streams", "1", "--max-work", "1000"));
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'int32','data':[0]}");
    EXPECT_ERROR(c, 507, 361001, "--max-tensors", "PUT /v1/tensors/y " SMALL);
    EXPECT(c, 201, "POST /v1/ops/Gather/workspace-size " GATHER);
    EXPECT_ERROR(c, 503, 361001, "--max-executors", "POST /v1/ops/Gather/workspace-size " GATHER);
    EXPECT_HEADER(c, "Retry-After", "1");
    EXPECT(c, 201, "POST /v1/streams");
    EXPECT_ERROR(c, 503, 361001, "--max-streams", "POST /v1/streams");
    EXPECT_ERROR(c, 413, 161002, "--max-work",
                 "POST /v1/ops/Scatter {'self':'x','dim':0,'src':1,"
                 "'index':{'tensor':'x','shape':[1001],'strides':[0]}}");
}

static void a_full_queue_is_busy_but_alive(void **state)
{
    raw_conn *c =
        connect_to(state, DAEMON_START("--max-queued", "2", "--grace", "1h", "--workers", "1"));
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'float32','data':[0]}");
    EXPECT(c, 201, "PUT /v1/tensors/i {'dtype':'int32','data':[0]}");
    EXPECT(c, 201, "POST /v1/streams");
    short_text stream = raw_string(c, "stream");
    AWAIT(raw_ask(c,
                  "POST /v1/ops/Scatter {'self':'x','dim':0,'src':1,'reduce':'add','inplace':true,"
                  "'stream':'%s','index':{'tensor':'i','shape':[20000000],'strides':[0]}}",
                  stream.text) != 202);
    EXPECT_REFUSAL(c, 503, 361001, "--max-queued");
    EXPECT_HEADER(c, "Retry-After", "1");
    EXPECT(c, 200, "GET /healthz");
}

static void an_idle_connection_is_closed(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("--idle-timeout", "0.1"));
    int socket = raw_dial(c->url);
    char byte;
    assert_int_equal(recv(socket, &byte, 1, 0), 0);
    close(socket);
}

static void a_trickling_client_is_cut_off(void **state)
{
    raw_conn *c =
        connect_to(state, DAEMON_START("--trickle-timeout", "0.2", "--idle-timeout", "1h"));
    static const char *const beginnings[] = {
        "GET /healthz HTTP/1.1\r\nHost: localhost\r\nX-Slow: ",
        "PUT /v1/tensors/x?dtype=uint8&shape=100000 HTTP/1.1\r\nHost: localhost\r\nContent-Length: "
        "100000\r\n\r\n",
    };
    for (size_t i = 0; i < sizeof beginnings / sizeof *beginnings; i++) {
        int socket = raw_dial(c->url);
        raw_write_all(socket, beginnings[i], strlen(beginnings[i]));
        AWAIT(!raw_write_all(socket, "a", 1));
        close(socket);
    }
}

static void a_reader_that_stops_is_cut_off(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("--trickle-timeout", "1", "--min-rate", "1G"));
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'uint8','shape':[64000000],'fill':0}");
    raw_conn *stalled = raw_open(c->url);
    raw_send_head(stalled, "GET /v1/tensors/x?format=raw", -1);
    assert_int_equal(raw_read_head(stalled), 200);
    EXPECT(c, 204, "DELETE /v1/tensors/x");
    AWAIT(raw_ask(c, "GET /v1") == 200 && raw_integer(c, "memory.used") < 1000000);
    assert_int_equal(raw_read_body(stalled), 0);
    raw_close(stalled);
}

static void past_the_last_connection_only_probes_are_served(void **state)
{
    raw_conn *c = connect_to(state, DAEMON_START("--max-connections", "1"));
    EXPECT(c, 200, "GET /v1");
    raw_conn *extra = raw_open(c->url);
    AWAIT(raw_ask(extra, "GET /v1") != 0);
    EXPECT_REFUSAL(extra, 503, 361001, "--max-connections");
    EXPECT_HEADER(extra, "Retry-After", "1");
    AWAIT(raw_ask(extra, "GET /healthz") != 0);
    EXPECT_STATUS(extra, 200);
    EXPECT(c, 200, "GET /v1");
    raw_hang_up(c);
    AWAIT(raw_ask(extra, "GET /v1") == 200);
    raw_close(extra);
}

static void more_connections_than_the_usual_descriptor_limit(void **state)
{
    enum { CONNECTIONS = 1200 };
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 1024;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    raw_conn *c = connect_to(state, DAEMON_START("--idle-timeout", "1h"));
    limit.rlim_cur = 2 * CONNECTIONS;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        skip();

    raw_conn *all[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++) {
        all[i] = raw_open(c->url);
        raw_send_head(all[i], "GET /v1/tensors", -1);
    }
    for (int i = 0; i < CONNECTIONS; i++)
        assert_int_equal(raw_read(all[i]), 200);
    for (int i = 0; i < CONNECTIONS; i++)
        raw_close(all[i]);
}

static void a_full_batch_of_requests_at_once_is_served(void **state)
{
    enum { CONNECTIONS = 2 * 128 }; /* what libmicrohttpd takes from epoll, for each thread */
    raw_conn *c = connect_to(state, DAEMON_START("--io-threads", "2", "--idle-timeout", "1h"));
    pid_t pid = ((fixture *)*state)->daemon.pid;
    raw_conn *all[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++) {
        all[i] = raw_open(c->url);
        EXPECT(all[i], 200, "GET /healthz");
    }
    kill(pid, SIGSTOP);
    waitpid(pid, NULL, WUNTRACED);
    for (int i = 0; i < CONNECTIONS; i++)
        raw_send_head(all[i], "GET /healthz", -1);
    kill(pid, SIGCONT);
    for (int i = 0; i < CONNECTIONS; i++)
        assert_int_equal(raw_read(all[i]), 200);
    for (int i = 0; i < CONNECTIONS; i++)
        raw_close(all[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_limits_are_shown, stop),
        cmocka_unit_test_teardown(a_long_body_is_refused_however_it_comes, stop),
        cmocka_unit_test_teardown(a_client_that_writes_before_it_reads_sees_the_refusal, stop),
        cmocka_unit_test_teardown(bodies_in_flight_count_against_the_budget, stop),
        cmocka_unit_test_teardown(json_is_limited_apart_from_its_tensors, stop),
        cmocka_unit_test_teardown(counts_and_work_are_limited, stop),
        cmocka_unit_test_teardown(a_full_queue_is_busy_but_alive, stop),
        cmocka_unit_test_teardown(an_idle_connection_is_closed, stop),
        cmocka_unit_test_teardown(a_trickling_client_is_cut_off, stop),
        cmocka_unit_test_teardown(a_reader_that_stops_is_cut_off, stop),
        cmocka_unit_test_teardown(past_the_last_connection_only_probes_are_served, stop),
        cmocka_unit_test_teardown(more_connections_than_the_usual_descriptor_limit, stop),
        cmocka_unit_test_teardown(a_full_batch_of_requests_at_once_is_served, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
