#include "support.h"

#include <math.h>

static wire_document *parse(const char *text, wire_document_kind kind)
{
    wire_fault fault;
    wire_document *document = wire_document_parse(json(text), kind, NULL, NULL, &fault);
    if (!document)
        fail_msg("%s: %s", text, fault.message);
    return document;
}

/* Follows a path such as "inputs/0/data". */
static json_t *find(const wire_document *document, const char *path)
{
    json_t *node = wire_document_root(document);
    while (*path) {
        size_t length = strcspn(path, "/");
        char key[64];
        snprintf(key, sizeof key, "%.*s", (int)length, path);
        node = json_is_array(node) ? json_array_get(node, strtoul(key, NULL, 10))
                                   : json_object_get(node, key);
        path += length + (path[length] == '/');
    }
    assert_non_null(node);
    return node;
}

static void assert_source(const wire_document *document, const char *path, const char *expected)
{
    wire_span source = {0};
    assert_int_equal(wire_document_source(document, find(document, path), &source),
                     expected != NULL);
    if (expected)
        assert_string_equal(wire_excerpt_of(source.at, source.size).text, expected);
}

static void only_payloads_are_lifted_from_a_call(void **state)
{
    (void)state;
    wire_document *document =
        parse("{'data': {'d\\u0061ta': [1, ['NaN]']], 'metadata': {'data': 'x'}}, 'fill': 'name',"
              " 'metadata': {'data': 'y'}, 'a': {'fill': -0, 'value': 'A\\\\'}, 'src': NaN,"
              " 'dim': 1, 'list': [[1], 99999999999999999999, 2.5], 'big': -1e999}",
              WIRE_DOCUMENT_CALL);
    assert_source(document, "data", NULL);
    assert_source(document, "data/data", "[1, [\"NaN]\"]]");
    assert_string_equal(json_string_value(find(document, "data/metadata/data")), "x");
    assert_string_equal(json_string_value(find(document, "metadata/data")), "y");
    assert_string_equal(json_string_value(find(document, "fill")), "name");
    assert_source(document, "a/fill", "-0");
    assert_source(document, "a/value", "\"A\\\\\"");
    assert_source(document, "src", "NaN");
    assert_source(document, "list/1", "99999999999999999999");
    assert_source(document, "big", "-1e999");
    assert_int_equal(json_integer_value(find(document, "dim")), 1);
    assert_true(wire_is_object(document, find(document, "a")));
    assert_false(wire_is_object(document, find(document, "src")));
    wire_document_destroy(document);
}

static void inference_inputs_are_lifted(void **state)
{
    (void)state;
    wire_document *document = parse("{'parameters': {'data': 'x'}, 'inputs': [{'name': 'data'}, "
                                    "{'data': [[1, 2], [3, 4]], 'parameters': {'data': 'y'}}]}",
                                    WIRE_DOCUMENT_INFERENCE);
    assert_source(document, "parameters/data", NULL);
    assert_source(document, "inputs/1/parameters/data", NULL);

    sc_layout layout;
    wire_tensor tensor;
    wire_fault fault;
    int8_t out[4];
    const json_t *data = find(document, "inputs/1/data");
    sc_layout_init(&layout, SC_INT8, 2, (int64_t[]){2, 2}, NULL);
    assert_true(wire_tensor_read_data(document, data, "x", &layout, &tensor, &fault));
    assert_true(wire_tensor_decode(&tensor, out, &fault));
    assert_memory_equal(out, "\1\2\3\4", 4);
    assert_false(wire_tensor_read_data(document, NULL, "x", &layout, &tensor, &fault));
    assert_mentions(&fault, "x: data is missing");
    wire_document_destroy(document);
}

static void attributes_are_read_exactly(void **state)
{
    (void)state;
    wire_document *document = parse("{'a': 2.0, 'b': 1.5, 'c': 'NaN', 'd': '1', 'e': -Infinity, "
                                    "'f': 9223372036854775808, 'g': true}",
                                    WIRE_DOCUMENT_CALL);
    wire_fault fault;
    int64_t integer;
    double real;
    assert_true(wire_read_integer(document, find(document, "a"), "a", &integer, &fault));
    assert_int_equal(integer, 2);
    assert_false(wire_read_integer(document, find(document, "b"), "b", &integer, &fault));
    assert_string_equal(fault.message, "b is 1.5, but must be a 64-bit integer");
    assert_false(wire_read_integer(document, find(document, "f"), "f", &integer, &fault));
    assert_false(wire_read_integer(document, find(document, "g"), "g", &integer, &fault));
    assert_true(wire_read_real(document, find(document, "c"), "c", &real, &fault) && isnan(real));
    assert_true(wire_read_real(document, find(document, "e"), "e", &real, &fault) && isinf(real));
    assert_false(wire_read_real(document, find(document, "d"), "d", &real, &fault));
    wire_document_destroy(document);
}

static void assert_refused(wire_span text, wire_limits limits, wire_cause cause, const char *words)
{
    wire_fault fault;
    assert_null(wire_document_parse(text, WIRE_DOCUMENT_CALL, &limits, NULL, &fault));
    assert_mentions(&fault, words);
    assert_int_equal(fault.cause, cause);
}

static void syntax_errors_name_their_place(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"", "empty"},
        {"[1]", "is an array, but must be an object"},
        {"NaN", "is NaN, but must be an object"},
        {"{'a': {'data': [1,\r\n2,\r\n3]},\r\n'é': ?}", "line 4, column 6"},
        {"{'a': {'data': 'AAAAAAAA'} 'b'", "line 1, column 30"},
        {"{'a': 1, 'a': 2}", "duplicate"},
        {"{'a': {'data': [1], 'data': [1]}}", "duplicate"},
        {"{'a': {'data': [1, 2}}", "column 16: the array that starts here is not closed"},
        {"{'a': 'b\\'}", "column 7: the string that starts here is not closed"},
        {"{'a': '\\u0000'}", "a string holds \\u0000"},
        {"{'a': 1} x", "end of file expected"},
        {"{'a': '\xff'}", "0xff"},
        {"\xff\xfe{", "odd number"},
        {"\xff\xfe\x01\xd8", "surrogate"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++)
        assert_refused(json(rows[i][0]), (wire_limits){0}, WIRE_INVALID, rows[i][1]);
}

static void limits_bind_the_envelope_but_not_payloads(void **state)
{
    (void)state;
    wire_fault fault;
    wire_limits limits = {.envelope = 15, .depth = 3};
    wire_document *document = wire_document_parse(json("{'a':{'data':[1,2,3,4,5,6,7,8,9,10]}}"),
                                                  WIRE_DOCUMENT_CALL, &limits, NULL, &fault);
    assert_non_null(document);
    wire_document_destroy(document);
    assert_refused(json("{'ab':{'data':[1]}}"), limits, WIRE_TOO_LARGE, "limit of 15 bytes");
    assert_refused(json("{'a':[[[]]]}"), limits, WIRE_TOO_LARGE, "limit of 3 levels");
    assert_refused(json("{'a':{'data':[[1]]}}"), limits, WIRE_TOO_LARGE, "limit of 3 levels");

    wire_text text = {0};
    for (int i = 0; i < 100000; i++)
        wire_text_add(&text, i ? "{}," : "[");
    assert_refused((wire_span){text.at, text.size}, (wire_limits){0}, WIRE_TOO_LARGE, "values");
    assert_refused((wire_span){memset(text.at, '[', text.size), text.size},
                   (wire_limits){.depth = 9999}, WIRE_TOO_LARGE, "limit of 256 levels");
    wire_text_release(&text);
}

static void utf16_keeps_every_character(void **state)
{
    (void)state;
    static const uint16_t text[] = u"\ufeff{\"a\": \"é€😀\"}";
    wire_fault fault;
    wire_document *document = wire_document_parse((wire_span){(const char *)text, sizeof text - 2},
                                                  WIRE_DOCUMENT_PLAIN, NULL, NULL, &fault);
    assert_non_null(document);
    assert_string_equal(json_string_value(find(document, "a")), "é€😀");
    wire_document_destroy(document);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_payloads_are_lifted_from_a_call),
        cmocka_unit_test(inference_inputs_are_lifted),
        cmocka_unit_test(attributes_are_read_exactly),
        cmocka_unit_test(syntax_errors_name_their_place),
        cmocka_unit_test(limits_bind_the_envelope_but_not_payloads),
        cmocka_unit_test(utf16_keeps_every_character),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
