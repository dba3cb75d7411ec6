/* Tokens, TLS, Unix sockets, and keeping web pages out. */
#include "support/daemon.h"
#include "support/raw.h"

#include <scatterd/client.h>

#include <signal.h>
#include <unistd.h>

static void expect_no_start(test_daemon daemon, const char *part)
{
    char *log;
    assert_false(daemon_ready(&daemon));
    assert_int_equal(daemon_finish(&daemon, 0, &log), 1);
    assert_contains(log, part);
    free(log);
}

static void a_token_guards_all_but_the_probes(void **state)
{
    (void)state;
    test_daemon daemon = DAEMON_START("SCATTERD_TOKEN=s3cret");
    raw_conn *c = raw_open(daemon.url);
    EXPECT(c, 200, "GET /healthz");
    EXPECT(c, 200, "GET /readyz");
    static const char *const guarded[] = {"GET /v1", "GET /nowhere", "POST /healthz", "GET /%zz",
                                          "PUT /v1/tensors/x {'dtype':'int8','data':[1]}"};
    for (size_t i = 0; i < sizeof guarded / sizeof *guarded; i++) {
        EXPECT_ERROR(c, 401, 361001, "Bearer", "%s", guarded[i]);
        EXPECT_HEADER(c, "WWW-Authenticate", "Bearer");
    }
    static const char *const wrong[] = {"Bearer s3cre",   "Bearer s3crett", "Bearer S3CRET",
                                        "Basic s3cret",   "s3cret",         "Bearer ",
                                        "Bearer s3cret x"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        raw_with(c, "Authorization: %s", wrong[i]);
        EXPECT(c, 401, "GET /v1");
    }

    /* A page cannot know the token, so with it any Host and Origin will do. */
    raw_with(c, "Authorization: bearer  s3cret");
    raw_with(c, "Host: tables.example");
    raw_with(c, "Origin: https://app.example");
    EXPECT(c, 404, "GET /v1/tensors/x");
    raw_close(c);
    daemon_stop(&daemon);
}

static void a_token_file_may_come_from_any_editor(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
    } files[] = {
        {"xyz", 3},
        {"xyz\n", 4},
        {"\xEF\xBB\xBFxyz\r\n", 8},
        {"\xFF\xFEx\0y\0z\0\r\0\n\0", 12},
        {"\xFE\xFF\0x\0y\0z", 8},
        {"x\0y\0z\0", 6},
        {"\0x\0y\0z", 6},
        {"\xFF\xFEx\0y\0z\0\n", 9},
        {"\xFF\xFE\0\0x\0\0\0y\0\0\0z\0\0\0", 16},
        {"xyz\0", 4},
    };
    short_text folder = scratch_create();
    short_text path = short_format("%s/token", folder.text);
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        write_file(path.text, files[i].bytes, files[i].size);
        test_daemon daemon = DAEMON_START("SCATTERD_TOKEN=other", "--token-file", path.text);
        raw_conn *c = raw_open(daemon.url);
        raw_with(c, "Authorization: Bearer xyz");
        EXPECT(c, 200, "GET /v1");
        raw_with(c, "Authorization: Bearer other");
        EXPECT(c, 401, "GET /v1");
        raw_close(c);
        daemon_stop(&daemon);
    }
    write_file(path.text, "\n", 1);
    expect_no_start(DAEMON_SPAWN("--token-file", path.text), "has 0 characters");
    write_file(path.text, "a\nb\n", 4);
    expect_no_start(DAEMON_SPAWN("--token-file", path.text), "one line");
    scratch_remove(folder.text);
    expect_no_start(DAEMON_SPAWN("--token-file", path.text), path.text);
}

static void without_a_token_web_pages_are_refused(void **state)
{
    (void)state;
    test_daemon daemon = DAEMON_START("--allow-hosts", "proxy.test,app.test");
    raw_conn *c = raw_open(daemon.url);
    static const struct {
        const char *host, *origin;
        int status;
    } cases[] = {
        {"localhost:1", NULL, 200},
        {"LOCALHOST", NULL, 200},
        {"127.0.0.2:1", NULL, 200},
        {"[::1]:1", NULL, 200},
        {"proxy.test:443", NULL, 200},
        {"page.test", NULL, 403},
        {"localhost.page.test", NULL, 403},
        {"127.0.0.1.page.test:1", NULL, 403},
        {"localhost:1@page.test", NULL, 403},
        {"localhost:1", "http://localhost:1", 200},
        {"localhost:1", "https://app.test", 200},
        {"localhost:1", "http://localhost:2", 403},
        {"localhost:1", "http://page.test", 403},
        {"localhost:1", "null", 403},
        {"page.test:1", "http://page.test:1", 403},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        raw_with(c, "Host: %s", cases[i].host);
        if (cases[i].origin)
            raw_with(c, "Origin: %s", cases[i].origin);
        EXPECT(c, cases[i].status, "GET /v1");
    }
    raw_with(c, "Origin: http://page.test");
    EXPECT_ERROR(c, 403, 361001, "page.test", "PUT /v1/tensors/x {'dtype':'int8','data':[1]}");
    EXPECT(c, 404, "GET /v1/tensors/x");
    raw_close(c);
    daemon_stop(&daemon);
}

static void a_unix_socket_is_taken_over_only_from_the_dead(void **state)
{
    (void)state;
    short_text folder = scratch_create();
    short_text address = short_format("unix:%s/socket", folder.text);
    test_daemon first = DAEMON_START("--listen", address.text);
    assert_string_equal(first.url, address.text);
    expect_no_start(DAEMON_SPAWN("--listen", address.text), "cannot listen");
    daemon_finish(&first, SIGKILL, NULL);

    test_daemon second = DAEMON_START("--listen", address.text);
    raw_conn *c = raw_open(second.url);
    raw_with(c, "Host: anything");
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'int8','data':[1]}");
    raw_close(c);
    daemon_stop(&second);
    const char *path = address.text + strlen("unix:");
    assert_int_not_equal(access(path, F_OK), 0);

    write_file(path, "mine", 4);
    expect_no_start(DAEMON_SPAWN("--listen", address.text), "cannot listen");
    assert_int_equal(access(path, F_OK), 0);
    scratch_remove(folder.text);
}

static void round_trip_over_tls(const char *url, const char *authority)
{
    enum { SIZE = 600000 };
    scd_client *client;
    scd_client_options options = {.size = sizeof options, .url = url, .ca_file = authority};
    assert_int_equal(scd_client_create(&options, &client), SCD_OK);
    unsigned char *bytes = test_malloc(SIZE);
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (unsigned char)(i % 251);
    scd_operand tensor = scd_host(SC_UINT8, 1, (int64_t[]){SIZE}, bytes);
    assert_int_equal(scd_put(client, "x", tensor, NULL), SCD_OK);
    scd_buffer back = {0};
    assert_int_equal(scd_get(client, "x", &back, NULL), SCD_OK);
    assert_memory_equal(back.data, bytes, SIZE);
    assert_int_equal(scd_fetch(client, "/v1/tensors/x?format=values"), SCD_OK);
    assert_contains(scd_last_reply(client)->text, "[0,1,2,");
    assert_int_equal(scd_put(client, "no name", tensor, NULL), SCD_ERR_INVALID);
    free(back.data);
    test_free(bytes);
    scd_client_destroy(client);
}

static void tls_serves_those_who_trust_the_certificate(void **state)
{
    (void)state;
    short_text folder = scratch_create();
    short_text cert = short_format("%s/cert.pem", folder.text);
    short_text key = short_format("%s/key.pem", folder.text);
    REQUIRE(system(FORMAT("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
                          "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -out '%s' "
                          "-keyout '%s' 2>/dev/null",
                          cert.text, key.text)) == 0);
    expect_no_start(DAEMON_SPAWN("--tls-cert", cert.text), "go together");
    expect_no_start(DAEMON_SPAWN("--tls-cert", key.text, "--tls-key", cert.text), "PEM");

    test_daemon daemon = DAEMON_START("--tls-cert", cert.text, "--tls-key", key.text);
    assert_contains(daemon.url, "https://127.0.0.1:");
    round_trip_over_tls(daemon.url, cert.text);

    raw_conn *c = raw_open(FORMAT("http%s", daemon.url + strlen("https")));
    assert_int_equal(raw_ask(c, "GET /healthz"), 0);
    raw_close(c);
    daemon_stop(&daemon);
    scratch_remove(folder.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_guards_all_but_the_probes),
        cmocka_unit_test(a_token_file_may_come_from_any_editor),
        cmocka_unit_test(without_a_token_web_pages_are_refused),
        cmocka_unit_test(a_unix_socket_is_taken_over_only_from_the_dead),
        cmocka_unit_test(tls_serves_those_who_trust_the_certificate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
