/* The C client against a server that is not a scatterd, or not a sound one. */
#include "support/fixture.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define OURS "Scatterd-Instance: 1\r\n"
#define TWO_BYTES OURS "Scatterd-Dtype: int8\r\nScatterd-Shape: 2\r\n"

typedef struct canned {
    int http; /* 0: the body alone */
    const char *headers;
    const char *body;
} canned;

typedef struct impostor {
    int listener;
    const canned *replies; /* one for each connection */
    size_t count;
} impostor;

static void *serve(void *argument)
{
    const impostor *server = argument;
    for (const canned *reply = server->replies; reply < server->replies + server->count; reply++) {
        int fd = accept(server->listener, NULL, NULL);
        char request[4096];
        REQUIRE(fd >= 0 && recv(fd, request, sizeof request, 0) > 0);
        short_text head = short_format("HTTP/1.1 %d X\r\n%sConnection: close\r\n\r\n", reply->http,
                                       reply->headers);
        raw_write_all(fd, head.text, reply->http ? strlen(head.text) : 0);
        raw_write_all(fd, reply->body, strlen(reply->body));
        close(fd);
    }
    return NULL;
}

typedef scd_status call_fn(scd_client *client);

static scd_status against(const canned *replies, size_t count, call_fn *call)
{
    short_text folder = scratch_create();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%.90s/socket", folder.text);
    impostor server = {socket(AF_UNIX, SOCK_STREAM, 0), replies, count};
    REQUIRE(bind(server.listener, (struct sockaddr *)&address, sizeof address) == 0);
    pthread_t thread;
    REQUIRE(listen(server.listener, 1) == 0 && pthread_create(&thread, NULL, serve, &server) == 0);

    scd_client *client = client_open(FORMAT("unix:%s", address.sun_path),
                                     OPTIONS(scd_client_options, .retries = count > 1));
    scd_status status = call(client);
    scd_client_destroy(client);
    pthread_join(thread, NULL);
    close(server.listener);
    scratch_remove(folder.text);
    return status;
}

static scd_status download(scd_client *client)
{
    return scd_get(client, "x", &(scd_buffer){.data = (char[2]){0}, .capacity = 2}, NULL);
}

static scd_status describe(scd_client *client)
{
    return scd_stat(client, "x", NULL);
}

static scd_status list(scd_client *client)
{
    const scd_page *page;
    return scd_list(client, NULL, NULL, 0, &page);
}

static scd_status create_stream(scd_client *client)
{
    scd_stream *stream;
    return scd_stream_create(client, &stream);
}

static scd_status plan(scd_client *client)
{
    scd_executor *executor;
    scd_operand x = scd_stored("x");
    return scd_gather_nd_get_workspace_size(client, x, x, x, NULL, NULL, &executor);
}

static scd_status export_all(scd_client *client)
{
    return scd_export(client, NULL, STDOUT_FILENO);
}

static void an_unusable_reply_is_an_error(void **state)
{
    (void)state;
    static const struct {
        call_fn *call;
        canned reply;
    } rows[] = {
        {scd_health, {0, "", "SSH-2.0-OpenSSH\r\n"}},
        {scd_health, {200, "", "<html>"}},
        {scd_health, {502, "", "<html>"}},
        {scd_health, {400, OURS, "{\"error\": \"no\", \"code\": 0}"}},
        {download, {200, TWO_BYTES, "a"}},
        {download, {200, TWO_BYTES, "abc"}},
        {download, {200, OURS "Scatterd-Dtype: int8\r\nScatterd-Shape: -2\r\n", "ab"}},
        {download, {200, OURS, "{}"}},
        {describe, {200, OURS, ""}},
        {describe, {200, OURS, "{\"dtype\": \"int8\", \"shape\": [1,1,1,1,1,1,1,1,1]}"}},
        {describe, {200, OURS, "{\"dtype\": \"int8\", \"shape\": [], \"metadata\": {\"a\": 1}}"}},
        {list, {200, OURS, "{\"tensors\": [{\"dtype\": \"int8\", \"shape\": []}, 7]}"}},
        {list, {200, OURS, "{}"}},
        {export_all, {200, OURS, "it ends where the connection does"}},
        {create_stream, {201, OURS, "{\"stream\": 7}"}},
        {plan, {201, OURS, "{\"executor\": \"e\", \"workspace_size\": 0}"}},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        scd_status status = against(&rows[i].reply, 1, rows[i].call);
        if (status != SCD_ERR_REPLY)
            fail_msg("row %zu gives status %d", i, status);
    }
    assert_int_equal(against(&(canned){200, TWO_BYTES, "ab"}, 1, download), SCD_OK);
}

static void a_busy_daemon_is_asked_again(void **state)
{
    (void)state;
    const canned fine = {200, OURS "Scatterd-Store: 1\r\n",
                         "{\"limits\": {\"idempotency_ttl\": 300}}"};
    const canned busy = {503, OURS, "{\"error\": \"busy\", \"code\": 361001}"};
    const canned gateway = {504, "", "<html>"};
    assert_int_equal(against((canned[]){busy, fine}, 2, scd_ready), SCD_OK);
    /* The first reply is to the request that learns how long keys are kept. */
    assert_int_equal(against((canned[]){fine, busy, fine}, 3, scd_snapshot), SCD_OK);
    assert_int_equal(against((canned[]){fine, busy, busy}, 3, scd_snapshot), SCD_ERR_RESOURCE);
    assert_int_equal(against((canned[]){fine, gateway, busy}, 3, scd_snapshot),
                     SCD_ERR_INTERRUPTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unusable_reply_is_an_error),
        cmocka_unit_test(a_busy_daemon_is_asked_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
