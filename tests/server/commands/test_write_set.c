/* Operators that are not built in: those that write several tensors, and those that write too
 * little. */
#include "fixture.h"

enum { TABLE, COUNTS, INDEX };
enum { CELLS = 1 << 16 };

static sc_status infer_same(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[0];
    return SC_OK;
}

static void add(const sc_compute *call, int input, int64_t cell, int32_t amount)
{
    int64_t at = cell * call->signature->inputs[input].strides[0];
    if (call->will_write)
        call->will_write(call->written_contexts[input], at * sizeof amount, sizeof amount);
    ((int32_t *)call->written[input])[at] += amount;
}

/* For each element of the index, adds 10 to that cell of `table` and 1 to that of `counts`. */
static sc_status tally(const sc_compute *call, sc_error *error)
{
    const sc_layout *inputs = call->signature->inputs;
    const int32_t *index = call->inputs[INDEX];
    for (int64_t i = 0; i < inputs[INDEX].shape[0]; i++)
        if (index[i] >= inputs[TABLE].shape[0] || index[i] >= inputs[COUNTS].shape[0])
            return SC_FAIL(error, SC_ERR_INVALID, "index", "index is out of range");
    for (int64_t i = 0; i < inputs[INDEX].shape[0]; i++) {
        add(call, TABLE, index[i], 10);
        add(call, COUNTS, index[i], 1);
    }
    return SC_OK;
}

static sc_status write_first_cell(const sc_compute *call, sc_error *error)
{
    (void)error;
    if (call->will_write && call->signature->op->flags & SC_OP_DIRECT)
        call->will_write(call->written_contexts[0], 0, sizeof(int32_t));
    *(int32_t *)call->output = 1;
    return SC_OK;
}

#define INT32 SC_DTYPE_BIT(SC_INT32)
#define OPERATOR(title, options, ports, count, function)                                           \
    {                                                                                              \
        .abi_version = SC_OP_ABI_VERSION, .flags = (options), .name = (title), .inputs = (ports),  \
        .input_count = (count), .output = {"y", INT32, 0}, .infer_shape = infer_same,              \
        .compute = (function)                                                                      \
    }

static const sc_port tally_inputs[] = {
    {"table", INT32, SC_PORT_WRITTEN}, {"counts", INT32, SC_PORT_WRITTEN}, {"index", INT32, 0}};
static const sc_port x = {"x", INT32, 0};
static const sc_op operators[] = {
    OPERATOR("Tally", SC_OP_DIRECT | SC_OP_INPLACE, tally_inputs, 3, tally),
    OPERATOR("Lazy", 0, &x, 1, write_first_cell),
    OPERATOR("LazyDirect", SC_OP_DIRECT, &x, 1, write_first_cell),
};

#define ZEROS "{'dtype': 'int32', 'shape': [%d], 'fill': 0}"
#define INDEX_OF(list) "'index': {'dtype': 'int32', 'data': " list "}"
#define TALLY(list) "{'table': 't', 'counts': 'c', " INDEX_OF(list)

static int create(void **context)
{
    st_state *state = *context = state_with((st_limits){0});
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        REQUIRE(sc_op_register(st_state_runtime(state), &operators[i], 0, NULL) == SC_OK);
    put(state, "t", ZEROS, 3);
    put(state, "c", ZEROS, 3);
    return 0;
}

static int destroy(void **context)
{
    state_finish(*context);
    return 0;
}

static short_text etag_of(st_state *state, const char *name)
{
    return short_format("%s", outcome(get(state, name)).tensor.etag);
}

static void both_tensors_change_however_the_call_is_made(void **state)
{
    short_text before = etag_of(*state, "c");
    st_result result = outcome(call(*state, "Tally", TALLY("[0, 2, 2]") "}"));
    assert_string_equal(result.tensor.name, "t");
    assert_string_equal(result.tensor.etag, etag_of(*state, "t").text);
    assert_string_not_equal(before.text, etag_of(*state, "c").text);

    st_id executor = outcome(plan(*state, "Tally", TALLY("[1]") "}")).executor.id;
    assert_done(execute(*state, executor.text, "{}"));
    st_id stream = new_stream(*state);
    assert_done(call(*state, "Tally", TALLY("[2]") ", 'stream': '%s'}", stream.text));
    assert_done(synchronize(*state, stream.text));
    assert_values(get(*state, "t"), "[10,10,30]");
    assert_values(get(*state, "c"), "[1,1,3]");
}

static void a_refused_call_changes_neither(void **state)
{
    short_text t = etag_of(*state, "t"), c = etag_of(*state, "c");
    assert_refused(call(*state, "Tally", TALLY("[0, 3]") "}"), WIRE_INVALID, "out of range");
    assert_refused(call(*state, "Tally", TALLY("[0]") ", 'out': 'o'}"), WIRE_INVALID,
                   "updates table");
    assert_refused(
        call(*state, "Tally", "{'table': 't', 'counts': " ZEROS ", " INDEX_OF("[0]") "}", 3),
        WIRE_INVALID, "counts is updated in place, so it must be a stored tensor");
    assert_refused(call(*state, "Tally", "{'table': 't', 'counts': 't', " INDEX_OF("[0]") "}"),
                   WIRE_INVALID, "counts overlaps another operand that is written");
    assert_string_equal(t.text, etag_of(*state, "t").text);
    assert_string_equal(c.text, etag_of(*state, "c").text);
}

static void an_input_that_is_also_written_is_read_as_it_was(void **state)
{
    assert_done(call(*state, "Tally", "{'table': 't', 'counts': 'c', 'index': 'c'}"));
    assert_values(get(*state, "t"), "[30,0,0]");
    assert_values(get(*state, "c"), "[3,0,0]");
}

static int32_t last_cell(st_reader *reader)
{
    int32_t value;
    assert_true(st_reader_read(reader, (CELLS - 1) * sizeof value, &value, sizeof value));
    st_reader_close(reader);
    return value;
}

static void readers_of_each_keep_what_they_began_with(void **state)
{
    put(*state, "t", ZEROS, CELLS);
    put(*state, "c", ZEROS, CELLS);
    st_reader *readers[3][2];
    for (int round = 0; round < 3; round++) {
        readers[round][0] = reader_of(get(*state, "t"));
        readers[round][1] = reader_of(get(*state, "c"));
        assert_done(call(*state, "Tally", TALLY("[%d]") "}", CELLS - 1));
        assert_done(call(*state, "Tally", TALLY("[%d]") "}", CELLS - 1));
    }
    for (int round = 0; round < 3; round++) {
        assert_int_equal(last_cell(readers[round][0]), 20 * round);
        assert_int_equal(last_cell(readers[round][1]), 2 * round);
    }
}

static void the_call_waits_for_a_reader_of_its_second_tensor(void **state)
{
    gate door = {0};
    pending *reading = call(*state, "Hold", "{'x': 'c', 'gate': %lld}", ADDRESS(&door));
    pending *writing = call(*state, "Tally", TALLY("[0]") "}");
    assert_false(st_result_ready(&writing->result));
    door.open = true;
    assert_values(reading, "[0,0,0]");
    assert_done(writing);
}

static void written_inputs_need_a_direct_operator_that_works_in_place(void **state)
{
    const sc_port second_only[] = {x, tally_inputs[COUNTS]};
    const sc_op flawed[] = {
        OPERATOR("Flawed", SC_OP_INPLACE, tally_inputs, 3, tally),
        OPERATOR("Flawed", SC_OP_DIRECT, tally_inputs, 3, tally),
        OPERATOR("Flawed", SC_OP_DIRECT | SC_OP_INPLACE, second_only, 2, tally),
    };
    for (size_t i = 0; i < sizeof flawed / sizeof *flawed; i++)
        assert_int_equal(sc_op_register(st_state_runtime(*state), &flawed[i], 0, NULL),
                         SC_ERR_INVALID);
}

static void assert_only_first_cell_is_set(st_reader *reader)
{
    static int32_t cells[CELLS];
    static const int32_t expected[CELLS] = {1};
    assert_true(st_reader_read(reader, 0, cells, sizeof cells));
    st_reader_close(reader);
    assert_memory_equal(cells, expected, sizeof cells);
}

/* Leaves freed pages that are full of sevens, for the next output or workspace to reuse. */
static void soil_memory(st_state *state)
{
    put(state, "old", "{'dtype': 'int32', 'shape': [%d], 'fill': 7}", CELLS);
    assert_done(erase(state, "old"));
}

static void unwritten_output_is_zero(void **state)
{
    put(*state, "t", ZEROS, CELLS);
    for (const sc_op *op = &operators[1]; op <= &operators[2]; op++) {
        soil_memory(*state);
        assert_only_first_cell_is_set(reader_of(call(*state, op->name, "{'x': 't'}")));
        soil_memory(*state);
        assert_only_first_cell_is_set(reader_of(call(*state, op->name, "{'x': 't', 'out': 'y'}")));
        soil_memory(*state);
        assert_only_first_cell_is_set(reader_of(call(*state, op->name, "{'x': 't', 'out': 'y'}")));
        assert_done(erase(*state, "y"));
        st_id id = outcome(plan(*state, op->name, "{'x': 't', 'out': 'y'}")).executor.id;
        soil_memory(*state);
        assert_only_first_cell_is_set(reader_of(execute(*state, id.text, "{}")));
        assert_done(erase(*state, "y"));
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(both_tensors_change_however_the_call_is_made),
        TEST(a_refused_call_changes_neither),
        TEST(an_input_that_is_also_written_is_read_as_it_was),
        TEST(readers_of_each_keep_what_they_began_with),
        TEST(the_call_waits_for_a_reader_of_its_second_tensor),
        TEST(written_inputs_need_a_direct_operator_that_works_in_place),
        TEST(unwritten_output_is_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
