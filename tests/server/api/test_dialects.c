/* JSON as people type it, and as JavaScript, protobuf, R and Go write it. */
#include "support/fixture.h"

static void uploads_are_read(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const rows[][2] = {
        {"?dtype=int16 [[1, 2], [3, 4]]",
         "'dtype': 'int16', 'shape': [2, 2], 'data': [1, 2, 3, 4]"},
        {"?dtype=F32 \xef\xbb\xbf \r\n[1.5]\r\n",
         "'dtype': 'float32', 'shape': [1], 'data': [1.5]"},
        {"?dtype=bool [[], []]", "'shape': [2, 0]"},
        {"?dtype=uint8&shape=3 [1]", "'data': [91, 49, 93]"}, /* with a shape it is raw */
        {" {'dtype': 'int64', 'shape': ['2'], 'data': ['-9007199254740993', 5]}",
         "'data': [-9007199254740993, 5]"},
        {" {'dtype': 'uint8', 'shape': [3], 'data': '1234'}", "'data': [215, 109, 248]"},
        {" {'dtype': 'uint8', 'shape': [3], 'data': ['AQID']}", "'data': [1, 2, 3]"},
        {" {'dtype': 'int32', 'shape': [1], 'data': ['1234']}", "'data': [1234]"},
        {" {'dtype': ['int32'], 'shape': [1], 'data': ['BwAAAA==']}", "'data': [7]"},
        {" {'dtype': ['int8'], 'shape': [2], 'fill': [7], 'metadata': {'a': ['b']}}",
         "'data': [7, 7], 'metadata': {'a': 'b'}"},
        {" {'dtype': 'complex64', 'shape': 1, 'fill': [7]}", "'shape': [1], 'data': [[7, 0]]"},
        {" {'dtype': 'int8', 'shape': 2, 'data': [1, 2]}", "'shape': [2]"},
        {" {'dtype': 'int8', 'shape': [1, 1], 'data': 5}", "'shape': [1, 1], 'data': [5]"},
        {" {'dtype': 'float32', 'data': ['Inf', '-Inf']}", "'data': ['Infinity', '-Infinity']"},
        {" {'dtype': 'int8', 'shape': [0, 3], 'data': null}", "'shape': [0, 3], 'data': []"},
        {" {'dtype': 'int8', 'shape': [1], 'data': null, 'fill': 3}", "'data': [3]"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        EXPECT(c, 201, "PUT /v1/tensors/t%s", rows[i][0]);
        EXPECT(c, 200, "GET /v1/tensors/t?format=values");
        EXPECT_JSON(c, "{%s}", rows[i][1]);
        EXPECT(c, 204, "DELETE /v1/tensors/t");
    }
}

static void ambiguous_uploads_are_refused(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const rows[][2] = {
        {" [1, 2]", "dtype=float32"},
        {" \xef\xbb\xbf[1, 2]", "dtype=float32"},
        {"?dtype=complex64 [1, 2]", "one element or two"},
        {"?dtype=int8 [[1, 2], [3]]", "data[1]"},
        {"?dtype=int8 [300]", "-128 to 127"},
        {"?dtype=int8 [1] [2]", ""},
        {"?dtype=float32 [1, null]", "It could stand for NaN or for an infinity"},
        {" {'dtype': 'int32', 'data': [[1], [null]]}", "data[1][0] is null"},
        {" {'dtype': 'int8', 'data': ['300']}", "-128 to 127"},
        {" {'dtype': 'int8', 'data': ['1.5']}", "1.5"},
        {" {'dtype': 'int8', 'data': ['0x10']}", "0x10"},
        {" {'dtype': 'int8', 'data': ['']}", "data[0]"},
        {" {'dtype': 'int8', 'data': ['1,2']}", "data"},
        {" {'dtype': 'float32', 'data': [1, 'NA']}", "NA"},
        {" {'dtype': 'int8', 'shape': ['-1'], 'fill': 0}", "-1"},
        {" {'dtype': 'int8', 'shape': '2,3', 'fill': 0}", "2,3"},
        {" {'dtype': 'uint8', 'shape': [3], 'data': ['1234']}", "0 to 255"},
        {" {'dtype': 'int8', 'shape': [2], 'data': 5}", "1 element"},
        {" {'dtype': 'int8', 'shape': [2], 'data': null}", "data is null"},
        {" {'dtype': 'int8', 'shape': [2], 'fill': [1, 2]}", "fill"},
        {" {'dtype': ['int8', 'int8'], 'data': [1]}", "dtype"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++)
        EXPECT_ERROR(c, 400, INVALID, rows[i][1], "PUT /v1/tensors/t%s", rows[i][0]);
    EXPECT(c, 404, "GET /v1/tensors/t");
}

static void calls_are_read(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const rows[][3] = {
        {"Scatter", "'src': [9007199254740993], 'index': [1], 'dim': '-1', 'self': 'x'",
         "'dtype': 'int64', 'data': [10, 9007199254740993, 30]"},
        {"Scatter",
         "'self': {'tensor': ['x'], 'dtype': ['uint8'], 'shape': 2, 'offset': ['8']}, "
         "'dim': [0], 'index': ['1'], 'src': [200], 'reduce': '1', 'include_self': [true]",
         "'dtype': 'uint8', 'data': [20, 200]"},
        {"Scatter", "'self': 'x', 'dim': 0, 'index': [], 'src': []", "'data': [10, 20, 30]"},
        {"Scatter", "'self': 'x', 'dim': 0, 'index': [0, 2], 'src': {'value': [4]}, 'out': ['y']",
         "'name': 'y', 'data': [4, 20, 4]"},
        {"GatherNd", "'input': 'x', 'indices': [[-1]], 'bounds': ['wrap']", "'data': [30]"},
        {"tf.ScatterNd", "'indices': [[1]], 'updates': {'dtype': 'int8', 'data': [5]}, 'shape': 2",
         "'data': [0, 5]"},
    };
    STORE(c, "x", "int64", "[10, 20, 30]");
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        EXPECT(c, 200, "POST /v1/ops/%s?format=values {%s}", rows[i][0], rows[i][1]);
        EXPECT_JSON(c, "{'output': {%s}}", rows[i][2]);
    }
}

static void ambiguous_calls_are_refused(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const rows[][2] = {
        {"'self': [1, 2], 'index': [0], 'src': 'x'", "self is a bare array, but needs a dtype"},
        {"'self': 'x', 'index': [0.5], 'src': [1]", "0.5"},
        {"'self': 'x', 'index': ['x'], 'src': [1]", "index"},
        {"'self': 'x', 'index': [0], 'src': [1.5]", "1.5"},
        {"'self': 'x', 'index': [0, 1], 'src': [1]", "src has only 1"},
        {"'self': 'x', 'index': [0], 'src': [null]", "is null"},
        {"'self': 'x', 'index': [0], 'src': 1, 'reduce': ['add', 'mul']", "reduce"},
        {"'self': {'dtype': 'complex64', 'shape': [2], 'fill': 0}, 'index': [0], 'src': [1, 2]",
         "one element or two"},
    };
    STORE(c, "x", "int64", "[10, 20, 30]");
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++)
        EXPECT_ERROR(c, 400, INVALID, rows[i][1], "POST /v1/ops/Scatter {'dim': 0, %s}",
                     rows[i][0]);
    EXPECT_ERROR(c, 400, INVALID, "updates is a bare array",
                 "POST /v1/ops/tf.ScatterNd {'indices': [[1]], 'updates': [5], 'shape': [2]}");
}

static void open_inference_reads_them_too(void **state)
{
    raw_conn *c = raw_of(state);
    STORE(c, "x", "int64", "[10, 20, 30]");
    static const char *const rows[][2] = {
        {"'name': 'index', 'datatype': 'INT64', 'shape': ['1'], 'data': ['2']", "[30]"},
        {"'name': ['index'], 'datatype': ['INT64'], 'shape': 1, 'data': 1", "[20]"},
        {"'name': 'index', 'datatype': 'INT64', 'shape': [0], 'data': null", "[]"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        EXPECT(c, 200,
               "POST /v2/models/Gather/infer {'inputs': [{%s}], 'parameters': {'self': 'x', "
               "'dim': ['0']}}",
               rows[i][0]);
        EXPECT_JSON(c, "{'outputs': [{'data': %s}]}", rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uploads_are_read),
        cmocka_unit_test(ambiguous_uploads_are_refused),
        cmocka_unit_test(calls_are_read),
        cmocka_unit_test(ambiguous_calls_are_refused),
        cmocka_unit_test(open_inference_reads_them_too),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
