/* How the C client finds the daemon, and what it does when the connection fails it. */
#include "support/fixture.h"
#include "support/proxy.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

/* A client that reaches the daemon through a proxy, on a connection that has been used before. */
typedef struct route {
    test_proxy *proxy;
    scd_client *client;
    raw_conn *direct;
} route;

static route route_open(void **state, const scd_client_options *options)
{
    route r = {.proxy = proxy_start(url_of(state)), .direct = raw_of(state)};
    r.client = client_open(proxy_url(r.proxy), options);
    STORE(r.direct, "sum", "int32", "[0]");
    assert_status(r.client, scd_delete(r.client, "absent", NULL), SCD_ERR_MISSING);
    return r;
}

static void route_close(const route *r)
{
    scd_client_destroy(r->client);
    proxy_stop(r->proxy);
}

static scd_status add(scd_client *client, scd_operand index, const scd_call_options *options)
{
    return scd_scatter(client, scd_stored("sum"), 0, index, scd_json("1"), SC_REDUCE_ADD,
                       scd_inplace(), options);
}

static scd_status add_one(scd_client *client)
{
    return add(client, scd_filled(SC_INT32, SHAPE(1), NULL), NULL);
}

static void one_connection_serves_all_calls(void **state)
{
    route r = route_open(state, NULL);
    for (int i = 0; i < 5; i++) {
        assert_ok(r.client, add_one(r.client));
        assert_ok(r.client, scd_read(r.client, "sum", 0, &(int32_t){0}, 4, NULL));
        assert_status(r.client, scd_delete(r.client, "absent", NULL), SCD_ERR_MISSING);
    }
    assert_int_equal(proxy_report(r.proxy).connections, 1);
    route_close(&r);
}

/* Leaves a used connection that will break once the daemon has answered. */
static int arm(const route *r)
{
    assert_ok(r->client, scd_health(r->client));
    proxy_break(r->proxy, PROXY_CUT_BEFORE_REPLY, 1);
    return proxy_report(r->proxy).requests;
}

#define assert_sent_once(r, call)                                                                  \
    do {                                                                                           \
        int before = arm(r);                                                                       \
        assert_status((r)->client, call, SCD_ERR_INTERRUPTED);                                     \
        assert_int_equal(proxy_report((r)->proxy).requests, before + 1);                           \
    } while (0)

static void a_call_with_a_body_is_not_sent_again(void **state)
{
    route r = route_open(state, NULL);
    static const int32_t zeros[1000000];
    assert_sent_once(&r, add_one(r.client));
    assert_contains(scd_last_reply(r.client)->message, "may have taken effect");
    assert_sent_once(&r, add(r.client, scd_host(SC_INT32, SHAPE(10), zeros), NULL));
    assert_sent_once(&r, add(r.client, scd_host(SC_INT32, SHAPE(1000000), zeros), NULL));

    scd_input inputs[] = {{"self", scd_stored("sum")},
                          {"index", scd_filled(SC_INT32, SHAPE(100), NULL)},
                          {"src", scd_json("1")}};
    scd_attr attrs[] = {{"dim", SC_INT(0)}, {"reduce", SC_INT(1)}, {"inplace", SC_BOOLEAN(true)}};
    scd_op_call call = {sizeof call, "Scatter", inputs, 3, attrs, 3, scd_none()};
    assert_sent_once(&r, scd_call(r.client, &call, NULL));

    scd_executor *executor;
    const scd_call_options *repeatable = OPTIONS(scd_call_options, .repeatable = true);
    assert_sent_once(&r, scd_call_get_workspace_size(r.client, &call, repeatable, NULL, &executor));
    assert_ok(r.client, scd_call_get_workspace_size(r.client, &call, repeatable, NULL, &executor));
    assert_sent_once(&r, scd_execute(r.client, scd_none(), 0, executor, NULL, NULL));
    scd_executor_destroy(r.client, executor);
    EXPECT_VALUES(r.direct, "sum", "[1000211]");

    assert_sent_once(&r, scd_put(r.client, "sum", scd_host(SC_INT32, SHAPE(1), zeros), NULL));
    assert_sent_once(&r, scd_write(r.client, "sum", 0, zeros, 4, NULL));
    route_close(&r);
}

static void a_call_without_a_body_is_not_sent_again(void **state)
{
    route r = route_open(state, NULL);
    scd_stream *stream;
    assert_sent_once(&r, scd_stream_create(r.client, &stream));
    assert_ok(r.client, scd_stream_create(r.client, &stream));
    assert_sent_once(&r, scd_stream_synchronize(r.client, stream));
    assert_sent_once(&r, scd_stream_destroy(r.client, stream));
    assert_sent_once(&r, scd_delete(r.client, "sum", NULL));
    EXPECT(r.direct, 404, "GET /v1/tensors/sum");
    route_close(&r);
}

static void a_read_gets_over_a_closed_connection(void **state)
{
    route r = route_open(state, NULL);
    scd_buffer buffer = {0};
    arm(&r);
    assert_ok(r.client, scd_stat(r.client, "sum", NULL));
    arm(&r);
    assert_ok(r.client, scd_gather(r.client, scd_stored("sum"), 0,
                                   scd_host(SC_INT32, SHAPE(1), &(int32_t){0}), scd_none(), NULL));

    proxy_break(r.proxy, PROXY_CUT_IN_REPLY, 1);
    assert_status(r.client, scd_get(r.client, "sum", &buffer, NULL), SCD_ERR_INTERRUPTED);
    assert_null(buffer.data);
    route_close(&r);
}

static void retries_take_effect_once(void **state)
{
    route r = route_open(state, OPTIONS(scd_client_options, .retries = 2));
    static const proxy_fault faults[] = {PROXY_CUT_BEFORE_REQUEST, PROXY_CUT_BEFORE_REPLY,
                                         PROXY_CUT_IN_REPLY};
    for (size_t i = 0; i < SC_COUNT_OF(faults); i++) {
        proxy_break(r.proxy, faults[i], 2);
        assert_ok(r.client, add(r.client, scd_host(SC_INT32, SHAPE(1), &(int32_t){0}), NULL));
    }
    EXPECT_VALUES(r.direct, "sum", "[3]");

    /* Out of retries, the caller's own key lets it finish the call later. */
    const scd_call_options *keyed = OPTIONS(scd_call_options, .idempotency_key = "mine");
    scd_operand index = scd_filled(SC_INT32, SHAPE(1), NULL);
    proxy_break(r.proxy, PROXY_CUT_BEFORE_REPLY, 3);
    assert_status(r.client, add(r.client, index, keyed), SCD_ERR_INTERRUPTED);
    assert_ok(r.client, add(r.client, index, keyed));
    EXPECT_VALUES(r.direct, "sum", "[4]");

    int before = proxy_report(r.proxy).requests;
    assert_status(r.client, scd_delete(r.client, "absent", NULL), SCD_ERR_MISSING);
    assert_int_equal(proxy_report(r.proxy).requests, before + 1);
    route_close(&r);
}

static void a_key_that_may_be_forgotten_is_not_relied_on(void **state)
{
    (void)state;
    void *forgetful;
    FIXTURE_START(&forgetful, "--idempotency-ttl", "50ms");
    route r = route_open(&forgetful, OPTIONS(scd_client_options, .retries = 2));
    assert_sent_once(&r, add_one(r.client));
    route_close(&r);
    fixture_teardown(&forgetful);
}

static void a_restart_is_noticed(void **state)
{
    void *restarted;
    fixture_setup(&restarted);
    STORE(raw_of(&restarted), "sum", "int32", "[0]");

    route r = route_open(state, OPTIONS(scd_client_options, .retries = 2));
    proxy_retarget(r.proxy, url_of(&restarted));
    proxy_break(r.proxy, PROXY_CUT_BEFORE_REPLY, 1);
    assert_status(r.client, add_one(r.client), SCD_ERR_INTERRUPTED);
    EXPECT_VALUES(r.direct, "sum", "[1]");
    route_close(&r);

    r = route_open(state, OPTIONS(scd_client_options, .pin_instance = true));
    scd_client *told =
        client_open(url_of(&restarted),
                    OPTIONS(scd_client_options, .instance = scd_last_reply(r.client)->instance));
    proxy_retarget(r.proxy, url_of(&restarted));
    assert_sent_once(&r, add_one(r.client));
    for (int i = 0; i < 4; i++) {
        scd_client *client = i % 2 ? told : r.client;
        assert_status(client, add_one(client), SCD_ERR_INVALID);
        assert_int_equal(scd_last_reply(client)->http, 409);
    }
    EXPECT_VALUES(raw_of(&restarted), "sum", "[0]");
    scd_client_destroy(told);
    route_close(&r);
    fixture_teardown(&restarted);
}

typedef struct restart {
    test_daemon daemon;
    short_text folder;
    test_proxy *proxy;
    scd_client *client;
    scd_status status;
} restart;

static void *add_across_restart(void *argument)
{
    restart *self = argument;
    self->status = add_one(self->client);
    return NULL;
}

/* Every reply is lost until the daemon has been killed and started again. */
static void a_call_applies_once_across_a_restart_with_a_log(void **unused)
{
    (void)unused;
    restart self = {.folder = scratch_create()};
    const char *url = FORMAT("unix:%s/socket", self.folder.text);
    self.daemon = DAEMON_START("--data-dir", self.folder.text, "--listen", url);
    self.proxy = proxy_start(url);
    self.client = client_open(proxy_url(self.proxy), OPTIONS(scd_client_options, .retries = 100));
    raw_conn *direct = raw_open(url);
    STORE(direct, "sum", "int32", "[0]");
    assert_ok(self.client, add_one(self.client));

    int before = proxy_report(self.proxy).requests;
    proxy_break(self.proxy, PROXY_CUT_BEFORE_REPLY, 1000);
    pthread_t caller;
    REQUIRE(pthread_create(&caller, NULL, add_across_restart, &self) == 0);
    AWAIT(proxy_report(self.proxy).requests >= before + 2);
    raw_close(direct);
    daemon_finish(&self.daemon, SIGKILL, NULL);
    self.daemon = DAEMON_START("--data-dir", self.folder.text, "--listen", url);
    proxy_break(self.proxy, PROXY_CUT_BEFORE_REPLY, 0);
    pthread_join(caller, NULL);

    assert_ok(self.client, self.status);
    direct = raw_open(url);
    EXPECT_VALUES(direct, "sum", "[2]");
    raw_close(direct);
    scd_client_destroy(self.client);
    proxy_stop(self.proxy);
    daemon_stop(&self.daemon);
    scratch_remove(self.folder.text);
}

static void by_default_writes_leave_the_keys_to_those_who_retry(void **unused)
{
    (void)unused;
    void *cramped;
    FIXTURE_START(&cramped, "--idempotency-memory", "4K");
    route r = route_open(&cramped, NULL);
    for (int i = 0; i < 200; i++)
        assert_ok(r.client, add_one(r.client));
    scd_client *careful = client_open(url_of(&cramped), OPTIONS(scd_client_options, .retries = 1));
    assert_ok(careful, add_one(careful));
    scd_client_destroy(careful);
    EXPECT_VALUES(r.direct, "sum", "[201]");
    route_close(&r);
    fixture_teardown(&cramped);
}

static void silence_is_a_time_out(void **state)
{
    test_proxy *proxy = proxy_start(url_of(state));
    scd_client *client = client_open(proxy_url(proxy), OPTIONS(scd_client_options, .timeout = 0.3));
    proxy_break(proxy, PROXY_HOLD_REPLY, 1000);
    /* On a busy machine the time may be up even before the connection is made. */
    AWAIT(scd_health(client) != SCD_ERR_UNREACHABLE);
    assert_int_equal(scd_last_reply(client)->status, SCD_ERR_TIMEOUT);
    scd_client_destroy(client);
    proxy_stop(proxy);
}

typedef struct watcher {
    scd_progress last;
    uint64_t cancel_at;
} watcher;

static bool watch(void *context, const scd_progress *progress)
{
    watcher *w = context;
    w->last = *progress;
    return progress->sent < w->cancel_at;
}

static void progress_is_reported_and_may_cancel(void **state)
{
    enum { SIZE = 24 << 20 };
    watcher w = {.cancel_at = UINT64_MAX};
    scd_client *client = client_open(
        url_of(state), OPTIONS(scd_client_options, .progress = watch, .progress_context = &w));
    uint32_t *words = malloc(SIZE);
    REQUIRE(words);
    for (uint32_t i = 0; i < SIZE / 4; i++)
        words[i] = i;
    scd_operand large = scd_host(SC_INT32, SHAPE(SIZE / 4), words);
    assert_ok(client, scd_put(client, "large", large, NULL));
    assert_true(w.last.sent == SIZE && w.last.send_total == SIZE);

    scd_buffer buffer = {0};
    assert_ok(client, scd_get(client, "large", &buffer, NULL));
    assert_true(w.last.received == SIZE && w.last.receive_total == SIZE);
    assert_true(memcmp(buffer.data, words, SIZE) == 0);

    w.cancel_at = 1;
    assert_status(client, scd_put(client, "cancelled", large, NULL), SCD_ERR_CANCELLED);
    assert_status(client, scd_stat(client, "cancelled", NULL), SCD_ERR_MISSING);
    free(buffer.data);
    free(words);
    scd_client_destroy(client);
}

static void no_daemon_differs_from_a_refusal(void **state)
{
    (void)state;
    short_text folder = scratch_create();
    short_text url = short_format("unix:%s/socket", folder.text);
    scd_client *client = client_open(url.text, OPTIONS(scd_client_options, .token = " secret\r\n"));
    scd_client *stranger = client_open(url.text, NULL);
    assert_status(client, add_one(client), SCD_ERR_UNREACHABLE);
    assert_string_equal(scd_last_reply(client)->message,
                        FORMAT("cannot reach %s: No such file or directory", url.text));

    test_daemon daemon = DAEMON_START("SCATTERD_TOKEN=secret", "--listen", url.text);
    assert_ok(client, scd_info(client));
    assert_status(stranger, scd_info(stranger), SCD_ERR_RESOURCE);
    assert_int_equal(scd_last_reply(stranger)->http, 401);
    daemon_stop(&daemon);
    assert_status(client, add_one(client), SCD_ERR_UNREACHABLE);

    scd_client_destroy(client);
    scd_client_destroy(stranger);
    scratch_remove(folder.text);
}

static void a_malformed_address_is_refused(void **state)
{
    (void)state;
    const char *urls[] = {"127.0.0.1:1",
                          "ftp://127.0.0.1:1",
                          "http://",
                          "http://127.0.0.1:x",
                          "http://127.0.0.1:1/?a",
                          "unix:",
                          FORMAT("unix:/%0200d", 0)};
    for (size_t i = 0; i < SC_COUNT_OF(urls); i++) {
        scd_client *client;
        scd_status status = scd_client_create(OPTIONS(scd_client_options, .url = urls[i]), &client);
        assert_status(client, status, SCD_ERR_INVALID);
        assert_status(client, scd_health(client), SCD_ERR_INVALID);
        assert_string_equal(scd_last_reply(client)->field, "url");
        scd_client_destroy(client);
    }
}

static scd_status ask_with_defaults(void)
{
    scd_client *client;
    scd_client_create(NULL, &client);
    scd_status status = scd_info(client);
    scd_client_destroy(client);
    return status;
}

static void loopback_ignores_the_environments_proxy(void **state)
{
    test_proxy *proxy = proxy_start(url_of(state));
    setenv("http_proxy", proxy_url(proxy), 1);
    setenv("no_proxy", "", 1);
    setenv("NO_PROXY", "", 1);
    setenv("SCATTERD_URL", FORMAT("%s/", url_of(state)), 1);
    assert_int_equal(ask_with_defaults(), SCD_OK);
    assert_int_equal(proxy_report(proxy).connections, 0);
    unsetenv("http_proxy");
    proxy_stop(proxy);
}

static bool kill_in_upload(void *context, const scd_progress *progress)
{
    test_daemon *daemon = context;
    if (progress->sent > 0 && daemon->pid)
        daemon_finish(daemon, SIGKILL, NULL);
    return true;
}

/* Under TLS too, where a write to a closed socket could raise SIGPIPE and end this program. */
static void tls_is_verified(void **state)
{
    (void)state;
    short_text folder = scratch_create();
    short_text certificate = short_format("%s/cert.pem", folder.text);
    REQUIRE(system(FORMAT("cd %s && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
                          " -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
                          " -keyout key.pem -out cert.pem 2>/dev/null",
                          folder.text)) == 0);
    test_daemon daemon = DAEMON_START("SCATTERD_TOKEN=secret", "--tls-cert", certificate.text,
                                      "--tls-key", FORMAT("%s/key.pem", folder.text));
    setenv("SCATTERD_URL", daemon.url, 1);
    setenv("SCATTERD_TOKEN", "secret", 1);
    unsetenv("SCATTERD_CA_FILE");
    assert_int_equal(ask_with_defaults(), SCD_ERR_UNREACHABLE);
    setenv("SCATTERD_CA_FILE", certificate.text, 1);
    assert_int_equal(ask_with_defaults(), SCD_OK);
    unsetenv("SCATTERD_CA_FILE");

    signal(SIGPIPE, SIG_DFL);
    scd_client *client = client_open(
        daemon.url, OPTIONS(scd_client_options, .token = "secret", .ca_file = certificate.text,
                            .progress = kill_in_upload, .progress_context = &daemon));
    void *zeros = calloc(32 * MIB, 1);
    assert_status(client, scd_put(client, "x", scd_host(SC_UINT8, SHAPE(32 * MIB), zeros), NULL),
                  SCD_ERR_INTERRUPTED);
    free(zeros);
    scd_client_destroy(client);
    scratch_remove(folder.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_connection_serves_all_calls),
        cmocka_unit_test(a_call_with_a_body_is_not_sent_again),
        cmocka_unit_test(a_call_without_a_body_is_not_sent_again),
        cmocka_unit_test(a_read_gets_over_a_closed_connection),
        cmocka_unit_test(retries_take_effect_once),
        cmocka_unit_test(a_key_that_may_be_forgotten_is_not_relied_on),
        cmocka_unit_test(a_restart_is_noticed),
        cmocka_unit_test(a_call_applies_once_across_a_restart_with_a_log),
        cmocka_unit_test(by_default_writes_leave_the_keys_to_those_who_retry),
        cmocka_unit_test(silence_is_a_time_out),
        cmocka_unit_test(progress_is_reported_and_may_cancel),
        cmocka_unit_test(no_daemon_differs_from_a_refusal),
        cmocka_unit_test(a_malformed_address_is_refused),
        cmocka_unit_test(loopback_ignores_the_environments_proxy),
        cmocka_unit_test(tls_is_verified),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
