/* Calls on stored tensors: views, where the result goes, failures, and overlap. */
#include "support/fixture.h"

#define SCATTER "POST /v1/ops/Scatter?format=values "
#define INDEX(values) "{'dtype': 'int64', 'data': " values "}"

/* The whole of a view, by a gather of depth 0. */
static int read_view(raw_conn *c, const char *view)
{
    return raw_ask(c,
                   "POST /v1/ops/GatherNd?format=values"
                   " {'input': {'tensor': 'six', %s},"
                   " 'indices': {'dtype': 'int32', 'shape': [0], 'data': []}}",
                   view);
}

static void names_match_regardless_of_case_and_underscores(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const names[] = {"ScatterNd", "scatter_nd", "ScatterND", "SCATTERND"};
    STORE(c, "x", "int32", "[1, 2]");
    for (size_t i = 0; i < SC_COUNT_OF(names); i++) {
        EXPECT(c, 200,
               "POST /v1/ops/%s?format=values {'input': 'x', 'indices': " INDEX(
                   "[[1], [0]]") ","
                                 " 'updates': 'x'}",
               names[i]);
        EXPECT_JSON(c, "{'output': {'data': [2, 1]}}");
    }
    EXPECT_ERROR(c, 404, MISSING, "Scater", "POST /v1/ops/Scater {}");
}

static void unknown_fields_get_a_suggestion(void **state)
{
    raw_conn *c = raw_of(state);
    STORE(c, "x", "int32", "[0]");
    static const char operands[] = "'self': 'x', 'index': 'x', 'src': 'x'";
    EXPECT_ERROR(c, 400, INVALID, "dim", SCATTER "{%s, 'axis': 0}", operands);
    EXPECT_JSON(c, "{'field': 'axis'}");
    EXPECT_ERROR(c, 400, INVALID, "reduce", SCATTER "{%s, 'dim': 0, 'reduction': 1}", operands);
    EXPECT_ERROR(c, 400, INVALID, "format", "POST /v1/ops/Scatter?formt=raw {%s, 'dim': 0}",
                 operands);
    EXPECT(c, 400, SCATTER "{%s}", operands);
    EXPECT_JSON(c, "{'field': 'dim'}");
    EXPECT_ERROR(c, 400, INVALID, "0.5", SCATTER "{%s, 'dim': 0.5}", operands);
    EXPECT_ERROR(c, 404, MISSING, "NaN",
                 SCATTER "{'self': 'x', 'index': 'x', 'src': 'NaN', 'dim': 0}");
}

static void an_error_names_the_value_and_the_rule(void **state)
{
    raw_conn *c = raw_of(state);
    EXPECT(c, 400,
           SCATTER "{'self': {'dtype': 'int8', 'shape': [3, 4], 'fill': 0}, 'dim': 1,"
                   " 'index': " INDEX("[[0, 1, 2], [3, 0, 7]]") ", 'src': 1}");
    EXPECT_JSON(c, "{'error': 'Scatter: index[1][2] is 7, but self has size 4 along dim 1',"
                   " 'code': 161002, 'field': 'index'}");
}

static void views_select_and_reinterpret(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const views[][2] = {
        {"'shape': [3, 2]", "[0, 1, 2, 3, 4, 5]"},
        {"'shape': [3, 2], 'strides': [1, 3]", "[0, 3, 1, 4, 2, 5]"},
        {"'shape': [2, 2], 'strides': [1, 0], 'offset': 4", "[4, 4, 5, 5]"},
        {"'shape': [2], 'offset': 1, 'dtype': 'int32'", "[196610, 327684]"},
        {"'shape': [3], 'strides': [4], 'offset': 2, 'dtype': 'uint8'", "[1, 3, 5]"},
        {"'shape': [], 'offset': 5", "[5]"},
        {"'shape': [0, 9], 'offset': 1000", "[]"},
    };
    STORE(c, "six", "int16", "[[0, 1, 2], [3, 4, 5]]");
    for (size_t i = 0; i < SC_COUNT_OF(views); i++) {
        read_view(c, views[i][0]);
        EXPECT_JSON(c, "{'output': {'data': %s}}", views[i][1]);
    }
}

static void a_view_stays_inside_its_tensor(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const views[] = {
        "'shape': [7]",
        "'shape': [6], 'offset': 1",
        "'shape': [1], 'offset': -1",
        "'shape': [2], 'strides': [6]",
        "'shape': [2], 'strides': [-1], 'offset': 1",
        "'shape': [2, 2], 'strides': [1]",
        "'shape': [2], 'dtype': 'int64'",
        "'shape': [3], 'strides': [4611686018427387904]",
        "'shape': [1], 'offset': 9223372036854775807",
    };
    STORE(c, "six", "int16", "[[0, 1, 2], [3, 4, 5]]");
    for (size_t i = 0; i < SC_COUNT_OF(views); i++) {
        read_view(c, views[i]);
        EXPECT_REFUSAL(c, 400, INVALID, "input");
    }
}

static void out_is_created_or_must_match(void **state)
{
    raw_conn *c = raw_of(state);
    static const char call[] = "'self': 'x', 'dim': 0, 'index': " INDEX("[1]") ", 'src': 9";
    STORE(c, "x", "int32", "[1, 2]");
    EXPECT(c, 200, SCATTER "{%s, 'out': 'made'}", call);
    EXPECT_VALUES(c, "made", "[1, 9]");
    EXPECT_VALUES(c, "x", "[1, 2]");

    STORE(c, "made", "int64", "[0, 0]");
    EXPECT_ERROR(c, 400, INVALID, "int64", SCATTER "{%s, 'out': 'made'}", call);
    STORE(c, "made", "int32", "[[0, 0]]");
    EXPECT_ERROR(c, 400, INVALID, "[1, 2]", SCATTER "{%s, 'out': 'made'}", call);
    EXPECT_VALUES(c, "made", "[0, 0]");

    STORE(c, "wide", "int32", "[7, 7, 7, 7, 7]");
    EXPECT(c, 200,
           SCATTER "{%s, 'out': {'tensor': 'wide', 'shape': [2], 'strides': [2], 'offset': 1}}",
           call);
    EXPECT_JSON(c, "{'output': {'shape': [2], 'data': [1, 9]}}");
    EXPECT_VALUES(c, "wide", "[7, 1, 7, 9, 7]");
    EXPECT_ERROR(c, 404, MISSING, "absent",
                 SCATTER "{%s, 'out': {'tensor': 'absent', 'shape': [2]}}", call);
    EXPECT_ERROR(c, 400, INVALID, "out", SCATTER "{%s, 'out': {'dtype': 'int32', 'data': [0, 0]}}",
                 call);
}

static void inplace_needs_a_stored_first_operand(void **state)
{
    raw_conn *c = raw_of(state);
    static const char rest[] = "'dim': 0, 'index': " INDEX("[1]") ", 'inplace': true";
    STORE(c, "x", "int32", "[1, 2, 3, 4]");
    EXPECT(c, 200, SCATTER "{'self': {'tensor': 'x', 'shape': [2], 'strides': [2]}, 'src': 9, %s}",
           rest);
    EXPECT_VALUES(c, "x", "[1, 2, 9, 4]");

    EXPECT_ERROR(c, 400, INVALID, "stored", SCATTER "{'self': " INDEX("[1, 2]") ", 'src': 9, %s}",
                 rest);
    EXPECT_ERROR(c, 400, INVALID, "out", SCATTER "{'self': 'x', 'src': 8, 'out': 'x', %s}", rest);
    EXPECT_ERROR(c, 400, INVALID, "place", "POST /v1/ops/Gather {'self': 'x', %s}", rest);
    EXPECT_VALUES(c, "x", "[1, 2, 9, 4]");
}

static void a_bad_last_index_changes_no_tensor(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const destinations[] = {"'inplace': true", "'out': 'other'",
                                               "'out': 'fresh'"};
    EXPECT(c, 201, "PUT /v1/tensors/long {'dtype': 'int32', 'shape': [1000000], 'fill': 1}");
    raw_exchange(c, "PATCH /v1/tensors/long?offset=3999996", &(int32_t){2}, 4);
    STORE(c, "x", "float32", "[1, 2]");
    STORE(c, "other", "float32", "[3, 4]");
    for (size_t i = 0; i < SC_COUNT_OF(destinations); i++)
        EXPECT_ERROR(c, 400, INVALID, "index[999999] is 2",
                     SCATTER "{'self': 'x', 'dim': 0, 'index': 'long', 'src': 9, %s}",
                     destinations[i]);
    EXPECT_ERROR(c, 400, INVALID, "index[1] is 2",
                 "POST /v1/ops/Gather {'self': 'x', 'dim': 0, 'index': " INDEX(
                     "[0, 2]") ", 'out': 'other'}");
    EXPECT_VALUES(c, "x", "[1, 2]");
    EXPECT_VALUES(c, "other", "[3, 4]");
    EXPECT(c, 404, "GET /v1/tensors/fresh");
}

static void inputs_are_read_as_they_were(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const calls[][2] = {
        {"Scatter {'self': 'p', 'index': 'p', 'src': 'p', 'inplace': true,", "[0, 1, 2, 3]"},
        {"Scatter {'self': 'p', 'index': 'p', 'src': 'p', 'out': 'p', 'reduce': 1,",
         "[1, 3, 5, 3]"},
        {"Gather {'self': 'p', 'index': 'p', 'out': 'p',", "[2, 3, 0, 1]"},
        {"Scatter {'self': {'tensor': 'p', 'shape': [3]}, 'index': " INDEX(
             "[0]") ", 'src': 9,"
                    " 'out': {'tensor': 'p', 'shape': [3], 'offset': 1},",
         "[1, 9, 2, 3]"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(calls); i++) {
        STORE(c, "p", "int64", "[1, 2, 3, 0]");
        EXPECT(c, 200, "POST /v1/ops/%s 'dim': 0}", calls[i][0]);
        EXPECT_VALUES(c, "p", calls[i][1]);
    }
}

static void a_destination_must_not_overlap_itself(void **state)
{
    raw_conn *c = raw_of(state);
    static const struct {
        const char *view;
        int status;
    } rows[] = {
        {"'shape': [2, 2], 'strides': [1, 0]", 400}, {"'shape': [2, 2], 'strides': [1, 1]", 400},
        {"'shape': [3, 2], 'strides': [2, 3]", 400}, {"'shape': [2, 2], 'strides': [1, 2]", 200},
        {"'shape': [1, 2], 'strides': [0, 1]", 200},
    };
    EXPECT(c, 201, "PUT /v1/tensors/room {'dtype': 'int8', 'shape': [16], 'fill': 0}");
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++)
        EXPECT(c, rows[i].status,
               SCATTER "{'self': {'tensor': 'room', %s}, 'dim': 0, 'index': " INDEX(
                   "[[0]]") ","
                            " 'src': 1, 'inplace': true}",
               rows[i].view);
}

/* Signalling NaNs and odd bools, which arithmetic would change, and zeros that compare equal. */
static void bits_survive_where_promised(void **state)
{
    scd_client *client = client_of(state);
    static const struct {
        sc_dtype dtype;
        sc_reduce reduce;
        uint16_t self[2], src, result[2];
    } rows[] = {
        {SC_FLOAT16, SC_REDUCE_NONE, {0, 0x7c01}, 0xfc02, {0xfc02, 0x7c01}},
        {SC_FLOAT16, SC_REDUCE_MEAN, {0, 0x7c01}, 0x4000, {0x3c00, 0x7c01}},
        {SC_BFLOAT16, SC_REDUCE_ADD, {0, 0x7f81}, 0x0001, {0x0001, 0x7f81}},
        {SC_FLOAT16, SC_REDUCE_MAX, {0x8000, 0}, 0, {0x8000, 0}},
        {SC_FLOAT16, SC_REDUCE_MIN, {0, 0}, 0x8000, {0, 0}},
        {SC_BOOL, SC_REDUCE_MUL, {0x0702}, 0x04, {0x0701}},
        {SC_BOOL, SC_REDUCE_NONE, {0x0702}, 0x04, {0x0704}},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        uint16_t result[2] = {0};
        scd_buffer out = {.data = result, .capacity = sizeof result};
        assert_ok(client, scd_scatter(client, scd_host(rows[i].dtype, SHAPE(2), rows[i].self), 0,
                                      scd_filled(SC_INT32, SHAPE(1), NULL),
                                      scd_host(rows[i].dtype, SHAPE(1), &rows[i].src),
                                      rows[i].reduce, scd_into(&out), NULL));
        assert_memory_equal(result, rows[i].result, sizeof result);
    }
}

static void every_operator_takes_every_dtype(void **state)
{
    scd_client *client = client_of(state);
    for (int i = 0; i < SC_DTYPE_COUNT * SC_DTYPE_COUNT; i++) {
        sc_dtype dtype = (sc_dtype)(i / SC_DTYPE_COUNT);
        sc_dtype index_dtype = (sc_dtype)(i % SC_DTYPE_COUNT);
        if (!(SC_DTYPE_BIT(index_dtype) & SC_INTEGER_DTYPES))
            continue;
        size_t size = scd_dtype_size(dtype);
        const char element[] = "sixteen bytes...";
        scd_operand zero = scd_filled(dtype, SHAPE(1), NULL);
        scd_operand value = scd_host(dtype, SHAPE(1), element);
        scd_operand index = scd_filled(index_dtype, SHAPE(1), NULL);
        scd_operand indices = scd_filled(index_dtype, SHAPE(1, 1), NULL);

        scd_buffer out[4] = {0};
        assert_ok(client, scd_scatter(client, zero, 0, index, value, 0, scd_into(&out[0]), NULL));
        assert_ok(client, scd_scatter_nd(client, zero, indices, value, 0, scd_into(&out[1]), NULL));
        assert_ok(client, scd_gather(client, value, 0, index, scd_into(&out[2]), NULL));
        assert_ok(client, scd_gather_nd(client, value, indices, scd_into(&out[3]), NULL));
        for (size_t op = 0; op < SC_COUNT_OF(out); op++) {
            assert_int_equal(out[op].layout.dtype, dtype);
            assert_int_equal(out[op].bytes, size);
            assert_memory_equal(out[op].data, element, size);
            free(out[op].data);
        }
    }
}

#define LARGEST "18446744073709551615"

static void uint64_never_has_a_sign(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const rows[][3] = {
        {"Scatter", "'self': 'big', 'index': [0], 'src': [7], 'reduce': 'min'", "[7]"},
        {"Scatter", "'self': 'big', 'index': [0], 'src': [7], 'reduce': 'max'", "[" LARGEST "]"},
        {"Scatter", "'self': 'big', 'index': [0], 'src': [0], 'reduce': 'mean'",
         "[9223372036854775807]"},
        {"Gather", "'self': 'x', 'index': 'big', 'bounds': 'clip'", "[30]"},
        {"Gather", "'self': 'x', 'index': 'big', 'bounds': 'skip'", "[0]"},
    };
    STORE(c, "x", "int8", "[10, 20, 30]");
    STORE(c, "big", "uint64", "['" LARGEST "']");
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        EXPECT(c, 200, "POST /v1/ops/%s?format=values {'dim': 0, %s}", rows[i][0], rows[i][1]);
        assert_contains(c->body, FORMAT("\"data\":%s", rows[i][2]));
    }
    EXPECT_ERROR(c, 400, INVALID, "index[0] is " LARGEST,
                 "POST /v1/ops/Gather {'dim': 0, 'self': 'x', 'index': 'big', 'bounds': 'wrap'}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_match_regardless_of_case_and_underscores),
        cmocka_unit_test(unknown_fields_get_a_suggestion),
        cmocka_unit_test(an_error_names_the_value_and_the_rule),
        cmocka_unit_test(views_select_and_reinterpret),
        cmocka_unit_test(a_view_stays_inside_its_tensor),
        cmocka_unit_test(out_is_created_or_must_match),
        cmocka_unit_test(inplace_needs_a_stored_first_operand),
        cmocka_unit_test(a_bad_last_index_changes_no_tensor),
        cmocka_unit_test(inputs_are_read_as_they_were),
        cmocka_unit_test(a_destination_must_not_overlap_itself),
        cmocka_unit_test(bits_survive_where_promised),
        cmocka_unit_test(every_operator_takes_every_dtype),
        cmocka_unit_test(uint64_never_has_a_sign),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
