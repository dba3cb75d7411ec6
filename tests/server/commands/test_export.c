/* An export shows one moment, whatever is written meanwhile. */
#include "fixture.h"

#include "proto/tensor/safetensors.h"
#include "server/commands/export.h"

#define VALUE "{'dtype': 'int8', 'data': [%d]}"
#define INCREMENT                                                                                  \
    "{'self': '%s', 'dim': 0, 'index': {'dtype': 'int32', 'data': [0]}, 'src': 1, 'reduce': 1, "   \
    "'inplace': true}"

/* Reads the file a few bytes at a time and closes it. Gives "a=1 b=2 ", with each first byte. */
static short_text contents_of(st_export *file, st_result *result)
{
    st_result_wait(result);
    assert_string_equal(result->fault.message, "");
    char bytes[1024];
    size_t size = 0;
    for (int64_t got; (got = st_export_read(file, bytes + size, 7)) != 0; size += (size_t)got)
        assert_in_range(got, 1, 7);
    assert_int_equal(size, st_export_size(file));
    st_export_close(file);

    size_t header_size;
    wire_safetensors header;
    wire_fault fault;
    assert_true(wire_safetensors_header_size(bytes, size, &header_size, &fault));
    assert_true(
        wire_safetensors_read((wire_span){bytes, header_size}, size, NULL, &header, &fault));
    short_text text = {""};
    for (const wire_safetensor *at = header.tensors; at < header.tensors + header.count; at++)
        text = short_format("%s%s=%d ", text.text, at->name, bytes[at->offset]);
    wire_safetensors_release(&header);
    return text;
}

static void it_waits_for_earlier_writers_and_holds_up_no_later_one(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    for (const char *name = "abcde"; *name; name++)
        put(state, FORMAT("%c", *name), VALUE, 1);
    gate door = {0};
    pending *earlier =
        call(state, "Hold", "{'x': " VALUE ", 'gate': %lld, 'out': 'b'}", 2, ADDRESS(&door));
    AWAIT(door.entered > 0);

    st_result result;
    st_export *file = st_export_open(state, &anyone, "", &result);
    pending *later = call(state, "Scatter", INCREMENT, "b");
    assert_done(call(state, "Scatter", INCREMENT, "a"));
    assert_done(call(state, "Scatter", INCREMENT, "c"));
    assert_done(erase(state, "d"));
    put(state, "e", VALUE, 9);
    put(state, "f", VALUE, 9);
    /* Another export gets through, so the one that waits has given up its thread. */
    st_result other;
    assert_string_equal(
        FORMAT("%s", contents_of(st_export_open(state, &anyone, "f", &other), &other).text),
        "f=9 ");
    assert_false(st_result_ready(&result));

    door.open = true;
    assert_done(earlier);
    assert_values(later, "[3]");
    assert_string_equal(FORMAT("%s", contents_of(file, &result).text), "a=1 b=2 c=1 d=1 e=1 ");
    state_finish(state);
}

static void it_has_the_lasting_tensors_of_a_prefix_widest_first(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){0});
    put(state, "l", VALUE, 1);
    put(state, "m.a", VALUE, 2);
    put(state, "m.b", "{'dtype': 'int64', 'data': [3]}");
    assert_done(put_if(state, "m.c", ALWAYS, 3600, FORMAT(VALUE, 4)));
    put(state, "n", VALUE, 5);
    const char *cases[][2] = {{"m.", "m.b=3 m.a=2 "}, {"n", "n=5 "}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        st_result result;
        st_export *file = st_export_open(state, &anyone, cases[i][0], &result);
        assert_string_equal(FORMAT("%s", contents_of(file, &result).text), cases[i][1]);
    }
    st_result result;
    st_export *nothing = st_export_open(state, &anyone, "m.c", &result);
    st_result_wait(&result);
    assert_int_equal(result.fault.cause, WIRE_NOT_FOUND);
    st_export_close(nothing);
    state_finish(state);
}

static void it_is_cut_short_when_its_memory_is_needed(void **unused)
{
    (void)unused;
    st_state *state = state_with((st_limits){.memory = 16 * MIB});
    const char *large = "{'dtype': 'int8', 'shape': [10000000], 'fill': 1}";
    put(state, "x", "%s", large);
    st_result result;
    st_export *file = st_export_open(state, &anyone, "", &result);
    st_result_wait(&result);
    assert_done(erase(state, "x"));
    assert_done(put_if(state, "y", ALWAYS, 0, large));
    char bytes[1024];
    assert_int_equal(st_export_read(file, bytes, sizeof bytes), -1);
    st_export_close(file);
    state_finish(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_waits_for_earlier_writers_and_holds_up_no_later_one),
        cmocka_unit_test(it_has_the_lasting_tensors_of_a_prefix_widest_first),
        cmocka_unit_test(it_is_cut_short_when_its_memory_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
