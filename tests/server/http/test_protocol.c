/* The corners of HTTP itself. */
#include "support/daemon.h"
#include "support/raw.h"

#include <strings.h>

#define TENSOR "{'dtype':'uint8','data':[97,98,99,100]}"

static test_daemon served;
static raw_conn *c;

static int start(void **state)
{
    (void)state;
    served = DAEMON_START("--log-level", "debug");
    c = raw_open(served.url);
    EXPECT(c, 201, "PUT /v1/tensors/x " TENSOR);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    raw_close(c);
    daemon_stop(&served);
    return 0;
}

static void send_text(const char *text)
{
    assert_true(raw_send(c, text, strlen(text)));
}

static void send_in_chunks(const char *line, const char *body, size_t size, size_t piece)
{
    raw_with(c, "Transfer-Encoding: chunked");
    raw_send_head(c, line, -1);
    for (size_t sent = 0; sent < size; sent += piece) {
        size_t next = size - sent < piece ? size - sent : piece;
        send_text(FORMAT("%zx\r\n", next));
        raw_send(c, body + sent, next);
        send_text("\r\n");
    }
    send_text("0\r\n\r\n");
    raw_read(c);
}

static void every_kind_of_body_may_be_chunked(void **state)
{
    (void)state;
    static const char *const uploads[][2] = {
        {"PUT /v1/tensors/c?dtype=uint8&shape=4", "abcd"},
        {"PUT /v1/tensors/c", "{\"data\":\"YWJjZA==\",\"shape\":[4],\"dtype\":\"uint8\"}"},
        {"PUT /v1/tensors/c", "\xEF\xBB\xBF{\"dtype\":\"uint8\",\r\n\"data\":[97,98,99,100]}\r\n"},
        {"PATCH /v1/tensors/c?offset=0", "abcd"},
    };
    for (size_t i = 0; i < sizeof uploads / sizeof *uploads; i++) {
        raw_ask(c, "PUT /v1/tensors/c?dtype=uint8&shape=4 ....");
        send_in_chunks(uploads[i][0], uploads[i][1], strlen(uploads[i][1]), 1);
        EXPECT_STATUS(c, 200);
        EXPECT(c, 200, "GET /v1/tensors/c?format=raw");
        assert_string_equal(c->body, "abcd");
    }
    send_in_chunks(uploads[0][0], "abc", 3, 2);
    EXPECT_STATUS(c, 400);
    send_in_chunks(uploads[0][0], "abcde", 5, 2);
    EXPECT_STATUS(c, 400);

    /* Long enough to outgrow its buffer several times. */
    char *call;
    int size = asprintf(&call,
                        "{\"self\":\"x\",\"dim\":0,"
                        "\"index\":{\"dtype\":\"int32\",\"data\":[3,%600000s0]}}",
                        "");
    send_in_chunks("POST /v1/ops/Gather?format=raw", call, (size_t)size, 5000);
    assert_string_equal(c->body, "da");
    free(call);
}

static void a_client_that_expects_100_is_told_in_time(void **state)
{
    (void)state;
    raw_with(c, "Expect: 100-continue");
    raw_send_head(c, "PUT /v1/tensors/e?dtype=uint8&shape=2", 2);
    assert_int_equal(raw_read_head(c), 100);
    send_text("ab");
    assert_int_equal(raw_read(c), 201);

    static const struct {
        const char *line;
        int status;
    } refused[] = {
        {"PUT /v1/tensors/e?dtype=uint8&shape=3", 400},
        {"PUT /v1/tensors/.e", 400},
        {"PATCH /v1/tensors/e", 400},
        {"PATCH /v1/tensors/none", 404},
        {"POST /v1/ops/None", 404},
    };
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        raw_with(c, "Expect: 100-continue");
        raw_send_head(c, refused[i].line, 2 << 20);
        assert_int_equal(raw_read(c), refused[i].status);
    }
}

static void a_body_without_a_clear_end_closes_the_connection(void **state)
{
    (void)state;
    static const char *const framings[] = {
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Content-Length: 5\r\nContent-Length: 6",
        "Transfer-Encoding: gzip",
    };
    for (size_t i = 0; i < sizeof framings / sizeof *framings; i++) {
        raw_with(c, "%s", framings[i]);
        raw_send_head(c, "DELETE /v1/tensors/x", -1);
        raw_read(c);
        assert_true(c->status == 400 || c->status == 501); /* the latter from libmicrohttpd 1.0 */
        EXPECT_HEADER(c, "Connection", "close");
    }
    raw_with(c, "Content-Encoding: gzip");
    EXPECT_ERROR(c, 415, 161002, "gzip", "PATCH /v1/tensors/x ab");
    EXPECT_HEADER(c, "Accept-Encoding", "identity");
    raw_with(c, "Content-Encoding: gzip\r\nContent-Encoding: br");
    EXPECT_ERROR(c, 415, 161002, "gzip, br", "POST /v2/models/Gather/infer {}");
    EXPECT_HEADER(c, "Accept-Encoding", "gzip, deflate");
    EXPECT(c, 200, "GET /v1/tensors/x");
}

static void pipelined_requests_are_answered_in_order(void **state)
{
    (void)state;
    static const char large[] = "{\"dtype\":\"int8\",\"shape\":[9000000],\"fill\":1}";
    send_text(
        FORMAT("PUT /v1/tensors/p HTTP/1.1\r\nHost: localhost\r\nContent-Length: %zu\r\n\r\n%s"
               "PUT /nowhere HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\nab"
               "HEAD /v1/tensors/p?format=raw HTTP/1.1\r\nHost: localhost\r\n\r\n"
               "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
               "HEAD /v1/tensors/p?format=values HTTP/1.1\r\nHost: localhost\r\n\r\n",
               strlen(large), large));
    assert_int_equal(raw_read(c), 201);
    assert_int_equal(raw_read(c), 404);
    assert_int_equal(raw_read_head(c), 200);
    EXPECT_HEADER(c, "Content-Length", "9000000");
    assert_int_equal(raw_read(c), 200);
    assert_int_equal(raw_read_head(c), 200);
    /* Either the connection ends, or no stray chunk is left on it. */
    if (strcasecmp(raw_header(c, "Connection").text, "close") != 0)
        EXPECT(c, 200, "GET /healthz");
    raw_hang_up(c);
}

static void paths_are_split_before_they_are_decoded(void **state)
{
    (void)state;
    EXPECT(c, 200, "GET /v1/tensors/%%78?form%%61t=r%%61w&");
    assert_string_equal(c->body, "abcd");
    EXPECT(c, 200, "GET %s/v1/tensors/x", served.url);
    EXPECT(c, 404, "GET /v1%%2Ftensors%%2Fx");
    EXPECT_ERROR(c, 400, 161002, "a/b", "PUT /v1/tensors/a%%2Fb " TENSOR);
    EXPECT_ERROR(c, 400, 161002, "%00", "DELETE /v1/tensors/x%%00y");
    EXPECT_ERROR(c, 400, 161002, "twice", "GET /v1/tensors/x?format=raw&format=npy");
    EXPECT_ERROR(c, 400, 161002, "format", "GET /v1/tensors/x?fromat=raw");
    EXPECT_ERROR(c, 400, 161002, "verbose", "GET /v1?verbose");
    EXPECT_ERROR(c, 400, 161002, "priority", "POST /v1/streams {'priority':1}");
    EXPECT_ERROR(c, 405, 161002, "OPTIONS", "OPTIONS /v1/tensors/x");
    EXPECT_HEADER(c, "Allow", "GET, HEAD, PUT, PATCH, DELETE");
}

static void a_range_of_another_version_gives_the_whole(void **state)
{
    (void)state;
    EXPECT(c, 200, "GET /v1/tensors/x?format=meta");
    raw_with(c, "If-Range: %s", raw_header(c, "ETag").text);
    raw_with(c, "Range: bytes=2-");
    EXPECT(c, 206, "GET /v1/tensors/x?format=raw");
    assert_string_equal(c->body, "cd");
    raw_with(c, "If-Range: \"old\"");
    raw_with(c, "Range: bytes=2-");
    EXPECT(c, 200, "GET /v1/tensors/x?format=raw");
    assert_string_equal(c->body, "abcd");
}

static void expect_x_unchanged(void)
{
    EXPECT(c, 200, "GET /v1/tensors/x?format=raw");
    assert_string_equal(c->body, "abcd");
}

static void the_lines_of_a_list_are_one_header(void **state)
{
    (void)state;
    EXPECT(c, 200, "GET /v1/tensors/x?format=meta");
    short_text etag = raw_header(c, "ETag");
    raw_with(c, "If-None-Match: \"a\"\r\nif-none-match:\r\nIF-NONE-MATCH: %s", etag.text);
    EXPECT(c, 412, "PATCH /v1/tensors/x zz");
    raw_with(c, "If-Match: \"a\"\r\nIf-Match: %s\r\nIf-Match: \"b\"", etag.text);
    expect_x_unchanged();
    raw_with(c, "Range: bytes=2-\r\nIf-Range: %s \t", etag.text);
    EXPECT(c, 206, "GET /v1/tensors/x?format=raw");
}

static void a_head_of_too_many_pieces_is_refused_at_once(void **state)
{
    (void)state;
    static const struct {
        const char *start, *piece, *end;
        int status;
    } heads[] = {
        {"GET /v1?", "a=1&", " HTTP/1.1\r\nHost: localhost\r\n\r\n", 400},
        {"GET /v1?", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", " HTTP/1.0\r\n\r\n", 414},
        {"GET /v1 HTTP/1.0\r\n", "A: 1\r\n", "\r\n", 431},
        {"GET /v1 HTTP/1.0\r\nCookie: ", "a=1; ", "b=1\r\n\r\n", 431},
    };
    for (size_t i = 0; i < sizeof heads / sizeof *heads; i++) {
        static char text[80000];
        char *end = stpcpy(text, heads[i].start);
        for (int count = 0; count < 2000; count++)
            end = stpcpy(end, heads[i].piece);
        stpcpy(end, heads[i].end);
        send_text(text);
        assert_int_equal(raw_read_head(c), heads[i].status);
        raw_hang_up(c);
    }
}

static void an_ambiguous_head_is_refused(void **state)
{
    (void)state;
    static const char *const heads[] = {
        "Host: localhost\r\nHost: localhost",
        "Idempotency-Key: a\r\nIdempotency-Key: b",
        "Authorization: Bearer a\r\nAuthorization: Bearer b",
        "Inference-Header-Content-Length: 1\r\nInference-Header-Content-Length: 2",
        "If-Match : \"other\"",
        "Content-Range: bytes 2-3/4",
    };
    for (size_t i = 0; i < sizeof heads / sizeof *heads; i++) {
        raw_with(c, "%s", heads[i]);
        EXPECT(c, 400, "PATCH /v1/tensors/x zz");
        raw_with(c, "%s", heads[i]);
        EXPECT(c, 400, "PUT /v1/tensors/x?dtype=uint8&shape=2 zz");
    }
    /* A folded line is either refused or read, depending on libmicrohttpd. */
    raw_with(c, "If-None-Match:\r\n *");
    raw_ask(c, "PATCH /v1/tensors/x zz");
    assert_true(c->status == 400 || c->status == 412);
    expect_x_unchanged();

    raw_with(c, "Idempotency-Key: same\r\nIdempotency-Key: same\r\nX-Empty:");
    EXPECT(c, 201, "POST /v1/streams");
    send_text("GET /healthz HTTP/1.1\r\n\r\n");
    assert_int_equal(raw_read(c), 400);
    EXPECT(c, 200, "GET /healthz");
    send_text("GET /healthz HTTP/1.0\r\n\r\n");
    assert_int_equal(raw_read(c), 200);
    raw_hang_up(c);
}

static void a_condition_on_what_has_no_tag_fails(void **state)
{
    (void)state;
    EXPECT(c, 201, "POST /v1/streams");
    short_text path = short_format("/v1/streams/%s", json_string_value(raw_member(c, "stream")));
    raw_with(c, "If-Match: \"a\"");
    EXPECT(c, 412, "DELETE %s", path.text);
    raw_with(c, "If-None-Match: *");
    EXPECT(c, 412, "DELETE %s", path.text);
    raw_with(c, "If-Match: *");
    EXPECT(c, 204, "DELETE %s", path.text);
}

static void a_304_announces_no_other_length_than_the_200s(void **state)
{
    (void)state;
    static const char *const formats[] = {"base64", "meta", "npy", "raw", "values"};
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        EXPECT(c, 200, "GET /v1/tensors/x?format=%s", formats[i]);
        short_text length = raw_header(c, "Content-Length");
        raw_with(c, "If-None-Match: %s", raw_header(c, "ETag").text);
        EXPECT(c, 304, "GET /v1/tensors/x?format=%s", formats[i]);
        EXPECT_HEADER(c, "Content-Length", strcmp(formats[i], "values") == 0 ? "" : length.text);
        EXPECT_HEADER(c, "Transfer-Encoding", "");
    }
    expect_x_unchanged();
}

static void head_ignores_a_range(void **state)
{
    (void)state;
    static const char *const ranges[] = {"bytes=1-2", "bytes=9-"};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        raw_with(c, "Range: %s", ranges[i]);
        raw_send_head(c, "HEAD /v1/tensors/x?format=raw", -1);
        assert_int_equal(raw_read_head(c), 200);
        EXPECT_HEADER(c, "Content-Length", "4");
        EXPECT_HEADER(c, "Content-Range", "");
    }
}

static void a_clients_text_stays_text(void **state)
{
    (void)state;
    EXPECT(c, 400, "GET /v1/tensors/x?%%0d%%0aX-Forged:%%20%%ff%%22=1");
    assert_non_null(c->json);
    EXPECT_HEADER(c, "X-Forged", "");
    EXPECT(c, 404, "GET /\x1b[2J\xff");
    assert_non_null(c->json);
    EXPECT(c, 200, "GET /healthz");
    char *log = daemon_log(&served);
    assert_contains(log, "/\\x1b[2J\\xff");
    free(log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_body_may_be_chunked),
        cmocka_unit_test(a_client_that_expects_100_is_told_in_time),
        cmocka_unit_test(a_body_without_a_clear_end_closes_the_connection),
        cmocka_unit_test(pipelined_requests_are_answered_in_order),
        cmocka_unit_test(paths_are_split_before_they_are_decoded),
        cmocka_unit_test(a_range_of_another_version_gives_the_whole),
        cmocka_unit_test(the_lines_of_a_list_are_one_header),
        cmocka_unit_test(a_head_of_too_many_pieces_is_refused_at_once),
        cmocka_unit_test(an_ambiguous_head_is_refused),
        cmocka_unit_test(a_condition_on_what_has_no_tag_fails),
        cmocka_unit_test(a_304_announces_no_other_length_than_the_200s),
        cmocka_unit_test(head_ignores_a_range),
        cmocka_unit_test(a_clients_text_stays_text),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
