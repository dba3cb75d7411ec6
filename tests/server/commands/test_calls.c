#include "base/checked.h"
#include "fixture.h"

#include <inttypes.h>

/* Adds 10 to cell 0 and 20 to cell 2 of x. */
#define ADD "'self': 'x', 'dim': 0, 'index': 'i', 'reduce': 'add', 'src': 's'"

static int create(void **state)
{
    *state = state_with((st_limits){.memory = 64 * MIB, .work = 4 * MIB});
    put(*state, "x", "{'dtype': 'int32', 'data': [1, 2, 3, 4]}");
    put(*state, "i", "{'dtype': 'int64', 'data': [0, 2]}");
    put(*state, "s", "{'dtype': 'int32', 'data': [10, 20]}");
    return 0;
}

static int destroy(void **state)
{
    state_finish(*state);
    return 0;
}

static void a_small_call_runs_on_the_caller_and_a_large_one_does_not(void **state)
{
    pending *small = call(*state, "Scatter", "{" ADD "}");
    assert_true(st_result_ready(&small->result));
    assert_values(small, "[11,2,23,4]");
    assert_values(get(*state, "x"), "[1,2,3,4]");
    assert_values(call(*state, "Gather",
                       "{'self': {'dtype': 'int8', 'shape': [9000000], 'fill': 7},"
                       "'dim': 0, 'index': 'i'}"),
                  "[7,7]");
    assert_int_equal(st_state_stats(*state).calls, 2);
    assert_int_equal(st_state_stats(*state).inline_calls, 1);
}

static void results_go_where_they_are_sent(void **state)
{
    assert_true(outcome(call(*state, "Scatter", "{" ADD ", 'out': 'y', 'ttl': 500}")).created);
    assert_true(stored(*state, "y")->ttl == 500);
    assert_values(call(*state, "Scatter", "{" ADD ", 'inplace': true}"), "[11,2,23,4]");
    assert_values(call(*state, "Scatter", "{" ADD ", 'out': 'x'}"), "[21,2,43,4]");
    assert_false(outcome(call(*state, "Scatter", "{" ADD ", 'out': 'y'}")).created);
    assert_values(get(*state, "y"), "[31,2,63,4]");

    put(*state, "wide", "{'dtype': 'int32', 'shape': [9], 'fill': -1}");
    assert_values(call(*state, "Scatter",
                       "{" ADD
                       ", 'out': {'tensor': 'wide', 'shape': [4], 'strides': [2], 'offset': 1}}"),
                  "[31,2,63,4]");
    assert_values(get(*state, "wide"), "[-1,31,-1,2,-1,63,-1,4,-1]");
    assert_values(
        call(*state, "Scatter",
             "{'self': {'tensor': 'wide', 'shape': [2, 2, 2], 'strides': [1, 4, 2]}, 'dim': 0,"
             "'index': {'dtype': 'int32', 'data': [[[0]]]}, 'src': 9, 'inplace': true}"),
        "[9,-1,-1,-1,31,2,63,4]");
}

static void inputs_are_read_as_they_were(void **state)
{
    assert_values(call(*state, "Scatter",
                       "{'self': 'x', 'dim': 0, 'src': 'x', 'inplace': true,"
                       "'index': {'dtype': 'int32', 'data': [3, 2, 1, 0]}}"),
                  "[4,3,2,1]");
    assert_done(call(*state, "Gather",
                     "{'self': 'x', 'dim': 0, 'index': {'dtype': 'int32', 'data': [0, 1, 2]},"
                     "'out': {'tensor': 'x', 'shape': [3], 'offset': 1}}"));
    assert_values(get(*state, "x"), "[4,4,3,2]");
}

static void an_attached_operand_may_lie_anywhere(void **state)
{
    const int32_t updates[] = {100, 200};
    for (size_t shift = 0; shift < 4; shift++) {
        _Alignas(8) char attachment[16];
        memcpy(attachment + shift, updates, sizeof updates);
        pending *model = call(*state, "Scatter", "{" ADD "}");
        st_call changed = model->call;
        changed.inputs[2] =
            (wire_operand){WIRE_OPERAND_INLINE, .tensor = {.layout = {SC_INT32, 1, {2}, {1}},
                                                           .source = WIRE_SOURCE_BYTES,
                                                           .payload = {attachment + shift, 8}}};
        st_result_release(&model->result);
        st_call_run(*state, &anyone, &changed, &model->launch, &model->result);
        assert_values(model, "[101,2,203,4]");
    }
}

static void a_refused_call_changes_nothing(void **state)
{
    const struct {
        const char *fields;
        wire_cause cause;
        const char *part;
    } cases[] = {
        {"'self': 'x', 'dim': 0, 'index': 'i', 'inplace': true", WIRE_MISSING, "src"},
        {"'self': 'x', 'dim': 0, 'index': 'i', 'src': 'gone', 'out': 'y'", WIRE_NOT_FOUND, "gone"},
        {"'self': 'x', 'dim': 0, 'index': 'i', 'src': 1.5, 'out': 'y'", WIRE_INVALID, "1.5"},
        {"'self': 'x', 'dim': 0, 'index': 'x', 'src': 0, 'out': 'y'", WIRE_INVALID, "is 4"},
        {"'self': 'x', 'dim': 0, 'index': 'x', 'src': 0, 'inplace': true", WIRE_INVALID, "is 4"},
        {ADD ", 'out': 's'", WIRE_INVALID, "shape"},
        {ADD ", 'out': {'tensor': 'y', 'shape': [4]}", WIRE_NOT_FOUND, "\"y\""},
        {ADD ", 'out': {'tensor': 'x', 'shape': [4], 'offset': 1}", WIRE_INVALID, "out"},
        {ADD ", 'out': {'tensor': 'x', 'shape': [4], 'strides': [0]}", WIRE_INVALID, "itself"},
        {ADD ", 'out': 'y', 'inplace': true", WIRE_INVALID, "inplace"},
        {"'self': {'dtype': 'int32', 'data': [0, 0, 0]}, 'dim': 0, 'index': 'i', 'src': 's',"
         "'inplace': true",
         WIRE_INVALID, "stored"},
        {"'self': 'x', 'dim': 0, 'src': 0, 'inplace': true,"
         "'index': {'tensor': 'i', 'shape': [5000000], 'strides': [0]}",
         WIRE_TOO_LARGE, "--max-work"},
        {"'self': {'tensor': 'x', 'shape': [100000000], 'strides': [0]}, 'dim': 0, 'index': 'i',"
         "'src': 's', 'out': 'y'",
         WIRE_NO_SPACE, "--max-memory"},
    };
    st_result before = outcome(get(*state, "x"));
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++)
        assert_refused(call(*state, "Scatter", "{%s}", cases[i].fields), cases[i].cause,
                       cases[i].part);
    assert_false(exists(*state, "y"));
    assert_values(get(*state, "x"), "[1,2,3,4]");
    assert_string_equal(FORMAT("%s", outcome(get(*state, "x")).tensor.etag), before.tensor.etag);
}

static void the_callers_workspace_is_checked_and_used(void **state)
{
    put(*state, "w", "{'dtype': 'uint8', 'shape': [100000], 'fill': 0}");
    st_result before = patch(*state, "w", 0, "\1\2", 2);
    gate open = {.open = true};
    st_executor_info info =
        outcome(plan(*state, "Hold",
                     "{'x': {'tensor': 'w', 'shape': [2]}, 'gate': %lld, 'out': 'y'}",
                     ADDRESS(&open)))
            .executor;
    const char *id = info.id.text;
    uint64_t size = info.plan.workspace_size;

#define VIEW "{'workspace': {'tensor': 'w', 'shape': [%" PRIu64 "], 'offset': %d, 'strides': [%d]}}"
    assert_refused(execute(*state, id, VIEW, size - 1, 3, 1), WIRE_INVALID, "needs");
    assert_refused(execute(*state, id, VIEW, size, 1, 1), WIRE_INVALID, "overlaps x");
    assert_refused(execute(*state, id, VIEW, size, 3, 2), WIRE_INVALID, "contiguous");
    assert_refused(execute(*state, id, "{'workspace': 'gone'}"), WIRE_NOT_FOUND, "gone");
    assert_refused(execute(*state, id, "{'workspace_size': %" PRIu64 "}", size - 1), WIRE_INVALID,
                   "needs");

    st_reader *earlier = reader_of(get(*state, "w"));
    assert_values(execute(*state, id, VIEW, size, 3, 1), "[1,2]");
    st_reader *later = reader_of(get(*state, "w"));
    char bytes[1000];
    assert_true(st_reader_read(earlier, 2, bytes, sizeof bytes) && !memchr(bytes, 2, sizeof bytes));
    assert_true(st_reader_read(later, 2, bytes, sizeof bytes) && memchr(bytes, 2, sizeof bytes));
    st_reader_close(earlier);
    st_reader_close(later);
    assert_string_not_equal(FORMAT("%s", outcome(get(*state, "w")).tensor.etag),
                            before.tensor.etag);
}

/* Failing allocations */

static wire_cause run_scenario(st_state *state, int scenario, const char *stream)
{
    switch (scenario) {
    case 0:
        return outcome(put_if(state, "y", ALWAYS, 0,
                              "{'dtype': 'int8', 'data': [1], 'metadata': {'k': 'v'}}"))
            .fault.cause;
    case 1:
        return outcome(call(state, "Scatter", "{" ADD ", 'out': 'y'}")).fault.cause;
    case 2:
        return outcome(call(state, "Scatter",
                            "{'self': 'x', 'dim': 0, 'src': 'x', 'inplace': true,"
                            "'index': {'dtype': 'int32', 'data': [1]}}"))
            .fault.cause;
    case 3: {
        st_result planned = outcome(plan(state, "Scatter", "{" ADD ", 'out': 'y'}"));
        if (planned.fault.cause != WIRE_OK)
            return planned.fault.cause;
        wire_cause cause = outcome(execute(state, planned.executor.id.text, "{}")).fault.cause;
        st_executor_delete(state, &anyone, planned.executor.id.text, &planned.fault);
        return cause;
    }
    default: {
        wire_cause cause =
            outcome(call(state, "Scatter", "{" ADD ", 'out': 'y', 'stream': '%s'}", stream))
                .fault.cause;
        REQUIRE(st_state_drain(state, PATIENCE_SECONDS));
        st_memory_fail_at(st_state_memory(state), 0);
        return cause != WIRE_OK ? cause : outcome(synchronize(state, stream)).fault.cause;
    }
    }
}

static void any_allocation_may_fail(void **state)
{
    st_id stream = new_stream(*state);
    for (int scenario = 0; scenario < 5; scenario++) {
        uint64_t used = st_state_stats(*state).memory.used;
        short_text before = values_of(get(*state, "x"));
        uint64_t nth = 0;
        wire_cause cause;
        for (;;) {
            st_memory_fail_at(st_state_memory(*state), ++nth);
            cause = run_scenario(*state, scenario, stream.text);
            st_memory_fail_at(st_state_memory(*state), 0);
            if (cause != WIRE_NO_SPACE)
                break;
            assert_int_equal(st_state_stats(*state).memory.used, used);
            assert_values(get(*state, "x"), before.text);
            assert_false(exists(*state, "y"));
        }
        assert_int_equal(cause, WIRE_OK);
        assert_true(nth > 4);
        outcome(erase(*state, "y"));
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_small_call_runs_on_the_caller_and_a_large_one_does_not),
        TEST(results_go_where_they_are_sent),
        TEST(inputs_are_read_as_they_were),
        TEST(an_attached_operand_may_lie_anywhere),
        TEST(a_refused_call_changes_nothing),
        TEST(the_callers_workspace_is_checked_and_used),
        TEST(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
