/* How tensors are written: dtypes, JSON, base64, raw bytes and .npy, in both directions. */
#include "support/fixture.h"

/* Stores `body`, and downloads it as raw bytes. */
static void store_and_fetch(raw_conn *c, const char *body)
{
    raw_ask(c, "DELETE /v1/tensors/t");
    EXPECT(c, 201, "PUT /v1/tensors/t %s", body);
    EXPECT(c, 200, "GET /v1/tensors/t?format=raw");
}

static void expect_bytes(const raw_conn *c, const void *bytes, size_t size)
{
    assert_int_equal(c->size, size);
    assert_memory_equal(c->body, bytes, size);
}

static void every_dtype_round_trips_in_every_format(void **state)
{
    raw_conn *c = raw_of(state);
    for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++) {
        const char *name = scd_dtype_name(dtype);
        size_t size = 6 * scd_dtype_size(dtype);
        uint8_t bytes[6 * 16];
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)(dtype == SC_BOOL ? i % 2 : i * 7 % 0x70 + 1);
        raw_exchange(c, FORMAT("PUT /v1/tensors/%s?dtype=%s&shape=2,3", name, name), bytes, size);
        EXPECT_JSON(c, "{'name': '%s', 'dtype': '%s', 'shape': [2, 3], 'bytes': %zu}", name, name,
                    size);

        static const char *const formats[] = {"base64", "values", "npy"};
        for (size_t i = 0; i < SC_COUNT_OF(formats); i++) {
            EXPECT(c, 200, "GET /v1/tensors/%s?format=%s", name, formats[i]);
            bool is_void = strcmp(formats[i], "npy") == 0 && memmem(c->body, 32, "V", 1);
            raw_exchange(
                c, is_void ? FORMAT("PUT /v1/tensors/copy?dtype=%s", name) : "PUT /v1/tensors/copy",
                c->body, c->size);
            EXPECT(c, 200, "GET /v1/tensors/copy?format=raw");
            EXPECT_HEADER(c, "Scatterd-Dtype", name);
            EXPECT_HEADER(c, "Scatterd-Shape", "2,3");
            expect_bytes(c, bytes, size);
        }
    }
}

static void dtypes_have_aliases(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const spellings[][2] = {
        {"FLOAT", "float32"},     {"FP32", "float32"},   {"DT_FLOAT", "float32"},
        {"ACL_FLOAT", "float32"}, {"DOUBLE", "float64"}, {"half", "float16"},
        {"I8", "int8"},           {"U32", "uint32"},     {"F8_E4M3", "float8_e4m3fn"},
        {"BF16", "bfloat16"},     {"Int32", "int32"},    {"torch.int64", "int64"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(spellings); i++) {
        STORE(c, "t", spellings[i][0], "[1]");
        EXPECT_JSON(c, "{'dtype': '%s'}", spellings[i][1]);
    }
    EXPECT_ERROR(c, 400, INVALID, "i8", "PUT /v1/tensors/t {'dtype': 'i8', 'data': [1]}");
}

static void the_forms_of_a_tensor_agree(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const bodies[] = {
        "{'dtype': 'float32', 'shape': [2, 2], 'data': 'AACAPwAAAEAAAEBAAACAQA=='}",
        "{'dtype': 'float32', 'shape': [2, 2], 'data': [1, 2, 3, 4]}",
        "{'dtype': 'float32', 'data': [[1, 2], [3, 4]]}",
        "{'data': [[1, 2.0], [3e0, 4]], 'shape': [2, 2], 'dtype': 'float32'}",
    };
    for (size_t i = 0; i < SC_COUNT_OF(bodies); i++) {
        store_and_fetch(c, bodies[i]);
        EXPECT_HEADER(c, "Scatterd-Shape", "2,2");
        expect_bytes(c, (float[]){1, 2, 3, 4}, 16);
    }
    EXPECT(c, 200, "GET /v1/tensors/t");
    EXPECT_JSON(c, "{'name': 't', 'bytes': 16, 'data': 'AACAPwAAAEAAAEBAAACAQA=='}");
    EXPECT(c, 200, "GET /v1/tensors/t?format=meta");
    EXPECT_JSON(c, "{'name': 't', 'dtype': 'float32', 'shape': [2, 2], 'bytes': 16}");
    assert_null(raw_member(c, "data"));

    store_and_fetch(c, "{'dtype': 'int16', 'shape': [3], 'fill': -2}");
    expect_bytes(c, (int16_t[]){-2, -2, -2}, 6);
}

static void base64_comes_in_dialects(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const texts[] = {"+/+/AQ==", "+/+/AQ", "-_-_AQ",
                                        "+\\/+\\/AQ==", "+/+/\\r\\nAQ==\\n"};
    for (size_t i = 0; i < SC_COUNT_OF(texts); i++) {
        store_and_fetch(c, FORMAT("{'dtype': 'uint8', 'shape': [4], 'data': '%s'}", texts[i]));
        expect_bytes(c, "\xfb\xff\xbf\x01", 4);
    }
}

static void numbers_are_read_and_printed_exactly(void **state)
{
    raw_conn *c = raw_of(state);
    static const struct {
        const char *dtype, *given, *printed;
    } rows[] = {
        {"float32", "['NaN', 'Infinity', '-Infinity']", "[\"NaN\",\"Infinity\",\"-Infinity\"]"},
        {"float64", "[NaN, Infinity, -Infinity]", "[\"NaN\",\"Infinity\",\"-Infinity\"]"},
        {"float32", "[0.100000001, -0.0, 16777217, 16777219]", "[0.1,-0.0,16777216,16777220]"},
        {"float64", "[0.1, 0.30000000000000004]", "[0.1,0.30000000000000004]"},
        {"float16", "[2049, 2051, 0.1]", "[2048,2052,0.1]"},
        {"int32", "[2.0, -2147483648]", "[2,-2147483648]"},
        {"int64", "[9223372036854775807, 9007199254740993]",
         "[9223372036854775807,9007199254740993]"},
        {"bool", "[true, false, 1, 0]", "[true,false,true,false]"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        STORE(c, "t", rows[i].dtype, rows[i].given);
        EXPECT(c, 200, "GET /v1/tensors/t?format=values");
        assert_contains(c->body, rows[i].printed);
    }
}

static void ranks_run_from_0_to_8(void **state)
{
    raw_conn *c = raw_of(state);
    store_and_fetch(c, "{'dtype': 'int8', 'shape': [], 'data': [7]}");
    EXPECT_HEADER(c, "Scatterd-Shape", "");
    expect_bytes(c, "\7", 1);
    raw_exchange(c, "PUT /v1/tensors/t?dtype=int8&shape=", "\5", 1);
    EXPECT_JSON(c, "{'shape': [], 'bytes': 1}");
    EXPECT(c, 200, "PUT /v1/tensors/t {'dtype': 'int8', 'data': [[[[[[[[1, 2]]]]]]]]}");
    EXPECT_JSON(c, "{'shape': [1, 1, 1, 1, 1, 1, 1, 2]}");
    EXPECT(c, 200, "PUT /v1/tensors/t?dtype=int8&shape=5000000000,0");
    EXPECT_JSON(c, "{'shape': [5000000000, 0], 'bytes': 0}");
    EXPECT_VALUES(c, "t", "[]");
}

static void a_bad_tensor_is_refused_and_replaces_nothing(void **state)
{
    raw_conn *c = raw_of(state);
    static const char *const refusals[][2] = {
        {"{'dtype': 'uint8', 'data': [300]}", "300"},
        {"{'dtype': 'int32', 'data': [1.5]}", "1.5"},
        {"{'dtype': 'float16', 'data': [1e6]}", "1e6"},
        {"{'dtype': 'int64', 'data': [9223372036854775808]}", "9223372036854775808"},
        {"{'dtype': 'int32', 'data': ['NaN']}", "NaN"},
        {"{'dtype': 'bool', 'data': [2]}", "2"},
        {"{'dtype': 'complex64', 'data': [[1, 2]]}", "shape"},
        {"{'dtype': 'uint8', 'shape': [3], 'data': '+/+/AQ=='}", "3"},
        {"{'dtype': 'uint8', 'shape': [5], 'data': '+/+/AQ=='}", "5"},
        {"{'dtype': 'uint8', 'shape': [3], 'data': 'A*AA'}", "*"},
        {"{'dtype': 'int8', 'shape': [3], 'data': [1, 2]}", "3"},
        {"{'dtype': 'int8', 'data': [[1, 2], [3]]}", ""},
        {"{'dtype': 'int8', 'shape': [1]}", "fill"},
        {"{'dtype': 'int8', 'shape': [1], 'data': [1], 'fill': 1}", "fill"},
        {"{'dtype': 'int8', 'shape': [-1], 'fill': 1}", "-1"},
        {"{'dtype': 'int8', 'data': [[[[[[[[[1]]]]]]]]]}", "8"},
        {"{'dtype': 'int64', 'shape': [2147483648, 2147483648], 'fill': 1}", "2147483648"},
        {"{'dtype': 'int8', 'shap': [1], 'data': [1]}", "shape"},
        {"{'dtype': 'int8', 'data': [1], 'metadata': {'a': 1}}", "metadata"},
        {"{'dtype': 'int8', 'data': [1]", ""},
        {"[1]", ""},
    };
    STORE(c, "t", "int32", "[42]");
    for (size_t i = 0; i < SC_COUNT_OF(refusals); i++)
        EXPECT_ERROR(c, 400, INVALID, refusals[i][1], "PUT /v1/tensors/t %s", refusals[i][0]);
    EXPECT_ERROR(c, 400, INVALID, "8", "PUT /v1/tensors/t?dtype=int32&shape=2 1234567");
    EXPECT_ERROR(c, 400, INVALID, "8", "PUT /v1/tensors/t?dtype=int32&shape=2 123456789");
    EXPECT_VALUES(c, "t", "[42]");
}

static void the_content_type_is_not_relied_on(void **state)
{
    raw_conn *c = raw_of(state);
    raw_with(c, "Content-Type: application/x-www-form-urlencoded");
    STORE(c, "t", "int8", "[1]");
    raw_with(c, "Content-Type: application/json");
    EXPECT(c, 200, "PUT /v1/tensors/t?dtype=uint8&shape=2 {}");
    EXPECT_VALUES(c, "t", "[123, 125]");

    static const char npy[] = "\x93NUMPY\1\0\x3b\0{'descr': '<i2', 'fortran_order': False, "
                              "'shape': (2,), } \n\1\0\xff\xff";
    raw_with(c, "Content-Type: application/json");
    raw_exchange(c, "PUT /v1/tensors/t", npy, sizeof npy - 1);
    EXPECT_STATUS(c, 200);
    EXPECT_VALUES(c, "t", "[1, -1]");

    /* With a dtype and a shape it is raw, whatever it starts with. */
    raw_exchange(c, "PUT /v1/tensors/t?dtype=uint8&shape=6", npy, 6);
    EXPECT_VALUES(c, "t", "[147, 78, 85, 77, 80, 89]");
}

static int call_with_bytes(raw_conn *c, int index_at, int json_length_error)
{
    char body[600];
    int length = snprintf(body, sizeof body,
                          "{\"self\": {\"dtype\": \"float64\", \"shape\": [2], \"fill\": 0},"
                          " \"index\": {\"dtype\": \"int64\", \"shape\": [1], \"bytes_at\": %d},"
                          " \"src\": {\"dtype\": \"float64\", \"shape\": [1], \"bytes_at\": 1},"
                          " \"dim\": 0}",
                          index_at);
    memset(body + length, 0xff, 19);
    memcpy(body + length + 1, &(double){2.5}, 8);
    memcpy(body + length + 11, &(int64_t){1}, 8);
    raw_with(c, "Inference-Header-Content-Length: %d", length + json_length_error);
    return raw_exchange(c, "POST /v1/ops/Scatter?format=raw", body, (size_t)length + 19);
}

static void binary_operands_lie_at_any_alignment(void **state)
{
    raw_conn *c = raw_of(state);
    assert_int_equal(call_with_bytes(c, 11, 0), 200);
    EXPECT_HEADER(c, "Scatterd-Dtype", "float64");
    expect_bytes(c, (double[]){0, 2.5}, 16);

    call_with_bytes(c, 12, 0);
    EXPECT_REFUSAL(c, 400, INVALID, "12");
    call_with_bytes(c, -1, 0);
    EXPECT_REFUSAL(c, 400, INVALID, "-1");
    call_with_bytes(c, 11, 20);
    EXPECT_REFUSAL(c, 400, INVALID, "Inference-Header-Content-Length");
}

static void results_come_in_every_format(void **state)
{
    raw_conn *c = raw_of(state);
    static const char call[] = "'input': {'dtype': 'uint8', 'data': [7, 8]},"
                               "'indices': {'dtype': 'int32', 'data': [[1], [0]]}";
    EXPECT(c, 200, "POST /v1/ops/GatherNd {%s}", call);
    EXPECT_JSON(c, "{'output': {'dtype': 'uint8', 'shape': [2], 'data': 'CAc='}}");
    EXPECT(c, 200, "POST /v1/ops/GatherNd?format=meta {%s}", call);
    assert_null(raw_member(c, "output.data"));
    EXPECT(c, 200, "POST /v1/ops/GatherNd?format=npy {%s}", call);
    assert_memory_equal(c->body, "\x93NUMPY", 6);
    assert_memory_equal(c->body + c->size - 2, "\10\7", 2);

    EXPECT(c, 200, "POST /v1/ops/GatherNd {%s, 'out': 'kept'}", call);
    EXPECT_JSON(c, "{'output': {'name': 'kept', 'dtype': 'uint8', 'shape': [2]}}");
    assert_null(raw_member(c, "output.data"));
    EXPECT(c, 200, "POST /v1/ops/GatherNd?format=base64 {%s, 'out': 'kept'}", call);
    EXPECT_JSON(c, "{'output': {'data': 'CAc='}}");

    EXPECT_ERROR(c, 400, INVALID, "yaml", "POST /v1/ops/GatherNd?format=yaml {%s, 'out': 'no'}",
                 call);
    EXPECT(c, 404, "GET /v1/tensors/no");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_dtype_round_trips_in_every_format),
        cmocka_unit_test(dtypes_have_aliases),
        cmocka_unit_test(the_forms_of_a_tensor_agree),
        cmocka_unit_test(base64_comes_in_dialects),
        cmocka_unit_test(numbers_are_read_and_printed_exactly),
        cmocka_unit_test(ranks_run_from_0_to_8),
        cmocka_unit_test(a_bad_tensor_is_refused_and_replaces_nothing),
        cmocka_unit_test(the_content_type_is_not_relied_on),
        cmocka_unit_test(binary_operands_lie_at_any_alignment),
        cmocka_unit_test(results_come_in_every_format),
    };
    return cmocka_run_group_tests(tests, fixture_setup, fixture_teardown);
}
