#include "base/checked.h"
#include "fixture.h"
#include "server/store/tree.h"

#define PAIR "{'dtype': 'int8', 'data': [1, 2]}"

static void the_tree_keeps_order_through_any_changes(void **unused)
{
    (void)unused;
    enum { KEYS = 500 };
    struct {
        st_node node;
        char key[8];
        bool present;
    } items[KEYS] = {0};
    st_tree tree = {.compare = st_compare_text, .random = 1};
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        int i = rand_r(&seed) % KEYS;
        snprintf(items[i].key, sizeof items[i].key, "%03d", i);
        assert_ptr_equal(st_tree_find(&tree, items[i].key),
                         items[i].present ? &items[i].node : NULL);
        if (items[i].present)
            st_tree_remove(&tree, &items[i].node);
        else
            st_tree_insert(&tree, &items[i].node, items[i].key);
        items[i].present ^= true;

        int next = i + 1;
        while (next < KEYS && !items[next].present)
            next++;
        assert_ptr_equal(st_tree_next(&tree, items[i].key, false),
                         next < KEYS ? &items[next].node : NULL);
    }
}

static void puts_replaces_patches_and_deletes(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    assert_true(put(state, "x", "{'dtype': 'float32', 'data': [[7]]}").created);
    assert_false(put(state, "x", "{'dtype': 'int8', 'data': [1, 2, 3]}").created);
    assert_int_equal(patch(state, "x", 1, "\5\6", 2).fault.cause, WIRE_OK);
    assert_fault(patch(state, "x", 2, "\7\7", 2).fault, WIRE_INVALID, "past the end");
    assert_fault(patch(state, "x", UINT64_MAX, "\7\7", 2).fault, WIRE_INVALID, "past the end");
    assert_values(get(state, "x"), "[1,5,6]");
    assert_done(erase(state, "x"));
    assert_refused(get(state, "x"), WIRE_NOT_FOUND, "\"x\"");
    assert_refused(erase(state, "x"), WIRE_NOT_FOUND, "\"x\"");
    assert_refused(put_if(state, "../x", ALWAYS, 0, PAIR), WIRE_INVALID, "../x");

    st_result picked = put(state, NULL, "{'dtype': 'bool', 'shape': [0, 3], 'fill': 0}");
    assert_values(get(state, picked.tensor.name), "[]");
    state_finish(state);
}

static void every_write_gives_a_new_etag(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    st_state *restarted = state_with((st_limits){0});
    st_result writes[6];
    writes[0] = put(restarted, "x", PAIR);
    writes[1] = put(state, "x", PAIR);
    writes[2] = patch(state, "x", 0, "\1", 1);
    writes[3] = outcome(call(state, "Scatter",
                             "{'self': 'x', 'dim': 0, 'src': 1, 'inplace': true,"
                             "'index': {'dtype': 'int32', 'data': [0]}}"));
    assert_string_equal(FORMAT("%s", outcome(get(state, "x")).tensor.etag), writes[3].tensor.etag);
    assert_done(erase(state, "x"));
    writes[4] = put(state, "x", PAIR);
    writes[5] = put(state, "x", PAIR);
    for (size_t i = 0; i < SC_COUNT_OF(writes); i++)
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(writes[i].tensor.etag, writes[j].tensor.etag);
    state_finish(restarted);
    state_finish(state);
}

static void honours_conditions(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    st_condition absent = {.if_none_match = "*"};
    assert_refused(put_if(state, "x", (st_condition){.if_match = "*"}, 0, PAIR), WIRE_PRECONDITION,
                   "no tensor");
    st_result first = outcome(put_if(state, "x", absent, 0, PAIR));
    const char *etag = first.tensor.etag;
    assert_refused(put_if(state, "x", absent, 0, PAIR), WIRE_PRECONDITION, etag);
    wire_fault fault;
    assert_false(st_tensor_may_put(state, &anyone, "x", absent, &fault));
    assert_true(st_tensor_may_put(state, &anyone, "y", absent, &fault));

    st_result read;
    st_tensor_get(state, &anyone, "x", NULL, (st_condition){.if_none_match = FORMAT("W/%s", etag)},
                  true, &read);
    assert_true(st_result_ready(&read) && read.unmodified && !read.reader);

    assert_refused(put_if(state, "x", (st_condition){.if_match = FORMAT("W/%s", etag)}, 0, PAIR),
                   WIRE_PRECONDITION, etag);
    assert_done(put_if(state, "x", (st_condition){.if_match = FORMAT("\"a\", %s", etag)}, 0, PAIR));
    st_tensor_delete(state, &anyone, "x", (st_condition){.if_match = etag}, &read);
    assert_fault(read.fault, WIRE_PRECONDITION, "has ETag");
    assert_true(exists(state, "x"));
    state_finish(state);
}

static void lists_in_pages(void **unused)
{
    (void)unused;
    enum { COUNT = 3001 };
    st_state *state = state_with((st_limits){0});
    for (int i = 0; i < COUNT; i++)
        put(state, FORMAT("b.%04d", i * 7 % COUNT), PAIR);
    put(state, "a", "{'dtype': 'int8', 'data': [1], 'metadata': {'k': 'v'}}");
    put(state, "c", PAIR);

    short_text after = {"a"};
    int seen = 0;
    st_page page;
    wire_fault fault;
    for (bool more = true; more; st_page_release(state, &page)) {
        assert_true(st_tensor_list(state, &anyone, "b.", after.text, 100, &page, &fault));
        for (size_t i = 0; i < page.count; i++)
            assert_string_equal(page.tensors[i].name, FORMAT("b.%04d", seen++));
        after = short_format("%s", page.tensors[page.count - 1].name);
        more = page.more;
    }
    assert_int_equal(seen, COUNT);

    assert_true(st_tensor_list(state, &anyone, "a", NULL, SIZE_MAX, &page, &fault));
    assert_true(page.count == 1 && !page.more);
    assert_string_equal(page.tensors[0].metadata, "{\"k\":\"v\"}");
    st_page_release(state, &page);
    state_finish(state);
}

static void a_full_store_can_still_be_emptied(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){.tensors = 1});
    put(state, "a", PAIR);
    put(state, "a", PAIR);
    assert_refused(put_if(state, "b", ALWAYS, 0, PAIR), WIRE_NO_SPACE, "--max-tensors");
    state_finish(state);

    /* Empty tensors take nothing but bookkeeping, which must not eat into the reserve. */
    state = state_with((st_limits){.memory = MIB / 4});
    const char *empty = "{'dtype': 'int8', 'shape': [0], 'fill': 0}";
    int count = 0;
    while (outcome(put_if(state, FORMAT("t%d", count), ALWAYS, 0, empty)).fault.cause == WIRE_OK)
        count++;
    assert_in_range(count, 100, 2000);
    assert_true(st_state_stats(state).memory.used <= MIB / 4);
    assert_values(get(state, "t0"), "[]");
    state_finish(state);
}

static void tensors_expire_unless_used_or_put_again(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    assert_done(put_if(state, "cleared", ALWAYS, 0.05, PAIR));
    put(state, "cleared", PAIR);
    assert_done(put_if(state, "patient", ALWAYS, 1e300, PAIR));
    assert_done(put_if(state, "brief", ALWAYS, 0.1, PAIR));
    AWAIT(!exists(state, "brief"));
    assert_true(exists(state, "cleared") && exists(state, "patient"));

    /* However slow the machine, it cannot go sooner than a ttl after its last use. */
    assert_done(put_if(state, "renewed", ALWAYS, 0.3, PAIR));
    pause_for(0.15);
    double used_at = now();
    bool was_there = outcome(get(state, "renewed")).fault.cause == WIRE_OK;
    AWAIT(!exists(state, "renewed"));
    assert_true(!was_there || now() - used_at >= 0.3);
    state_finish(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tree_keeps_order_through_any_changes),
        cmocka_unit_test(puts_replaces_patches_and_deletes),
        cmocka_unit_test(every_write_gives_a_new_etag),
        cmocka_unit_test(honours_conditions),
        cmocka_unit_test(lists_in_pages),
        cmocka_unit_test(a_full_store_can_still_be_emptied),
        cmocka_unit_test(tensors_expire_unless_used_or_put_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
