/* Executors and streams. */
#include "fixture.h"

#define ADD "'self': 'x', 'dim': 0, 'index': 'i', 'reduce': 'add', 'src': 1"
#define ZEROS "{'dtype': 'int32', 'shape': [3], 'fill': 0}"

static st_state *prepared(st_limits limits)
{
    st_state *state = state_with(limits);
    put(state, "x", ZEROS);
    put(state, "i", "{'dtype': 'int64', 'data': [0, 2]}");
    return state;
}

static st_id id_of(pending *planning)
{
    st_result result = outcome(planning);
    assert_string_equal(result.fault.message, "");
    return result.executor.id;
}

static void only_success_spends_an_executor(void **unused)
{
    (void)unused;
    st_state *state = prepared((st_limits){.executors = 1});
    st_id id = id_of(plan(state, "Scatter", "{" ADD "}"));
    assert_refused(plan(state, "Scatter", "{" ADD "}"), WIRE_UNAVAILABLE, "--max-executors");
    put(state, "i", "{'dtype': 'int64', 'data': [0, 3]}");
    assert_refused(execute(state, id.text, "{}"), WIRE_INVALID, "is 3");
    put(state, "i", "{'dtype': 'int32', 'data': [1, 1]}");
    assert_refused(execute(state, id.text, "{}"), WIRE_CONFLICT, "now int32 [2]");
    assert_done(erase(state, "i"));
    assert_refused(execute(state, id.text, "{}"), WIRE_CONFLICT, "no longer exists");
    put(state, "i", "{'dtype': 'int64', 'data': [1, 1]}");
    assert_values(execute(state, id.text, "{}"), "[0,2,0]");
    assert_refused(execute(state, id.text, "{}"), WIRE_CONFLICT, "spent");
    assert_refused(execute(state, "nonsense", "{}"), WIRE_NOT_FOUND, "nonsense");

    id = id_of(plan(state, "Scatter", "{" ADD ", 'out': 'y', 'repeatable': true}"));
    assert_true(outcome(execute(state, id.text, "{}")).created);
    assert_false(outcome(execute(state, id.text, "{}")).created);
    put(state, "y", "{'dtype': 'int32', 'data': [0]}");
    assert_refused(execute(state, id.text, "{}"), WIRE_CONFLICT, "now int32 [1]");
    wire_fault fault;
    assert_true(st_executor_delete(state, &anyone, id.text, &fault));
    assert_refused(execute(state, id.text, "{}"), WIRE_NOT_FOUND, id.text);
    state_finish(state);
}

static void of_two_racing_runs_one_wins(void **unused)
{
    (void)unused;
    st_state *state = prepared((st_limits){0});
    gate door = {0};
    st_id id = id_of(plan(state, "Hold", "{'x': 'i', 'gate': %lld}", ADDRESS(&door)));
    pending *first = execute(state, id.text, "{}");
    assert_refused(execute(state, id.text, "{}"), WIRE_CONFLICT, "another request");
    wire_fault fault;
    assert_true(st_executor_delete(state, &anyone, id.text, &fault));
    door.open = true;
    assert_values(first, "[0,2]");
    state_finish(state);
}

static void a_prepared_index_lasts_until_its_tensor_changes(void **unused)
{
    (void)unused;
    st_state *state = prepared((st_limits){.memory = 32 * MIB});
    put(state, "i", "{'dtype': 'int64', 'shape': [500000], 'fill': 0}");
    st_result planned = outcome(plan(state, "Scatter", "{" ADD ", 'repeatable': true}"));
    const char *id = planned.executor.id.text;
    assert_true(planned.executor.plan.cache_size > 0);
    assert_values(execute(state, id, "{}"), "[500000,0,0]");
    assert_values(execute(state, id, "{}"), "[500000,0,0]");
    assert_int_equal(st_state_stats(state).cache_hits, 1);

    patch(state, "i", 0, "\3", 1);
    assert_refused(execute(state, id, "{}"), WIRE_INVALID, "is 3");
    assert_refused(execute(state, id, "{}"), WIRE_INVALID, "is 3");
    patch(state, "i", 0, "\1", 1);
    assert_values(execute(state, id, "{}"), "[499999,1,0]");
    assert_done(call(state, "Scatter",
                     "{'self': 'i', 'dim': 0, 'src': 2, 'inplace': true,"
                     "'index': {'dtype': 'int32', 'data': [7]}}"));
    assert_values(execute(state, id, "{}"), "[499998,1,1]");
    put(state, "i", "{'dtype': 'int64', 'shape': [500000], 'fill': 2}");
    assert_values(execute(state, id, "{}"), "[0,0,500000]");

    /* This fits only in the cache's place. */
    uint64_t left = 32 * MIB - st_state_stats(state).memory.used;
    put(state, "ballast", "{'dtype': 'int8', 'shape': [%llu], 'fill': 0}", left + 1ULL);
    assert_done(erase(state, "ballast"));
    assert_values(execute(state, id, "{}"), "[0,0,500000]");
    assert_int_equal(st_state_stats(state).cache_hits, 1);
    state_finish(state);
}

static void a_stream_runs_in_order_on_pinned_operands(void **unused)
{
    (void)unused;
    st_state *state = prepared((st_limits){0});
    st_id stream = new_stream(state);
    st_id other = new_stream(state);
    gate door = {0};
    assert_refused(call(state, "Scatter", "{" ADD ", 'stream': '%s'}", stream.text), WIRE_INVALID,
                   "must store");
    assert_refused(call(state, "Scatter", "{" ADD ", 'out': 'y', 'stream': 'no'}"), WIRE_NOT_FOUND,
                   "no stream");
    assert_done(call(state, "Hold", "{'x': " ZEROS ", 'gate': %lld, 'out': 'y', 'stream': '%s'}",
                     ADDRESS(&door), stream.text));
    /* y does not exist yet, but it will by then. */
    assert_done(call(state, "Scatter",
                     "{'self': 'y', 'dim': 0, 'index': 'i', 'src': 5, 'out': 'x', 'stream': '%s'}",
                     stream.text));
    st_id once = id_of(plan(state, "Scatter", "{" ADD ", 'inplace': true}"));
    assert_done(execute(state, once.text, "{'stream': '%s'}", stream.text));
    assert_refused(execute(state, once.text, "{}"), WIRE_CONFLICT, "spent");

    assert_done(call(state, "Scatter", "{" ADD ", 'out': 'z', 'stream': '%s'}", other.text));
    assert_done(synchronize(state, other.text));
    assert_values(get(state, "z"), "[1,0,1]");
    assert_done(erase(state, "i"));

    pending *waiting = synchronize(state, stream.text);
    st_result deletion;
    st_stream_delete(state, &anyone, stream.text, &deletion);
    assert_false(st_result_ready(&waiting->result) || st_result_ready(&deletion));
    assert_refused(synchronize(state, stream.text), WIRE_NOT_FOUND, stream.text);
    door.open = true;
    assert_done(waiting);
    st_result_wait(&deletion);
    assert_values(get(state, "x"), "[6,0,6]");
    st_stream_delete(state, &anyone, other.text, &deletion);
    st_result_wait(&deletion);
    state_finish(state);
}

static void a_stream_reports_its_first_failure_once(void **unused)
{
    (void)unused;
    st_state *state = prepared((st_limits){.streams = 1});
    st_id stream = new_stream(state);
    wire_fault fault;
    assert_false(st_stream_create(state, &anyone, &(st_id){0}, &fault));
    assert_fault(fault, WIRE_UNAVAILABLE, "--max-streams");

    const int indices[] = {0, 7, 1, 8};
    for (int i = 0; i < 4; i++)
        assert_done(call(state, "Scatter",
                         "{'self': 'x', 'dim': 0, 'index': {'dtype': 'int32', 'data': [%d]},"
                         "'src': 1, 'inplace': true, 'stream': '%s'}",
                         indices[i], stream.text));
    st_stream_info info;
    AWAIT(st_stream_describe(state, &anyone, stream.text, &info, &fault) && info.queued == 0);
    assert_true(info.failed);
    assert_refused(synchronize(state, stream.text), WIRE_INVALID, "is 7");
    assert_done(synchronize(state, stream.text));
    assert_values(get(state, "x"), "[1,0,0]");
    assert_done(call(state, "Scatter", "{" ADD ", 'inplace': true, 'stream': '%s'}", stream.text));
    assert_done(synchronize(state, stream.text));
    assert_values(get(state, "x"), "[2,0,1]");
    state_finish(state);
}

/* Queues work that names a stream, an executor and a tensor. False if one expired first. */
static bool queue_behind(st_state *state, gate *door)
{
    st_id stream = new_stream(state);
    outcome(put_if(state, "brief", ALWAYS, 0.1, ZEROS));
    st_result planned = outcome(plan(state, "Hold",
                                     "{'x': 'brief', 'gate': %lld, 'out': 'x',"
                                     "'repeatable': true}",
                                     ADDRESS(door)));
    return outcome(execute(state, planned.executor.id.text, "{'stream': '%s'}", stream.text))
               .fault.cause == WIRE_OK;
}

static void things_expire_but_not_under_queued_work(void **unused)
{
    (void)unused;
    st_state *state = prepared((st_limits){.idle_seconds = 0.1});
    gate door = {0};
    AWAIT(queue_behind(state, &door));
    pause_for(0.3);
    st_stats stats = st_state_stats(state);
    assert_true(stats.executors > 0 && stats.streams > 0 && exists(state, "brief"));
    door.open = true;
    AWAIT(st_state_stats(state).executors + st_state_stats(state).streams == 0);
    AWAIT(!exists(state, "brief"));

    st_id id = id_of(plan(state, "Gather", "{'self': 'x', 'dim': 0, 'index': 'i'}"));
    outcome(execute(state, id.text, "{}"));
    AWAIT(outcome(execute(state, id.text, "{}")).fault.cause == WIRE_NOT_FOUND);
    state_finish(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_success_spends_an_executor),
        cmocka_unit_test(of_two_racing_runs_one_wins),
        cmocka_unit_test(a_prepared_index_lasts_until_its_tensor_changes),
        cmocka_unit_test(a_stream_runs_in_order_on_pinned_operands),
        cmocka_unit_test(a_stream_reports_its_first_failure_once),
        cmocka_unit_test(things_expire_but_not_under_queued_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
