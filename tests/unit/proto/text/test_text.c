#include "support.h"

#include "proto/json/error.h"
#include "proto/tensor/params.h"

static void any_bytes_quote_to_valid_json(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"a\"b\\c\n\x01\x7f", "\"a\\\"b\\\\c\\n\\u0001\\u007f\""},
        {"é€😀", "\"é€😀\""},
        {"\xc0\x80", "\"��\""},
        {"\xed\xa0\x80", "\"���\""},
        {"\xf4\x90\x80\x80", "\"����\""},
        {"\xe2\x82", "\"��\""},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        wire_text text = {0};
        wire_text_quote(&text, rows[i][0]);
        assert_string_equal(text.at, rows[i][1]);
        wire_text_release(&text);
    }
}

static void text_grows_and_remembers_a_failure(void **state)
{
    (void)state;
    meter memory;
    meter_start(&memory, 3);
    wire_text text = {.allocator = &memory.allocator};
    wire_text_integers(&text, (int64_t[]){2, -3}, 2);
    wire_text_printf(&text, "%300d", 7);
    assert_int_equal(text.size, 306);
    assert_memory_equal(text.at, "[2,-3] ", 7);
    assert_string_equal(text.at + 304, " 7");
    wire_text_printf(&text, "%900d", 7);
    wire_text_add(&text, "x");
    assert_true(text.failed);
    assert_int_equal(strlen(text.at), 306);
    wire_text_release(&text);
    assert_false(wire_text_reserve(&text, SIZE_MAX));
    assert_int_equal(memory.live, 0);
}

static void error_bodies_round_trip(void **state)
{
    (void)state;
    char body[WIRE_ERROR_MAX];
    wire_fault fault;
    sc_error error;
    wire_fault_set(&fault, WIRE_INVALID, "index", "index[%d] is \"7\"", 1);
    size_t size = wire_error_write(&fault, body);
    assert_string_equal(body, "{\"error\":\"index[1] is \\\"7\\\"\",\"code\":161002,"
                              "\"field\":\"index\"}");
    assert_true(wire_error_read(body, size, &error, NULL));
    assert_int_equal(error.status, SC_ERR_INVALID);
    assert_string_equal(error.field, "index");
    assert_string_equal(error.message, fault.message);

    for (uint64_t seed = 0; seed < 200; seed++) {
        for (size_t i = 0; i < sizeof fault.message - 1; i++)
            fault.message[i] =
                (char)(seed ? next_random(&(uint64_t){seed * 999 + i}) % 255 + 1 : 1);
        fault.message[sizeof fault.message - 1] = '\0';
        assert_true(wire_error_read(body, wire_error_write(&fault, body), &error, NULL));
    }
    assert_false(wire_error_read("<html>", 6, &error, NULL));
    assert_false(wire_error_read("{\"error\":{}}", 12, &error, NULL));
}

static void shapes_travel_as_text(void **state)
{
    (void)state;
    static const char *const rows[][2] = {{"2,3", "2,3"}, {"", ""},   {"[2, 3]", "2,3"},
                                          {"(4,)", "4"},  {"[]", ""}, {"0", "0"}};
    sc_layout layout;
    wire_fault fault;
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        assert_true(wire_layout_parse("FP32", rows[i][0], &layout, &fault));
        assert_int_equal(layout.dtype, SC_FLOAT32);
        assert_string_equal(wire_shape_param_of(&layout).text, rows[i][1]);
    }
    static const char *const refused[][2] = {{"2x3", "shape is \"2x3\""},
                                             {"2,,3", "such as 2,3"},
                                             {"[", "such as 2,3"},
                                             {"-1", "negative"},
                                             {"1,1,1,1,1,1,1,1,1", "rank 9"},
                                             {"4294967296,4294967296", "overflows"},
                                             {NULL, "shape is missing"}};
    for (size_t i = 0; i < SC_COUNT_OF(refused); i++) {
        assert_false(wire_layout_parse("int8", refused[i][0], &layout, &fault));
        assert_mentions(&fault, refused[i][1]);
    }
}

static void names_and_formats_are_checked(void **state)
{
    (void)state;
    wire_fault fault;
    char name[WIRE_NAME_MAX + 2] = "";
    assert_true(wire_name_check(memset(name, 'a', WIRE_NAME_MAX), NULL, &fault));
    assert_true(wire_name_check("_w.0-Z", NULL, &fault));
    const char *const refused[] = {
        memset(name, 'a', WIRE_NAME_MAX + 1), "", ".a", "-a", "a/b", "é", "a@", "a["};
    for (size_t i = 0; i < SC_COUNT_OF(refused); i++)
        assert_false(wire_name_check(refused[i], NULL, &fault));

    const char *formats[] = {"base64", "values", "meta", "npy", "RAW"};
    wire_format format;
    for (wire_format each = WIRE_FORMAT_BASE64; each <= WIRE_FORMAT_RAW; each++) {
        assert_true(wire_format_parse(formats[each], &format, &fault));
        assert_int_equal(format, each);
    }
    assert_false(wire_format_parse("csv", &format, &fault));
    assert_mentions(&fault, "\"csv\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_quote_to_valid_json),
        cmocka_unit_test(text_grows_and_remembers_a_failure),
        cmocka_unit_test(error_bodies_round_trip),
        cmocka_unit_test(shapes_travel_as_text),
        cmocka_unit_test(names_and_formats_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
