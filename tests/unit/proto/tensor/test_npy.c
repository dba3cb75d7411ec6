#include "support.h"

#include "proto/tensor/npy.h"

static const upload_call plain = {0};

/* Lasts until the next call. */
static wire_span npy(int version, const char *header, const void *elements, size_t size)
{
    static char file[1 << 18];
    uint32_t length = (uint32_t)strlen(header);
    char *at = mempcpy(file, WIRE_NPY_MAGIC, WIRE_NPY_MAGIC_SIZE);
    *at++ = (char)version;
    *at++ = 0;
    at = mempcpy(at, &length, version == 1 ? 2 : 4);
    at = mempcpy(mempcpy(at, header, length), elements, size);
    return (wire_span){file, (size_t)(at - file)};
}

static wire_span typed(const char *descr, const char *shape, const char *elements)
{
    char header[128];
    snprintf(header, sizeof header, "{'descr': %s, 'fortran_order': False, 'shape': %s, }\n", descr,
             shape);
    return npy(1, header, elements, strlen(elements));
}

static void every_version_and_spelling_is_read(void **state)
{
    (void)state;
    for (int version = 1; version <= 3; version++)
        assert_uploads(
            npy(version, "{\"shape\":(2L,1L),'fortran_order':False,'descr':'=i2'}  \n", "abcd", 4),
            plain, "2,1", "abcd", 4);
    assert_uploads(typed("'<f4'", "()", "abcd"), plain, "", "abcd", 4);
    assert_uploads(typed("'|b1'", "(0, 3)", ""), plain, "0,3", "", 0);
    assert_uploads(typed("'|V2'", "(1,)", "ab"), (upload_call){.dtype = "bf16"}, "1", "ab", 2);
    assert_uploads(typed("'<u2'", "(1,)", "ab"), plain, "1", "ab", 2);
}

static void types_that_numpy_lacks_are_read_by_name(void **state)
{
    (void)state;
    static const struct {
        const char *descr, *shape, *named;
        sc_dtype dtype;
    } rows[] = {
        {"'bfloat16'", "(1,)", NULL, SC_BFLOAT16},
        {"'<bfloat16'", "(1,)", "bf16", SC_BFLOAT16},
        {"'float8_e4m3fn'", "(2,)", NULL, SC_FLOAT8_E4M3FN},
        {"'<f1'", "(2,)", NULL, SC_FLOAT8_E5M2},
        {"'<V1'", "(2,)", "float8_e4m3fn", SC_FLOAT8_E4M3FN},
        {"'|V1'", "(2,)", "float8_e5m2", SC_FLOAT8_E5M2},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        upload_result result = upload(typed(rows[i].descr, rows[i].shape, "ab"),
                                      (upload_call){.dtype = rows[i].named});
        assert_true(result.ok);
        assert_int_equal(result.layout.dtype, rows[i].dtype);
        assert_memory_equal(result.bytes, "ab", 2);
        free(result.bytes);
    }
    assert_upload_refused(typed("'<f1'", "(2,)", "ab"), (upload_call){.dtype = "float8_e4m3fn"},
                          "holds float8_e5m2");
}

static void big_endian_is_swapped_by_parts(void **state)
{
    (void)state;
    assert_uploads(typed("'>i2'", "(2,)", "abcd"), plain, "2", "badc", 4);
    assert_uploads(typed("'>c8'", "(1,)", "abcdefgh"), plain, "1", "dcbahgfe", 8);
    assert_uploads(typed("'>f8'", "(1,)", "abcdefgh"), plain, "1", "hgfedcba", 8);
}

static void fortran_order_becomes_row_major(void **state)
{
    (void)state;
    enum { A = 35, B = 2, C = 3, D = 33, COUNT = A * B * C * D };
    static char columns[COUNT * 16], rows[COUNT * 16];
    static const char *const types[] = {"u1", "i2", "f4", "f8", "c16"};
    fill_random(rows, sizeof rows, 1);
    for (size_t type = 0, size = 1; type < SC_COUNT_OF(types); type++, size *= 2) {
        for (size_t i = 0; i < COUNT; i++) {
            size_t a = i / D / C / B, b = i / D / C % B, c = i / D % C, d = i % D;
            memcpy(columns + (a + A * (b + B * (c + C * d))) * size, rows + i * size, size);
        }
        char header[128];
        snprintf(header, sizeof header,
                 "{'descr': '<%s', 'fortran_order': True, 'shape': (35, 2, 3, 33)}", types[type]);
        assert_uploads(npy(1, header, columns, COUNT * size), plain, "35,2,3,33", rows,
                       COUNT * size);
    }
    wire_span both =
        npy(1, "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}", "aAbBcCdD", 8);
    assert_uploads(both, plain, "2,2", "AaCcBbDd", 8);
}

static void what_cannot_be_held_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        {"'|O'", "(1,)", "pickled"},
        {"[('a', '<i2')]", "(1,)", "structured"},
        {"'<U3'", "(1,)", "type '<U3'"},
        {"'<f16'", "(1,)", "type '<f16'"},
        {"'|V1'", "(2,)", "dtype=float8_e4m3fn or dtype=float8_e5m2"},
        {"'|V2'", "(1,)", "dtype=bfloat16"},
        {"'<i2'", "(2,)", "the .npy file has 2 bytes"},
        {"'|i1'", "(1,)", "takes 1"},
        {"'<i2'", "(-1,)", "negative"},
        {"'<i2'", "(1 1)", "malformed at byte"},
        {"'<i2'", "(1,1,1,1,1,1,1,1,1)", "rank 9"},
        {"'<i2'", "(4611686018427387904, 4)", "overflows"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++)
        assert_upload_refused(typed(rows[i][0], rows[i][1], "ab"), plain, rows[i][2]);
    assert_upload_refused(typed("'<i2'", "()", "ab"), (upload_call){.dtype = "half"},
                          "holds int16");
    assert_upload_refused(npy(4, "{}", "", 0), plain, "version 4.0");
    assert_upload_refused(npy(1, "{'descr': '<i2'}", "", 0), plain, "malformed");
    assert_upload_refused(span_of("\x93NUMPY\2\1\xff\xff\xff\xff"), plain, "claims");
    for (size_t size = WIRE_NPY_MAGIC_SIZE; size < 40; size++)
        assert_upload_refused((wire_span){typed("'<i2'", "()", "").at, size}, plain, "ends inside");
}

static void headers_are_written_as_numpy_writes_them(void **state)
{
    (void)state;
    char header[WIRE_NPY_WRITTEN_MAX];
    sc_layout layout;
    sc_layout_init(&layout, SC_FLOAT32, 1, (int64_t[]){3}, NULL);
    assert_int_equal(wire_npy_write_header(&layout, header), 128);
    static const char expected[] =
        "\x93NUMPY\1\0v\0{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }  ";
    assert_memory_equal(header, expected, sizeof expected - 1);
    assert_int_equal(header[127], '\n');
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_version_and_spelling_is_read),
        cmocka_unit_test(types_that_numpy_lacks_are_read_by_name),
        cmocka_unit_test(big_endian_is_swapped_by_parts),
        cmocka_unit_test(fortran_order_becomes_row_major),
        cmocka_unit_test(what_cannot_be_held_is_refused_by_name),
        cmocka_unit_test(headers_are_written_as_numpy_writes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
