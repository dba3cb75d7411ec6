/* Operations that meet: order, limits on the queue, draining, and many threads at once. */
#include "fixture.h"

#include <pthread.h>

#define ONE "{'dtype': 'int32', 'data': [1]}"
#define FIRST "{'dtype': 'int32', 'data': [0]}"
#define INCREMENT                                                                                  \
    "{'self': 'x', 'dim': 0, 'index': " FIRST ", 'src': 1, 'reduce': 1, 'inplace': true}"

static pending *hold(st_state *state, gate *door, const char *more)
{
    pending *held = call(state, "Hold", "{'x': 'x', 'gate': %lld%s}", ADDRESS(door), more);
    AWAIT(door->entered > 0);
    return held;
}

static void operations_on_a_name_keep_their_order(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    st_result first = put(state, "x", ONE);
    gate door = {0};
    pending *held = hold(state, &door, "");
    assert_values(get(state, "x"), "[1]"); /* readers go together, */
    pending *increment = call(state, "Scatter", INCREMENT);
    pending *read = get(state, "x"); /* but do not pass a writer */
    pending *stale = put_if(state, "x", (st_condition){.if_match = first.tensor.etag}, 0, ONE);
    pending *deletion = erase(state, "x");
    pending *late = call(state, "Scatter", INCREMENT);
    assert_false(st_result_ready(&read->result));
    put(state, "other", ONE);

    door.open = true;
    assert_values(held, "[1]");
    assert_values(increment, "[2]");
    assert_values(read, "[2]");
    assert_refused(stale, WIRE_PRECONDITION, "ETag");
    assert_done(deletion);
    assert_refused(late, WIRE_NOT_FOUND, "\"x\"");
    state_finish(state);
}

static void of_two_that_create_a_name_the_second_finds_it(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    put(state, "x", ONE);
    gate door = {0};
    pending *first = hold(state, &door, ", 'out': 'y'");
    pending *second =
        call(state, "Gather", "{'self': " FIRST ", 'dim': 0, 'index': " FIRST ", 'out': 'y'}");
    pending *upload = put_if(state, "y", (st_condition){.if_none_match = "*"}, 0, ONE);
    assert_false(exists(state, "y"));
    door.open = true;
    assert_true(outcome(first).created);
    assert_false(outcome(second).created);
    assert_refused(upload, WIRE_PRECONDITION, "exists");
    assert_values(get(state, "y"), "[0]");
    state_finish(state);
}

static void the_queue_is_bounded(void **unused)
{
    (void)unused;
    enum { DEPTH = 1000 };
    st_state *state = state_with((st_limits){.queued = DEPTH + 1});
    put(state, "x", ONE);
    st_id stream = new_stream(state);
    gate door = {0};
    pending *held = hold(state, &door, "");
    pending *waiting[DEPTH];
    for (int i = 0; i < DEPTH; i++)
        waiting[i] = call(state, "Scatter", INCREMENT);

    assert_refused(call(state, "Scatter", INCREMENT), WIRE_UNAVAILABLE, "--max-queued");
    assert_refused(call(state, "Hold", "{'x': " ONE ", 'gate': 0}"), WIRE_UNAVAILABLE, "busy");
    assert_refused(
        call(state, "Hold", "{'x': " ONE ", 'gate': 0, 'out': 'y', 'stream': '%s'}", stream.text),
        WIRE_UNAVAILABLE, "busy");
    assert_done(synchronize(state, stream.text));
    assert_values(call(state, "Gather", "{'self': " ONE ", 'dim': 0, 'index': " FIRST "}"), "[1]");

    door.open = true;
    assert_done(held);
    for (int i = 0; i < DEPTH; i++)
        assert_values(waiting[i], FORMAT("[%d]", i + 2));
    assert_int_equal(st_state_stats(state).queued, 0);
    state_finish(state);
}

static void cancelling_fails_only_what_has_not_started(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    put(state, "x", ONE);
    gate door = {0};
    pending *running = hold(state, &door, "");
    pending *queued = call(state, "Scatter", INCREMENT);
    assert_false(st_state_drain(state, 0.01));
    st_state_cancel(state);
    door.open = true;
    assert_true(st_state_drain(state, PATIENCE_SECONDS));
    assert_values(running, "[1]");
    assert_refused(queued, WIRE_UNAVAILABLE, "stopping");
    st_state_destroy(state);
}

/* Many threads */

enum { THREADS = 6, ROUNDS = 150, CELLS = 20000 };

#define EVERY_CELL                                                                                 \
    "'input': '%s', 'indices': {'dtype': 'int32', 'shape': [1, 0], 'fill': 0}, 'reduce': 'add',"   \
    "'inplace': true, 'updates': {'tensor': 'x', 'shape': [1, %d], 'strides': [0, 0]}"

typedef struct crowd {
    st_state *state;
    st_id executor;
    atomic_uint seeds;
    atomic_int sums[2];
} crowd;

static void require_done(pending *operation)
{
    REQUIRE(outcome(operation).fault.cause == WIRE_OK);
}

static int32_t uniform_value(st_reader *reader)
{
    int32_t cells[CELLS / 4];
    int32_t first = 0;
    for (size_t piece = 0; piece < 4; piece++) {
        REQUIRE(st_reader_read(reader, piece * sizeof cells, cells, sizeof cells));
        first = piece == 0 ? cells[0] : first;
        REQUIRE(cells[0] == first && memcmp(cells, cells + 1, sizeof cells - sizeof first) == 0);
        sched_yield();
    }
    st_reader_close(reader);
    return first;
}

static void *mingle(void *argument)
{
    crowd *all = argument;
    st_state *state = all->state;
    unsigned seed = all->seeds++;
    st_id stream = new_stream(state);
    for (int round = 0; round < ROUNDS; round++) {
        int which = rand_r(&seed) % 2;
        const char *name = which ? "b" : "a";
        switch (rand_r(&seed) % 7) {
        case 0:
            uniform_value(reader_of(call(state, "ScatterNd", "{" EVERY_CELL "}", name, CELLS)));
            all->sums[which]++;
            break;
        case 1:
            require_done(call(state, "ScatterNd", "{" EVERY_CELL ", 'stream': '%s'}", name, CELLS,
                              stream.text));
            all->sums[which]++;
            break;
        case 2:
            require_done(execute(state, all->executor.text, "{}"));
            all->sums[0]++;
            break;
        case 3: /* reads one and writes the other, in both directions, and adds nothing */
            require_done(call(state, "Scatter",
                              "{'self': '%s', 'dim': 0, 'src': '%s', 'inplace': true,"
                              "'index': {'dtype': 'int32', 'data': [-1]}, 'bounds': 'skip'}",
                              name, which ? "a" : "b"));
            break;
        case 4:
            outcome(which ? erase(state, "y") : put_if(state, "y", ALWAYS, 0.001, ONE));
            require_done(
                call(state, "Gather", "{'self': '%s', 'dim': 0, 'index': 'x', 'out': 'y'}", name));
            put(state, "x", ONE);
            break;
        default:
            uniform_value(reader_of(get(state, name)));
        }
    }
    require_done(synchronize(state, stream.text));
    st_result deletion;
    st_stream_delete(state, &anyone, stream.text, &deletion);
    st_result_wait(&deletion);
    return NULL;
}

static void no_update_is_lost_and_no_read_is_torn(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    put(state, "x", ONE);
    put(state, "a", "{'dtype': 'int32', 'shape': [%d], 'fill': 0}", CELLS);
    put(state, "b", "{'dtype': 'int32', 'shape': [%d], 'fill': 0}", CELLS);
    crowd all = {.state = state};
    all.executor =
        outcome(plan(state, "ScatterNd", "{" EVERY_CELL ", 'repeatable': true}", "a", CELLS))
            .executor.id;

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, mingle, &all) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    assert_int_equal(uniform_value(reader_of(get(state, "a"))), all.sums[0]);
    assert_int_equal(uniform_value(reader_of(get(state, "b"))), all.sums[1]);
    wire_fault fault;
    assert_true(st_executor_delete(state, &anyone, all.executor.text, &fault));
    state_finish(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations_on_a_name_keep_their_order),
        cmocka_unit_test(of_two_that_create_a_name_the_second_finds_it),
        cmocka_unit_test(the_queue_is_bounded),
        cmocka_unit_test(cancelling_fails_only_what_has_not_started),
        cmocka_unit_test(no_update_is_lost_and_no_read_is_torn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
