#include "support.h"

#include "proto/text/base64.h"

static const upload_call plain = {0};

static const char *const bodies[] = {
    "{'dtype': 'uint8', 'shape': [2, 2], 'data': 'AQID/w=='}",
    "\r\n{\r\n'data' : 'AQID\\/w',\r\n'dtype': 'uint8',\r\n'shape': [2, 2]\r\n}\r\n",
    ("{'metadata': {'data': 'x\\'', 'b': '{'}, 'name': 'data', 'd\\u0061ta': 'AQID_w', "
     "'shape': [2, 2], 'dtype': 'uint8'}"),
    "{'data': [[1, 2], [3, 255]], 'dtype': 'uint8'}",
};

static void json_is_read_in_any_order_and_encoding(void **state)
{
    (void)state;
    for (size_t i = 0; i < SC_COUNT_OF(bodies); i++) {
        wire_span text = json(bodies[i]);
        assert_uploads(text, plain, "2,2", "\1\2\3\xff", 4);

        char marked[512] = "\xef\xbb\xbf";
        memcpy(marked + 3, text.at, text.size);
        assert_uploads((wire_span){marked, text.size + 3}, plain, "2,2", "\1\2\3\xff", 4);

        for (int big = 0; big < 2; big++) {
            uint8_t wide[512] = {0xff - big, 0xfe + big};
            for (size_t at = 0; at < text.size; at++)
                wide[2 + 2 * at + big] = (uint8_t)text.at[at];
            wire_span body = {(const char *)wide, 2 + 2 * text.size};
            assert_uploads(body, plain, "2,2", "\1\2\3\xff", 4);
            wire_span_skip(&body, 2);
            assert_uploads(body, plain, "2,2", "\1\2\3\xff", 4);
        }
    }
    assert_uploads(json("{'dtype': 'int8', 'shape': [0], 'data': ''}"), plain, "0", "", 0);
    assert_uploads(json("{'dtype': 'int8', 'shape': [3], 'fill': 7}"), plain, "3", "\7\7\7", 3);
    upload_result result = upload(json(bodies[2]), plain);
    assert_int_equal(result.metadata_keys, 2);
    free(result.bytes);
}

static void raw_bytes_match_their_shape(void **state)
{
    (void)state;
    upload_call raw = {.dtype = "int16", .shape = "3"};
    assert_uploads(span_of("\x93NUMPY"), raw, "3", "\x93NUMPY", 6);
    assert_upload_refused(span_of("12345"), raw, "has 5 bytes, but int16 of shape [3] takes 6");
    assert_upload_refused(span_of("1234567"), raw, "takes 6");
    assert_uploads(span_of("ab"), (upload_call){.dtype = "int16", .shape = ""}, "", "ab", 2);
    assert_uploads(span_of(""), (upload_call){.dtype = "int16", .shape = "0,2"}, "0,2", "", 0);
    assert_upload_refused(span_of("ab"), (upload_call){.shape = "1"}, "dtype is missing");
}

static void other_bodies_are_told_what_is_wrong(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"", "the body is empty"},
        {"[1, 2]", "a bare array"},
        {"\x01\x02\x03", "raw bytes with both dtype and shape"},
        {"PK\3\4....", ".npz"},
        {"\x80\x04\x95", "pickle"},
        {"\x1f\x8b\x08\x08", "a gzip file"},
        {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
        {"{'data': 'AAAA", "ends inside the base64"},
        {"{'data': 'AAAA', 'data': 'AAAA'}", "duplicate"},
        {"{'data': 'AA!A'}", "'!', at offset 2"},
        {"{'data': 'AAAA', 'dtype': 'int8', 'shape': [4]}", "decodes to 3 bytes"},
        {"{'data': 'AAAA', 'dtype': 'int8', 'shape': [3], 'fill': 0}", "exactly one"},
        {"{'dtype': 'int8', 'shape': [1], 'bytes_at': 0}", "bytes_at needs a call"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++)
        assert_upload_refused(json(rows[i][0]), plain, rows[i][1]);
    assert_upload_refused((wire_span){"\0\1\0\2", 4}, plain, "raw bytes with both");
    assert_upload_refused(json(bodies[0]), (upload_call){.dtype = "int8"}, "int8 in the query");

    upload_result result = upload(json(bodies[2]), (upload_call){.limits.envelope = 20});
    assert_int_equal(result.fault.cause, WIRE_TOO_LARGE);
    free(result.bytes);
}

static void a_huge_shape_with_little_data_takes_little(void **state)
{
    (void)state;
    static const char *const small[] = {
        "{'dtype': 'int8', 'shape': [1e12], 'data': 'AAAA'}",
        "{'dtype': 'int8', 'shape': [1e12], 'data': [1]}",
    };
    for (int unknown = 0; unknown < 2; unknown++) {
        upload_call call = {.length_unknown = unknown};
        upload_call raw = {.dtype = "int8", .shape = "1000000000000", .length_unknown = unknown};
        upload_result results[] = {upload(json(small[0]), call), upload(json(small[1]), call),
                                   upload(span_of("abc"), raw)};
        for (size_t i = 0; i < SC_COUNT_OF(results); i++) {
            assert_int_equal(results[i].fault.cause, WIRE_INVALID);
            assert_in_range(results[i].peak, 0, unknown ? 1 << 20 : 64);
            free(results[i].bytes);
        }
    }
}

static void check_streamed(wire_span body, upload_call call, const char *bytes, size_t size)
{
    meter memory;
    meter_start(&memory, 0);
    call.allocator = &memory.allocator;
    call.chunk = 16381;
    upload_result result = upload(body, call);
    assert_true(result.ok && result.quick);
    assert_int_equal(result.size, size);
    assert_true(memcmp(result.bytes, bytes, size) == 0);
    assert_in_range(result.peak, size, size + (call.length_unknown ? 1 << 20 : 64));
    assert_in_range(memory.total_bytes, 0, 4096);
    free(result.bytes);
}

static void large_bodies_go_straight_into_the_tensor(void **state)
{
    (void)state;
    enum { SIZE = 3000001 };
    char *bytes = malloc(SIZE);
    fill_random(bytes, SIZE, 1);
    wire_text body = {0};
    wire_text_add(&body, "{\"data\": \"");
    assert_true(wire_text_reserve(&body, wire_base64_size(SIZE) + 64));
    wire_base64_encode(bytes, SIZE, body.at + body.size);
    body.size += wire_base64_size(SIZE);
    wire_text_add(&body, "\", \"dtype\": \"uint8\", \"shape\": [3000001]}");

    for (int unknown = 0; unknown < 2; unknown++) {
        upload_call raw = {.dtype = "uint8", .shape = "3000001", .length_unknown = unknown};
        check_streamed((wire_span){bytes, SIZE}, raw, bytes, SIZE);
        check_streamed((wire_span){body.at, body.size}, (upload_call){.length_unknown = unknown},
                       bytes, SIZE);
    }
    wire_text_release(&body);
    free(bytes);
}

static void a_large_fill_is_slow_work(void **state)
{
    (void)state;
    upload_result result = upload(json("{'dtype': 'int32', 'shape': [50001], 'fill': 258}"), plain);
    assert_true(result.ok && !result.quick);
    for (size_t at = 0; at < result.size; at += 4)
        assert_memory_equal(result.bytes + at, "\2\1\0\0", 4);
    free(result.bytes);
}

static void only_true_zeros_are_left_to_the_sink(void **state)
{
    (void)state;
    upload_result zero = upload(json("{'dtype': 'half', 'shape': [2], 'fill': 0.0}"), plain);
    upload_result signed_zero = upload(json("{'dtype': 'half', 'shape': [2], 'fill': -0}"), plain);
    assert_true(zero.ok && zero.zeroed && zero.size == 4);
    assert_true(signed_zero.ok && !signed_zero.zeroed);
    free(zero.bytes);
    free(signed_zero.bytes);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    static const uint16_t wide[] = u"{\"dtype\": \"int8\", \"data\": [1]}";
    static const char fortran[] =
        "\x93NUMPY\1\0\x32\0{'descr':'|u1','fortran_order':True,'shape':(1,1)}x";
    const wire_span texts[] = {
        json(bodies[0]), {(const char *)wide, sizeof wide - 2}, {fortran, sizeof fortran - 1}};
    for (size_t i = 0; i < SC_COUNT_OF(texts); i++) {
        meter memory;
        size_t fail_at = 0;
        do {
            meter_start(&memory, ++fail_at);
            upload_result result = upload(texts[i], (upload_call){.allocator = &memory.allocator});
            assert_int_equal(result.fault.cause,
                             memory.requests < fail_at ? WIRE_OK : WIRE_NO_SPACE);
            assert_int_equal(memory.live, 0);
            free(result.bytes);
        } while (memory.requests >= fail_at);
        assert_true(fail_at > 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_is_read_in_any_order_and_encoding),
        cmocka_unit_test(raw_bytes_match_their_shape),
        cmocka_unit_test(other_bodies_are_told_what_is_wrong),
        cmocka_unit_test(a_huge_shape_with_little_data_takes_little),
        cmocka_unit_test(large_bodies_go_straight_into_the_tensor),
        cmocka_unit_test(a_large_fill_is_slow_work),
        cmocka_unit_test(only_true_zeros_are_left_to_the_sink),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
