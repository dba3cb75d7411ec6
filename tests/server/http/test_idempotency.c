/* Idempotency-Key and Scatterd-Instance, on the wire. */
#include "support/daemon.h"
#include "support/proxy.h"
#include "support/raw.h"

#define ZERO "{'dtype':'int64','data':[0]}"
#define ADD_ONE                                                                                    \
    "POST /v1/ops/Scatter {'self':'x','dim':0,'index':" ZERO                                       \
    ",'src':1,'reduce':'add','inplace':true}"

static test_daemon served;
static raw_conn *c;

static int start(void **state)
{
    (void)state;
    served = DAEMON_START("--workers", "2", "--max-memory", "64M");
    c = raw_open(served.url);
    EXPECT(c, 201, "PUT /v1/tensors/x " ZERO);
    return 0;
}

static int stop(void **state)
{
    (void)state;
    raw_close(c);
    daemon_stop(&served);
    return 0;
}

static raw_conn *keyed(raw_conn *connection, const char *key)
{
    raw_with(connection, "Idempotency-Key: %s", key);
    return connection;
}

#define EXPECT_KEYED(key, ...) (keyed(c, key), EXPECT(c, __VA_ARGS__))

static int64_t counter(void)
{
    EXPECT(c, 200, "GET /v1/tensors/x?format=values");
    return raw_integer(c, "data.0");
}

static void every_mutating_route_repeats_its_first_answer(void **state)
{
    (void)state;
    EXPECT(c, 201, "POST /v1/ops/Gather/workspace-size {'self':'x','dim':0,'index':" ZERO "}");
    short_text execute =
        short_format("POST /v1/executors/%s/execute?format=raw", raw_string(c, "executor").text);
    const char *const requests[] = {
        ADD_ONE,
        execute.text,
        "PUT /v1/tensors/y " ZERO,
        "PATCH /v1/tensors/y?offset=1 ab",
        "DELETE /v1/tensors/y",
        "POST /v1/tensors " ZERO,
        "POST /v1/streams",
        "POST /v1/ops/Gather/workspace-size {'self':'x','dim':0,'index':" ZERO "}",
    };
    raw_conn *again = raw_open(served.url);
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        assert_in_range(raw_ask(keyed(c, FORMAT("key %zu", i)), "%s", requests[i]), 200, 204);
        assert_int_equal(raw_ask(keyed(again, FORMAT("key %zu", i)), "%s", requests[i]), c->status);
        assert_int_equal(again->size, c->size);
        assert_memory_equal(again->body, c->body, c->size);
        EXPECT_HEADER(again, "ETag", FORMAT("%s", raw_header(c, "ETag").text));
        EXPECT_HEADER(again, "Content-Type", FORMAT("%s", raw_header(c, "Content-Type").text));
        EXPECT_HEADER(again, "Idempotent-Replayed", "true");
    }
    raw_close(again);
    assert_int_equal(counter(), 1);
}

static void a_key_belongs_to_one_request(void **state)
{
    (void)state;
    EXPECT_KEYED("k", 200, "PATCH /v1/tensors/x a");
    static const char *const others[] = {"PATCH /v1/tensors/x b", "PATCH /v1/tensors/x?offset=1 a",
                                         "PUT /v1/tensors/x a", "DELETE /v1/tensors/x"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        raw_ask(keyed(c, "k"), "%s", others[i]);
        EXPECT_REFUSAL(c, 422, 161002, "another request");
    }
    EXPECT_KEYED("k", 200, "GET /v1/tensors/x");
    EXPECT_KEYED(FORMAT("%0256d", 0), 400, ADD_ONE);
    assert_int_equal(counter(), 'a');
}

static void a_refusal_is_not_remembered(void **state)
{
    (void)state;
    EXPECT_KEYED("k", 404, "DELETE /v1/tensors/y");
    EXPECT(c, 201, "PUT /v1/tensors/y " ZERO);
    EXPECT_KEYED("k", 204, "DELETE /v1/tensors/y");
}

static void a_repeat_is_answered_even_if_it_could_not_run(void **state)
{
    (void)state;
    enum { SIZE = 40 << 20 }; /* twice this does not fit */
    char *bytes = test_calloc(SIZE, 1);
    for (int i = 0; i < 2; i++) {
        raw_exchange(keyed(c, "big"), "PUT /v1/tensors/y?dtype=uint8&shape=41943040", bytes, SIZE);
        EXPECT_STATUS(c, 201);
        raw_with(c, "If-None-Match: *");
        EXPECT_KEYED("new", 201, "PUT /v1/tensors/z " ZERO);
    }
    bytes[SIZE - 1] = 1;
    raw_exchange(keyed(c, "big"), "PUT /v1/tensors/y?dtype=uint8&shape=41943040", bytes, SIZE);
    EXPECT_STATUS(c, 422);
    test_free(bytes);
}

static void a_large_answer_is_repeated_as_meta(void **state)
{
    (void)state;
    EXPECT(c, 201, "PUT /v1/tensors/x2 {'dtype':'int64','shape':[100000],'fill':0}");
    const char *call = "{'self':'x2','dim':0,'index':" ZERO ",'src':1,'reduce':'add'";
    EXPECT_KEYED("k", 200, "POST /v1/ops/Scatter?format=raw %s,'inplace':true}", call);
    assert_int_equal(c->size, 800000);
    EXPECT_KEYED("k", 200, "POST /v1/ops/Scatter?format=raw %s,'inplace':true}", call);
    EXPECT_JSON(c, "{'output':{'name':'x2','dtype':'int64','shape':[100000]}}");
    EXPECT_HEADER(c, "Content-Type", "application/json");
    assert_null(raw_member(c, "output.data"));

    /* A call that changed nothing can simply be run again. */
    for (int i = 0; i < 2; i++) {
        EXPECT_KEYED("pure", 200, "POST /v1/ops/Scatter?format=values %s}", call);
        assert_int_equal(raw_integer(c, "output.data.0"), 2);
    }
}

static void a_lost_reply_does_not_add_twice(void **state)
{
    (void)state;
    test_proxy *proxy = proxy_start(served.url);
    raw_conn *relayed = raw_open(proxy_url(proxy));
    proxy_break(proxy, PROXY_CUT_BEFORE_REPLY, 1);
    assert_int_equal(raw_ask(keyed(relayed, "k"), ADD_ONE), 0);
    assert_int_equal(counter(), 1);
    assert_int_equal(raw_ask(keyed(relayed, "k"), ADD_ONE), 200);
    assert_int_equal(counter(), 1);
    raw_close(relayed);
    proxy_stop(proxy);
}

static void repeats_wait_for_a_call_whose_client_has_gone(void **state)
{
    (void)state;
    enum { CLIENTS = 8 };
    static const char call[] =
        "{\"self\":\"x\",\"dim\":0,\"src\":1,\"reduce\":\"add\",\"inplace\":true,"
        "\"index\":{\"tensor\":\"i\",\"shape\":[1000000],\"strides\":[0]}}";
    EXPECT(c, 201, "PUT /v1/tensors/i " ZERO);
    raw_conn *clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = raw_open(served.url);
        raw_send_head(keyed(clients[i], "k"), "POST /v1/ops/Scatter", (int64_t)strlen(call));
        raw_send(clients[i], call, strlen(call));
    }
    for (int i = 0; i < CLIENTS; i++) {
        if (i % 2 == 1)
            assert_int_equal(raw_read(clients[i]), 200);
        raw_close(clients[i]);
    }
    assert_int_equal(counter(), 1000000);
}

static void a_stream_failure_reaches_the_repeat_too(void **state)
{
    (void)state;
    EXPECT(c, 201, "POST /v1/streams");
    short_text stream = raw_string(c, "stream");
    EXPECT(c, 202,
           "POST /v1/ops/Scatter {'self':'x','dim':0,'index':{'dtype':'int32','data':[9]},"
           "'src':1,'inplace':true,'stream':'%s'}",
           stream.text);
    EXPECT_KEYED("k", 400, "POST /v1/streams/%s/synchronize", stream.text);
    EXPECT_KEYED("k", 400, "POST /v1/streams/%s/synchronize", stream.text);
    EXPECT_KEYED("next", 200, "POST /v1/streams/%s/synchronize", stream.text);
}

static void a_full_table_refuses_new_keys_and_keeps_the_old(void **state)
{
    (void)state;
    raw_close(c);
    daemon_stop(&served);
    served = DAEMON_START("--idempotency-memory", "4K");
    c = raw_open(served.url);
    EXPECT(c, 201, "PUT /v1/tensors/x " ZERO);
    int done = 0;
    while (done < 100 && raw_ask(keyed(c, FORMAT("%d", done)), ADD_ONE) == 200)
        done++;
    EXPECT_REFUSAL(c, 503, 361001, "--idempotency-memory");
    EXPECT_HEADER(c, "Retry-After", "1");
    EXPECT_KEYED("0", 200, ADD_ONE);
    EXPECT(c, 200, ADD_ONE);
    assert_int_equal(counter(), done + 1);
}

static void another_instance_is_refused(void **state)
{
    (void)state;
    raw_with(c, "Scatterd-Instance: %s", raw_header(c, "Scatterd-Instance").text);
    EXPECT(c, 200, ADD_ONE);
    raw_with(c, "Scatterd-Instance: 0123");
    EXPECT_ERROR(c, 409, 161002, "0123", ADD_ONE);
    assert_int_equal(counter(), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_mutating_route_repeats_its_first_answer),
        TEST(a_key_belongs_to_one_request),
        TEST(a_refusal_is_not_remembered),
        TEST(a_repeat_is_answered_even_if_it_could_not_run),
        TEST(a_large_answer_is_repeated_as_meta),
        TEST(a_lost_reply_does_not_add_twice),
        TEST(repeats_wait_for_a_call_whose_client_has_gone),
        TEST(a_stream_failure_reaches_the_repeat_too),
        TEST(a_full_table_refuses_new_keys_and_keeps_the_old),
        TEST(another_instance_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
