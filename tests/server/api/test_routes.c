/* The routes that describe the daemon, and what all routes have in common. */
#include "support/fixture.h"

static void the_daemon_describes_itself(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 200, "GET /healthz");
    EXPECT(c, 200, "GET /readyz");
    EXPECT(c, 200, "GET /v1");
    EXPECT_JSON(c, "{'version': '%s', 'workers': 2, 'limits': {}}", SCATTERD_VERSION);
    assert_true(json_string_length(raw_member(c, "isa")) > 0);
    assert_contains(FORMAT("%s", raw_header(c, "Content-Type").text), "application/json");
}

static void operators_are_described(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 200, "GET /v1/ops");
    static const char *const names[] = {"Scatter", "ScatterNd", "Gather", "GatherNd"};
    for (size_t i = 0; i < SC_COUNT_OF(names); i++)
        assert_contains(c->body, FORMAT("\"%s\"", names[i]));

    EXPECT(c, 200, "GET /v1/ops/scatter");
    EXPECT_JSON(c, "{'name': 'Scatter', 'inputs': [{'name': 'self'},"
                   " {'name': 'index', 'dtypes': ['uint8', 'int8', 'int16', 'int32', 'int64',"
                   " 'uint16', 'uint32', 'uint64']}, {'name': 'src'}],"
                   " 'attributes': [{'name': 'dim'}, {'name': 'reduce', 'default': 'none'},"
                   " {'name': 'include_self', 'default': true},"
                   " {'name': 'bounds', 'default': 'strict'}]}");
    assert_int_equal(json_array_size(raw_member(c, "inputs.0.dtypes")), SC_DTYPE_COUNT);
}

static void what_does_not_exist_is_404(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const requests[] = {
        "GET /nowhere",
        "GET /v1/tensors/a/nowhere",
        "GET /v1/ops/nowhere",
        "POST /v1/ops/nowhere/workspace-size {}",
        "GET /v1/executors/nowhere",
        "DELETE /v1/executors/nowhere",
        "POST /v1/executors/nowhere/execute",
        "POST /v1/streams/nowhere/synchronize",
        "DELETE /v1/streams/nowhere",
    };
    for (size_t i = 0; i < SC_COUNT_OF(requests); i++)
        EXPECT_ERROR(c, 404, MISSING, "nowhere", "%s", requests[i]);
}

static void a_wrong_method_is_told_the_right_ones(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const rows[][2] = {
        {"POST /v1/tensors/x", "PATCH"},           {"DELETE /v1/tensors", "POST"},
        {"PUT /v1/ops/Scatter", "POST"},           {"GET /v1/executors/x/execute", "POST"},
        {"GET /v1/streams/x/synchronize", "POST"}, {"POST /healthz", "GET"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        EXPECT_ERROR(c, 405, INVALID, "", "%s", rows[i][0]);
        assert_contains(FORMAT("%s", raw_header(c, "Allow").text), rows[i][1]);
    }
}

static void every_reply_names_the_instance(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 200, "GET /healthz");
    short_text instance = raw_header(c, "Scatterd-Instance");
    assert_string_not_equal(instance.text, "");
    static const char *const requests[] = {
        "PUT /v1/tensors/x?dtype=int8&shape=1 x",
        "GET /v1/tensors/x?format=raw",
        "DELETE /v1/tensors/x",
        "GET /nowhere",
        "POST /v1/ops/Scatter {",
    };
    for (size_t i = 0; i < SC_COUNT_OF(requests); i++) {
        raw_with(c, "Scatterd-Instance: %s", instance.text);
        assert_int_not_equal(raw_ask(c, "%s", requests[i]), 409);
        EXPECT_HEADER(c, "Scatterd-Instance", instance.text);
    }

    void *other;
    fixture_setup(&other);
    raw_with(raw_of(&other), "Scatterd-Instance: %s", instance.text);
    EXPECT_ERROR(raw_of(&other), 409, INVALID, "", "%s", requests[0]);
    EXPECT(raw_of(&other), 404, "GET /v1/tensors/x");
    fixture_teardown(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_daemon_describes_itself),
        cmocka_unit_test(operators_are_described),
        cmocka_unit_test(what_does_not_exist_is_404),
        cmocka_unit_test(a_wrong_method_is_told_the_right_ones),
        cmocka_unit_test(every_reply_names_the_instance),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
