/* Tensors, views and scalars as the operand "x" of a call. */
#include "support.h"

#include "proto/tensor/operand.h"
#include "proto/tensor/params.h"

typedef struct reading {
    bool ok;
    wire_fault fault;
    wire_operand_kind kind;
    sc_layout layout;
    int64_t byte_offset;
    char bytes[64];
} reading;

/* Views lie over an int32 tensor of shape [3, 4], scalars are float32, and 6 bytes follow. */
static reading read_operand(const char *text)
{
    reading out = {0};
    char body[512];
    snprintf(body, sizeof body, "{'x': %s}", text);
    wire_document *document =
        wire_document_parse(json(body), WIRE_DOCUMENT_CALL, NULL, NULL, &out.fault);
    if (!document)
        fail_msg("%s: %s", text, out.fault.message);

    wire_operand operand;
    sc_layout stored;
    sc_layout_init(&stored, SC_INT32, 2, (int64_t[]){3, 4}, NULL);
    out.ok = wire_operand_read(document, json_object_get(wire_document_root(document), "x"), "x",
                               &(wire_span){"abcdef", 6}, &operand, &out.fault);
    if (out.ok && (out.kind = operand.kind) <= WIRE_OPERAND_VIEW) {
        out.ok = wire_view_resolve(&operand.view, &stored, "x", &out.layout, &out.byte_offset,
                                   &out.fault);
    } else if (out.ok) {
        if (operand.kind == WIRE_OPERAND_SCALAR)
            operand.tensor.layout.dtype = SC_FLOAT32;
        out.layout = operand.tensor.layout;
        assert_in_range(sc_layout_bytes(&out.layout), 0, sizeof out.bytes);
        out.ok = wire_tensor_decode(&operand.tensor, out.bytes, &out.fault);
    }
    wire_document_destroy(document);
    return out;
}

static reading read_well(const char *text, wire_operand_kind kind, const char *shape)
{
    reading out = read_operand(text);
    if (!out.ok)
        fail_msg("%s: %s", text, out.fault.message);
    assert_int_equal(out.kind, kind);
    assert_string_equal(wire_shape_param_of(&out.layout).text, shape);
    return out;
}

static void assert_all_refused(const char *const (*rows)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        reading out = read_operand(rows[i][0]);
        if (out.ok)
            fail_msg("%s was accepted", rows[i][0]);
        assert_mentions(&out.fault, rows[i][1]);
        assert_int_equal(out.fault.cause, WIRE_INVALID);
        assert_string_equal(out.fault.field, "x");
    }
}

static void every_form_of_tensor_is_read(void **state)
{
    (void)state;
    static const float pairs[] = {1, -2, 1, -2};
    static const struct {
        const char *text;
        const char *shape;
        const void *bytes;
    } rows[] = {
        {"{'dtype': 'int8', 'shape': [2, 2], 'data': 'AQIDBA=='}", "2,2", "\1\2\3\4"},
        {"{'data': [1, 2, 3, 4], 'shape': [2.0, 2], 'dtype': 'DT_INT8'}", "2,2", "\1\2\3\4"},
        {"{'dtype': 'int8', 'data': [ [ [1], [2] ] ,\n[ [3], [4] ] ]}", "2,2,1", "\1\2\3\4"},
        {"{'dtype': 'int8', 'data': [[1, 2, 3]], 'shape': [1, 3]}", "1,3", "\1\2\3"},
        {"{'dtype': 'bool', 'data': [true, 0, 1], 'fill': null}", "3", "\1\0\1"},
        {"{'dtype': 'bool', 'data': true}", "", "\1"},
        {"{'dtype': 'int8', 'shape': [], 'data': [5]}", "", "\5"},
        {"{'dtype': 'int8', 'data': [[], []]}", "2,0", ""},
        {"{'dtype': 'int8', 'shape': [2, 0, 3], 'data': [[], []]}", "2,0,3", ""},
        {"{'dtype': 'c64', 'shape': [4, 0], 'data': []}", "4,0", ""},
        {"{'dtype': 'int8', 'shape': [0], 'data': ''}", "0", ""},
        {"{'dtype': 'c64', 'shape': [1, 2], 'data': [[1, -2], [1, -2]]}", "1,2", pairs},
        {"{'dtype': 'c64', 'shape': [1, 2], 'data': [[[1, -2], [1, -2]]]}", "1,2", pairs},
        {"{'dtype': 'c64', 'shape': [], 'data': [1, -2]}", "", pairs},
        {"{'dtype': 'c64', 'shape': [2], 'fill': [1, -2]}", "2", pairs},
        {"{'dtype': 'c64', 'shape': [], 'fill': 2}", "", "\0\0\0\x40\0\0\0\0"},
        {"{'dtype': 'half', 'shape': [3], 'fill': -0}", "3", "\0\x80\0\x80\0\x80"},
        {"{'dtype': 'half', 'data': [NaN, '-Infinity']}", "2", "\0\x7e\0\xfc"},
        {"{'dtype': 'int16', 'shape': [2], 'fill': -1}", "2", "\xff\xff\xff\xff"},
        {"{'dtype': 'int16', 'shape': [2], 'bytes_at': 1}", "2", "bcde"},
        {"{'name': 'a', 'bytes': 1, 'dtype': 'int8', 'data': [1], 'metadata': {}}", "1", "\1"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        reading out = read_well(rows[i].text, WIRE_OPERAND_INLINE, rows[i].shape);
        assert_memory_equal(out.bytes, rows[i].bytes, (size_t)sc_layout_bytes(&out.layout));
    }
}

static void bad_data_is_named_with_its_place(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"{'dtype': 'uint8', 'data': [[1, 2], [3, 300]]}",
         "x: data[1][1] is 300, but uint8 holds 0 to 255"},
        {"{'dtype': 'int32', 'data': [1.5]}", "data[0] is 1.5, but int32 holds only whole"},
        {"{'dtype': 'half', 'shape': [0], 'fill': 1e6}", "fill is 1e6, but float16 holds"},
        {"{'dtype': 'half', 'shape': [1], 'fill': [[1]]}", "fill[0] is an array"},
        {"{'dtype': 'int8', 'data': [1, null]}", "data[1] is null, but must be a number"},
        {"{'dtype': 'int8', 'data': [1, 2x]}", "data[1] is 2x"},
        {"{'dtype': 'int8', 'data': [1, 2,], 'shape': [2]}", "data[2] is missing"},
        {"{'dtype': 'int8', 'data': [1 2]}", "comma"},
        {"{'dtype': 'int8', 'data': [[1, 2], [3]]}",
         "data[1] has length 1, but must have length 2"},
        {"{'dtype': 'int8', 'data': [[1], []]}", "data[1] has length 0"},
        {"{'dtype': 'int8', 'data': [[1], [2, 3]]}", "data[1] is longer"},
        {"{'dtype': 'int8', 'data': [[], [2]]}", "data[1] is longer"},
        {"{'dtype': 'int8', 'data': [[1], 2]}", "data[1] is 2, but must be an array"},
        {"{'dtype': 'int8', 'data': [1, [2]]}", "data[1] is an array"},
        {"{'dtype': 'int8', 'data': [[[[[[[[[1]]]]]]]]]}", "rank must be 0 to 8"},
        {"{'dtype': 'int8', 'shape': [4], 'data': [[1, 2], [3, 4]]}", "nested as [2, 2]"},
        {"{'dtype': 'int8', 'shape': [1e15], 'data': [1]}", "data has 1 element, but shape"},
        {"{'dtype': 'int8', 'shape': [1e15], 'data': 'AQID'}", "decodes to 3 bytes"},
        {"{'dtype': 'int8', 'shape': [1], 'data': 'AQID'}", "decodes to 3 bytes"},
        {"{'dtype': 'int8', 'shape': [3], 'data': 'AQ=='}", "decodes to 1 bytes"},
        {"{'dtype': 'c64', 'shape': [3], 'data': [1, 2, 3]}", "[re, im]"},
        {"{'dtype': 'int16', 'shape': [2], 'bytes_at': 3}", "within the 6"},
        {"{'dtype': 'int16', 'shape': [2], 'bytes_at': -1}", "bytes_at is -1"},
        {"{'dtype': 'int16', 'shape': [2], 'strides': [3], 'bytes_at': 0}", "takes 8 bytes"},
        {"{'dtype': 'int16', 'shape': [3], 'strides': [9e18], 'bytes_at': 0}", "overflows"},
        {"{'dtype': 'int16', 'shape': [2], 'strides': [], 'bytes_at': 0}", "one for each axis"},
        {"{'dtype': 'int16', 'shape': [2], 'strides': [0], 'fill': 0}", "strides belongs to"},
    };
    assert_all_refused(rows, SC_COUNT_OF(rows));
}

static void bad_members_are_named(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"{'type': 'int8', 'data': [1]}", "unknown field \"type\"; did you mean \"dtype\"?"},
        {"{'qqqqqq': 1}", "known here: dtype, shape"},
        {"{'data': [1]}", "dtype is missing"},
        {"{'dtype': 'int', 'data': [1]}", "dtype is \"int\", but must be bool, uint8"},
        {"{'dtype': 'int8', 'shape': [1]}", "exactly one"},
        {"{'dtype': 'int8', 'shape': [1], 'data': [1], 'fill': 1}", "exactly one"},
        {"{'dtype': 'int8', 'data': 'AQ=='}", "shape is missing"},
        {"{'dtype': 'c64', 'data': [[1, 2]]}", "shape is missing"},
        {"{'dtype': 'int8', 'shape': [2, -1], 'fill': 1}", "shape[1] is -1"},
        {"{'dtype': 'int8', 'shape': [1e30], 'fill': 1}", "shape[0] is 1e30"},
        {"{'dtype': 'int8', 'shape': [1e10, 1e10], 'fill': 1}", "overflows"},
        {"{'dtype': 'int8', 'data': {}}", "data is an object"},
        {"{'dtype': 'int8', 'data': [1], 'metadata': {'a': 1}}", "metadata \"a\" is 1"},
        {"{'dtype': 'int8', 'data': [1], 'metadata': NaN}", "metadata is NaN"},
        {"[1, 2]", "bare array"},
        {"'a/b'", "not a tensor name"},
        {"1e39", "x: value is 1e39, but float32 holds"},
        {"{'value': 'one'}", "must be a number"},
    };
    assert_all_refused(rows, SC_COUNT_OF(rows));
    assert_int_equal(read_operand("null").fault.cause, WIRE_MISSING);
}

static void scalars_keep_their_text(void **state)
{
    (void)state;
    assert_memory_equal(read_well("-0", WIRE_OPERAND_SCALAR, "").bytes, "\0\0\0\x80", 4);
    assert_memory_equal(read_well("NaN", WIRE_OPERAND_SCALAR, "").bytes, "\0\0\xc0\x7f", 4);
    assert_memory_equal(read_well("{'value': 'Infinity'}", WIRE_OPERAND_SCALAR, "").bytes,
                        "\0\0\x80\x7f", 4);
    read_well("'NaN'", WIRE_OPERAND_NAME, "3,4");
}

static void views_stay_inside_their_tensor(void **state)
{
    (void)state;
    reading out = read_well("{'tensor': 't', 'shape': [3, 99], 'strides': [4, 0], 'offset': 3}",
                            WIRE_OPERAND_VIEW, "3,99");
    assert_int_equal(out.byte_offset, 12);
    assert_int_equal(out.layout.strides[1], 0);
    read_well("{'tensor': 't', 'dtype': 'float32'}", WIRE_OPERAND_VIEW, "3,4");
    out = read_well("{'tensor': 't', 'dtype': 'int64', 'offset': 1}", WIRE_OPERAND_VIEW, "5");
    assert_int_equal(out.byte_offset, 8);
    out = read_well("{'tensor': 't', 'shape': [0], 'offset': 9e18}", WIRE_OPERAND_VIEW, "0");
    assert_int_equal(out.byte_offset, 0);

    static const char *const rows[][2] = {
        {"{'tensor': 't', 'shape': [12], 'offset': 1}", "reaches outside"},
        {"{'tensor': 't', 'shape': [1], 'offset': 4611686018427387904}", "reaches outside"},
        {"{'tensor': 't', 'shape': [3], 'strides': [9e18]}", "overflows"},
        {"{'tensor': 't', 'shape': [3], 'strides': [-1]}", "strides[0] is -1"},
        {"{'tensor': 't', 'shape': [3], 'strides': [1, 1]}", "one for each axis"},
        {"{'tensor': 't', 'strides': [1]}", "needs a shape"},
        {"{'tensor': 't', 'offset': -1}", "offset is -1"},
        {"{'tensor': 't', 'offset': 13}", "offset 13"},
        {"{'tensor': 't', 'stride': [1]}", "did you mean \"strides\""},
        {"{'shape': [1], 'offset': 1}", "tensor is missing"},
    };
    assert_all_refused(rows, SC_COUNT_OF(rows));
}

static void frames_split_at_the_stated_length(void **state)
{
    (void)state;
    wire_span text, binary;
    wire_fault fault;
    assert_true(wire_frame_split(span_of("{}abc"), "2", &text, &binary, &fault));
    assert_int_equal(text.size, 2);
    assert_int_equal(binary.size, 3);
    assert_string_equal(binary.at, "abc");
    assert_true(wire_frame_split(span_of("{}"), NULL, &text, &binary, &fault));
    assert_null(binary.at);
    static const char *const refused[] = {"6", "", "-1", "2x", "18446744073709551618"};
    for (size_t i = 0; i < SC_COUNT_OF(refused); i++)
        assert_false(wire_frame_split(span_of("{}abc"), refused[i], &text, &binary, &fault));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_tensor_is_read),
        cmocka_unit_test(bad_data_is_named_with_its_place),
        cmocka_unit_test(bad_members_are_named),
        cmocka_unit_test(scalars_keep_their_text),
        cmocka_unit_test(views_stay_inside_their_tensor),
        cmocka_unit_test(frames_split_at_the_stated_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
