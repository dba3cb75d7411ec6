/* Streams: order, failures, and what happens to operands while calls wait. */
#include "support/fixture.h"

#define UPDATE "'self': 'x', 'dim': 0, 'inplace': true"
#define AT(position) "'index': {'dtype': 'int32', 'data': [" #position "]}"

static short_text create_stream(raw_conn *c)
{
    EXPECT(c, 201, "POST /v1/streams");
    return raw_string(c, "stream");
}

static void enqueue(raw_conn *c, const short_text *stream, const char *fields)
{
    EXPECT(c, 202, "POST /v1/ops/Scatter {%s, 'stream': '%s'}", fields, stream->text);
}

static int synchronize(raw_conn *c, const short_text *stream)
{
    return raw_ask(c, "POST /v1/streams/%s/synchronize", stream->text);
}

/* Long enough that what is queued behind it is as good as sure to be waiting still. */
static void keep_busy(raw_conn *c, const short_text *stream)
{
    STORE(c, "busy", "float32", "[0]");
    STORE(c, "zero", "int32", "[0]");
    enqueue(c, stream,
            "'self': 'busy', 'dim': 0, 'src': 1, 'reduce': 'add', 'inplace': true,"
            " 'index': {'tensor': 'zero', 'shape': [2000000], 'strides': [0]}");
}

static void calls_run_in_order(void **state)
{
    raw_conn *c = raw_of(state);
    short_text stream = create_stream(c);
    assert_int_equal(synchronize(c, &stream), 200);
    STORE(c, "x", "int64", "[0]");
    keep_busy(c, &stream);
    for (int digit = 1; digit <= 9; digit++) {
        enqueue(c, &stream, UPDATE ", " AT(0) ", 'reduce': 'mul', 'src': 10");
        enqueue(c, &stream, FORMAT(UPDATE ", " AT(0) ", 'reduce': 'add', 'src': %d", digit));
    }
    assert_int_equal(synchronize(c, &stream), 200);
    EXPECT_VALUES(c, "x", "[123456789]");
}

static void a_later_call_reads_what_an_earlier_one_creates(void **state)
{
    raw_conn *c = raw_of(state);
    short_text stream = create_stream(c);
    STORE(c, "x", "int8", "[0, 0]");
    keep_busy(c, &stream);
    enqueue(c, &stream, "'self': 'x', 'dim': 0, " AT(0) ", 'src': 1, 'out': 'step1'");
    enqueue(c, &stream, "'self': 'step1', 'dim': 0, " AT(1) ", 'src': 2, 'out': 'step2'");
    assert_int_equal(synchronize(c, &stream), 200);
    EXPECT_VALUES(c, "step2", "[1, 2]");
}

static void a_failure_skips_the_rest_and_is_reported_once(void **state)
{
    raw_conn *c = raw_of(state);
    short_text stream = create_stream(c);
    short_text other = create_stream(c);
    STORE(c, "x", "int8", "[0, 0, 0, 0]");
    enqueue(c, &stream, UPDATE ", " AT(0) ", 'src': 1");
    enqueue(c, &stream, UPDATE ", " AT(7) ", 'src': 1");
    enqueue(c, &stream, UPDATE ", " AT(8) ", 'src': 1");
    enqueue(c, &stream, UPDATE ", " AT(1) ", 'src': 1");
    enqueue(c, &other, UPDATE ", " AT(2) ", 'src': 1");
    assert_int_equal(synchronize(c, &other), 200);

    EXPECT(c, 200, "GET /v1/streams/%s", stream.text);
    synchronize(c, &stream);
    EXPECT_REFUSAL(c, 400, INVALID, "index[0] is 7");
    EXPECT_JSON(c, "{'field': 'index'}");
    assert_int_equal(synchronize(c, &stream), 200);

    enqueue(c, &stream, UPDATE ", " AT(3) ", 'src': 1");
    assert_int_equal(synchronize(c, &stream), 200);
    EXPECT_VALUES(c, "x", "[1, 0, 1, 1]");
}

static void the_result_must_be_stored(void **state)
{
    raw_conn *c = raw_of(state);
    short_text stream = create_stream(c);
    STORE(c, "x", "int8", "[0]");
    EXPECT_ERROR(
        c, 400, INVALID, "stream",
        "POST /v1/ops/Scatter {'self': 'x', 'dim': 0, " AT(0) ", 'src': 1, 'stream': '%s'}",
        stream.text);
    assert_int_equal(synchronize(c, &stream), 200);
}

static void the_202_spends_an_executor(void **state)
{
    raw_conn *c = raw_of(state);
    short_text stream = create_stream(c);
    STORE(c, "x", "int8", "[0]");
    EXPECT(c, 201,
           "POST /v1/ops/Scatter/workspace-size {" UPDATE ", " AT(0) ", 'src': 1, 'reduce': 1}");
    short_text id = raw_string(c, "executor");
    keep_busy(c, &stream);
    EXPECT(c, 202, "POST /v1/executors/%s/execute {'stream': '%s'}", id.text, stream.text);
    EXPECT(c, 409, "POST /v1/executors/%s/execute {'stream': '%s'}", id.text, stream.text);
    assert_int_equal(synchronize(c, &stream), 200);
    EXPECT_VALUES(c, "x", "[1]");
}

static void operands_are_pinned_at_the_202(void **state)
{
    raw_conn *c = raw_of(state);
    short_text stream = create_stream(c);
    STORE(c, "x", "int8", "[0, 0]");
    STORE(c, "i", "int32", "[1]");
    STORE(c, "u", "int8", "[5]");
    keep_busy(c, &stream);
    enqueue(c, &stream, UPDATE ", 'index': 'i', 'src': 'u'");
    EXPECT(c, 204, "DELETE /v1/tensors/i");
    STORE(c, "u", "float64", "[[1, 2]]");
    assert_int_equal(synchronize(c, &stream), 200);
    EXPECT_VALUES(c, "x", "[0, 5]");
}

static void a_stream_is_dropped_once_drained(void **state)
{
    raw_conn *c = raw_of(state);
    short_text stream = create_stream(c);
    STORE(c, "x", "int8", "[0]");
    keep_busy(c, &stream);
    enqueue(c, &stream, UPDATE ", " AT(0) ", 'src': 1");
    EXPECT(c, 204, "DELETE /v1/streams/%s", stream.text);
    EXPECT_VALUES(c, "x", "[1]");
    assert_int_equal(synchronize(c, &stream), 404);
}

static void more_may_wait_than_there_are_threads(void **state)
{
    raw_conn *c = raw_of(state);
    short_text stream = create_stream(c);
    keep_busy(c, &stream);
    raw_conn *waiters[64];
    for (size_t i = 0; i < SC_COUNT_OF(waiters); i++) {
        waiters[i] = raw_open(url_of(state));
        raw_send_head(waiters[i], FORMAT("POST /v1/streams/%s/synchronize", stream.text), 0);
    }
    EXPECT(c, 200, "GET /healthz");
    for (size_t i = 0; i < SC_COUNT_OF(waiters); i++) {
        assert_int_equal(raw_read(waiters[i]), 200);
        raw_close(waiters[i]);
    }
    EXPECT_VALUES(c, "busy", "[2000000]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_run_in_order),
        cmocka_unit_test(a_later_call_reads_what_an_earlier_one_creates),
        cmocka_unit_test(a_failure_skips_the_rest_and_is_reported_once),
        cmocka_unit_test(the_result_must_be_stored),
        cmocka_unit_test(the_202_spends_an_executor),
        cmocka_unit_test(operands_are_pinned_at_the_202),
        cmocka_unit_test(a_stream_is_dropped_once_drained),
        cmocka_unit_test(more_may_wait_than_there_are_threads),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
