/* The two phases: executors and workspaces. */
#include "support/fixture.h"

#include <stdatomic.h>

#define ADD "'self': 'x', 'dim': 0, 'index': 'i', 'src': 1, 'reduce': 'add'"

static short_text plan(raw_conn *c, const char *fields)
{
    EXPECT(c, 201, "POST /v1/ops/Scatter/workspace-size {%s}", fields);
    return raw_string(c, "executor");
}

static int execute(raw_conn *c, const short_text *id, const char *fields)
{
    return raw_ask(c, "POST /v1/executors/%s/execute?format=values {%s}", id->text, fields);
}

static void store_operands(raw_conn *c)
{
    STORE(c, "x", "int32", "[0, 0, 0]");
    STORE(c, "i", "int64", "[0, 2, 2]");
}

static void phase_one_plans_and_changes_nothing(void **state)
{
    raw_conn *c = raw_of(state);
    store_operands(c);
    short_text id = plan(c, ADD ", 'out': 'later'");
    EXPECT_JSON(c, "{'output': {'dtype': 'int32', 'shape': [3]}, 'tiling': {'cores': 1}}");
    assert_true(json_string_length(raw_member(c, "tiling.mode")) > 0);
    int64_t size = raw_integer(c, "workspace_size");
    assert_true(size >= 0 && strlen(id.text) >= 32);
    EXPECT(c, 404, "GET /v1/tensors/later");

    EXPECT(c, 200, "GET /v1/executors/%s", id.text);
    EXPECT_JSON(c, "{'executor': '%s', 'workspace_size': %" PRId64 "}", id.text, size);
    EXPECT(c, 204, "DELETE /v1/executors/%s", id.text);
    EXPECT(c, 404, "POST /v1/executors/%s/execute", id.text);
}

static void an_executor_is_spent_by_success_only(void **state)
{
    raw_conn *c = raw_of(state);
    store_operands(c);
    STORE(c, "i", "int64", "[0, 2, 3]");
    short_text id = plan(c, ADD ", 'inplace': true");
    execute(c, &id, "");
    EXPECT_REFUSAL(c, 400, INVALID, "index[2] is 3");
    assert_int_equal(execute(c, &id, "'reduce': 'mul'"), 400);
    assert_int_equal(execute(c, &id, "'stream': 'absent'"), 404);

    STORE(c, "i", "int64", "[0, 2, 2]");
    assert_int_equal(execute(c, &id, ""), 200);
    execute(c, &id, "");
    EXPECT_REFUSAL(c, 409, INVALID, "spent");
    EXPECT_VALUES(c, "x", "[1, 0, 2]");
}

static void a_changed_operand_makes_it_stale(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const changes[] = {
        "DELETE /v1/tensors/i",
        "PUT /v1/tensors/i {'dtype': 'int32', 'data': [0, 2, 2]}",
        "PUT /v1/tensors/i {'dtype': 'int64', 'data': [0, 2]}",
        "PUT /v1/tensors/x {'dtype': 'int32', 'data': [[0, 0, 0]]}",
        "PUT /v1/tensors/y {'dtype': 'float32', 'data': [0, 0, 0]}",
    };
    for (size_t i = 0; i < SC_COUNT_OF(changes); i++) {
        store_operands(c);
        STORE(c, "y", "int32", "[9, 9, 9]");
        short_text id = plan(c, ADD ", 'out': 'y'");
        assert_in_range(raw_ask(c, "%s", changes[i]), 200, 204);
        execute(c, &id, "");
        EXPECT_REFUSAL(c, 409, INVALID, "");

        /* It is bound by name, so new tensors of the planned kind will do. */
        store_operands(c);
        STORE(c, "y", "int32", "[9, 9, 9]");
        assert_int_equal(execute(c, &id, ""), 200);
        EXPECT_VALUES(c, "y", "[1, 0, 2]");
    }
}

typedef struct race {
    const char *url;
    short_text id;
    atomic_int won, lost;
} race;

static void compete(void *context, int thread)
{
    (void)thread;
    race *r = context;
    raw_conn *c = raw_open(r->url);
    int status = execute(c, &r->id, "");
    r->won += status == 200;
    r->lost += status == 409;
    raw_close(c);
}

static void of_racing_calls_one_wins(void **state)
{
    raw_conn *c = raw_of(state);
    static const int updates[] = {1, 200000}; /* run inline, and on the pool */
    for (size_t i = 0; i < SC_COUNT_OF(updates); i++) {
        STORE(c, "x", "int32", "[0]");
        raw_ask(c, "PUT /v1/tensors/i {'dtype': 'int32', 'shape': [%d], 'fill': 0}", updates[i]);
        for (int round = 0; round < 10; round++) {
            race r = {.url = url_of(state), .id = plan(c, ADD ", 'inplace': true")};
            run_threads(6, compete, &r);
            assert_int_equal(r.won, 1);
            assert_int_equal(r.lost, 5);
        }
        EXPECT_VALUES(c, "x", FORMAT("[%d]", 10 * updates[i]));
    }
}

/* Runs a count of the index's values twice, so that the second run may use a prepared index. */
static void expect_counts(raw_conn *c, const short_text *id, const char *counts)
{
    for (int run = 0; run < 2; run++) {
        execute(c, id, "");
        EXPECT_JSON(c, "{'output': {'data': %s}}", counts);
    }
}

static void a_repeatable_executor_sees_every_change_of_its_index(void **state)
{
    raw_conn *c = raw_of(state);
    static const char filled[] = "{'dtype': 'int64', 'shape': [300000], 'fill':";
    static const char set_first[] =
        "POST /v1/ops/Scatter {'dim': 0, 'index': {'dtype': 'int32', 'data': [0]},";
    STORE(c, "x", "int32", "[0, 0, 0]");
    raw_ask(c, "PUT /v1/tensors/i %s 0}", filled);
    short_text id = plan(c, ADD ", 'repeatable': true");
    expect_counts(c, &id, "[300000, 0, 0]");

    EXPECT(c, 200, "PUT /v1/tensors/i %s 1}", filled);
    expect_counts(c, &id, "[0, 300000, 0]");
    EXPECT(c, 200, "PATCH /v1/tensors/i?offset=8 \2");
    expect_counts(c, &id, "[0, 299999, 1]");
    EXPECT(c, 200, "%s 'self': 'i', 'src': 0, 'inplace': true}", set_first);
    expect_counts(c, &id, "[1, 299998, 1]");
    EXPECT(c, 200, "%s 'self': %s 2}, 'src': 1, 'out': 'i'}", set_first, filled);
    expect_counts(c, &id, "[0, 1, 299999]");
    EXPECT(c, 200,
           "%s 'self': {'tensor': 'i', 'dtype': 'uint8', 'shape': [1], 'offset': 80},"
           " 'src': 0, 'inplace': true}",
           set_first);
    expect_counts(c, &id, "[1, 1, 299998]");

    EXPECT(c, 201, "POST /v1/streams");
    short_text stream = raw_string(c, "stream");
    EXPECT(c, 202, "%s 'self': 'i', 'src': 0, 'inplace': true, 'stream': '%s'}", set_first,
           stream.text);
    EXPECT(c, 200, "POST /v1/streams/%s/synchronize", stream.text);
    expect_counts(c, &id, "[2, 0, 299998]");

    EXPECT(c, 204, "DELETE /v1/tensors/i");
    EXPECT(c, 201, "PUT /v1/tensors/i %s 1}", filled);
    expect_counts(c, &id, "[0, 300000, 0]");
    EXPECT(c, 200, "PATCH /v1/tensors/i?offset=0 \3");
    assert_int_equal(execute(c, &id, ""), 400);
    assert_int_equal(execute(c, &id, ""), 400);
}

static void a_repeatable_executor_may_rewrite_its_own_index(void **state)
{
    raw_conn *c = raw_of(state);
    STORE(c, "next", "int64", "[1, 2, 0]");
    raw_ask(c, "PUT /v1/tensors/i {'dtype': 'int64', 'shape': [300000], 'fill': 0}");
    EXPECT(c, 201,
           "POST /v1/ops/Gather/workspace-size"
           " {'self': 'next', 'dim': 0, 'index': 'i', 'out': 'i', 'repeatable': true}");
    short_text id = raw_string(c, "executor");
    for (int64_t run = 1; run <= 4; run++) {
        int64_t last;
        EXPECT(c, 200, "POST /v1/executors/%s/execute", id.text);
        assert_ok(client_of(state), scd_read(client_of(state), "i", 299999 * 8, &last, 8, NULL));
        assert_int_equal(last, run % 3);
    }
}

/* A call whose operands overlap needs scratch memory under any strategy. */
static int64_t plan_with_workspace(raw_conn *c, short_text *id)
{
    STORE(c, "x", "int64", "[1, 2, 0]");
    *id = plan(c, "'self': 'x', 'dim': 0, 'index': 'x', 'src': 'x', 'inplace': true,"
                  " 'repeatable': true");
    int64_t size = raw_integer(c, "workspace_size");
    assert_true(size > 0);
    return size;
}

static int execute_in(raw_conn *c, const short_text *id, int64_t offset, int64_t size)
{
    return execute(c, id,
                   FORMAT("'workspace': {'tensor': 'w', 'shape': [%" PRId64 "], 'offset': %" PRId64
                          "}",
                          size, offset));
}

static void the_callers_workspace_is_used_at_any_alignment(void **state)
{
    raw_conn *c = raw_of(state);
    short_text id;
    int64_t size = plan_with_workspace(c, &id);
    for (int64_t offset = 0; offset < 64; offset += 9) {
        STORE(c, "x", "int64", "[1, 2, 0]");
        raw_ask(c, "PUT /v1/tensors/w {'dtype': 'uint8', 'shape': [%" PRId64 "], 'fill': 119}",
                size + 128);
        execute_in(c, &id, offset, size);
        EXPECT_JSON(c, "{'output': {'data': [0, 1, 2]}}");

        EXPECT(c, 200, "GET /v1/tensors/w?format=raw");
        assert_in_range(strspn(c->body, "w"), offset, offset + size - 1);
        assert_int_equal(strspn(c->body + offset + size, "w"), 128 - offset);
    }
    assert_int_equal(execute(c, &id, "'workspace': 'w'"), 200);
}

static void a_bad_workspace_is_refused(void **state)
{
    raw_conn *c = raw_of(state);
    short_text id;
    int64_t size = plan_with_workspace(c, &id);
    raw_ask(c, "PUT /v1/tensors/w {'dtype': 'uint8', 'shape': [%" PRId64 "], 'fill': 0}", 2 * size);
    execute_in(c, &id, 0, size - 1);
    EXPECT_REFUSAL(c, 400, INVALID, FORMAT("%" PRId64, size));
    execute(c, &id, FORMAT("'workspace_size': %" PRId64, size - 1));
    EXPECT_REFUSAL(c, 400, INVALID, FORMAT("%" PRId64, size));
    execute(c, &id,
            FORMAT("'workspace': {'tensor': 'w', 'shape': [%" PRId64 "], 'strides': [2]}", size));
    EXPECT_REFUSAL(c, 400, INVALID, "workspace");
    execute(c, &id, "'workspace': 'absent'");
    EXPECT_REFUSAL(c, 404, MISSING, "absent");
    EXPECT_VALUES(c, "x", "[1, 2, 0]");
    assert_int_equal(execute(c, &id, FORMAT("'workspace_size': %" PRId64, size + 1)), 200);
}

static void a_workspace_may_share_a_tensor_but_not_bytes(void **state)
{
    raw_conn *c = raw_of(state);
    raw_ask(c, "PUT /v1/tensors/w {'dtype': 'uint8', 'shape': [1000000], 'fill': 0}");
    static const char head[] = "{'tensor': 'w', 'dtype': 'int64', 'shape': [2]}";
    short_text id =
        plan(c, FORMAT("'self': %s, 'dim': 0, 'index': %s, 'src': 1, 'inplace': true", head, head));
    execute_in(c, &id, 15, 999000);
    EXPECT_REFUSAL(c, 400, INVALID, "overlap");
    execute_in(c, &id, 16, 999000);
    EXPECT_JSON(c, "{'output': {'data': [1, 0]}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(phase_one_plans_and_changes_nothing),
        cmocka_unit_test(an_executor_is_spent_by_success_only),
        cmocka_unit_test(a_changed_operand_makes_it_stale),
        cmocka_unit_test(of_racing_calls_one_wins),
        cmocka_unit_test(a_repeatable_executor_sees_every_change_of_its_index),
        cmocka_unit_test(a_repeatable_executor_may_rewrite_its_own_index),
        cmocka_unit_test(the_callers_workspace_is_used_at_any_alignment),
        cmocka_unit_test(a_bad_workspace_is_refused),
        cmocka_unit_test(a_workspace_may_share_a_tensor_but_not_bytes),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
