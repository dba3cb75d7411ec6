#include "support.h"

#include "proto/tensor/encoder.h"

typedef struct source {
    const char *bytes;
    uint64_t next;
    uint64_t cut_at;
} source;

static bool read_in_order(void *context, uint64_t offset, void *out, size_t size)
{
    source *from = context;
    assert_int_equal(offset, from->next);
    memcpy(out, from->bytes + offset, size);
    from->next += size;
    return from->next <= from->cut_at;
}

static wire_text encode(const wire_encoding *encoding, size_t piece)
{
    wire_fault fault;
    wire_text text = {0};
    wire_encoder *encoder = wire_encoder_create(encoding, NULL, &fault);
    assert_non_null(encoder);
    char *buffer = malloc(piece);
    int64_t size;
    do {
        size = wire_encoder_pull(encoder, buffer, piece);
        assert_in_range(size, 0, piece);
        wire_text_append(&text, buffer, (size_t)size);
    } while ((size_t)size == piece);
    assert_int_equal(wire_encoder_pull(encoder, buffer, piece), 0);
    assert_true(text.size <= wire_encoder_bound(encoder));
    assert_int_equal(wire_encoder_size(encoder),
                     encoding->format == WIRE_FORMAT_VALUES ? WIRE_UNKNOWN_SIZE : text.size);
    free(buffer);
    wire_encoder_destroy(encoder);
    return text;
}

static void assert_encodes(wire_encoding encoding, const char *expected)
{
    wire_text text = encode(&encoding, 4096);
    wire_span wanted = json(expected);
    assert_int_equal(text.size, wanted.size);
    assert_memory_equal(text.at, wanted.at, wanted.size);
    wire_text_release(&text);
}

static void replies_have_the_documented_form(void **state)
{
    (void)state;
    wire_encoding e = {.data = (float[]){1, 2, 3, 4}, .name = "x"};
    sc_layout_init(&e.layout, SC_FLOAT32, 2, (int64_t[]){2, 2}, NULL);
    assert_encodes(e, "{'name':'x','dtype':'float32','shape':[2,2],'bytes':16,"
                      "'data':'AACAPwAAAEAAAEBAAACAQA=='}");
    e.format = WIRE_FORMAT_META;
    e.metadata = "{}";
    assert_encodes(e, "{'name':'x','dtype':'float32','shape':[2,2],'bytes':16,'metadata':{}}");

    e = (wire_encoding){.format = WIRE_FORMAT_VALUES, .layout = e.layout, .data = e.data};
    e.before = "{\"output\":";
    e.after = "}";
    assert_encodes(e, "{'output':{'dtype':'float32','shape':[2,2],'data':[1,2,3,4]}}");
    e.data_only = true;
    sc_layout_init(&e.layout, SC_COMPLEX64, 1, (int64_t[]){2}, NULL);
    assert_encodes(e, "{'output':[[1,2],[3,4]]}");
    e.layout.shape[0] = 0;
    e.data = NULL;
    assert_encodes(e, "{'output':[]}");
}

static void check_round_trip(wire_encoding encoding)
{
    size_t size = (size_t)sc_layout_bytes(&encoding.layout);
    wire_text whole = encode(&encoding, 1 << 20);
    wire_shape_param shape = wire_shape_param_of(&encoding.layout);
    upload_call call = {.dtype = sc_dtypes[encoding.layout.dtype].name,
                        .shape = encoding.format == WIRE_FORMAT_RAW ? shape.text : NULL};
    upload_result result = upload((wire_span){whole.at, whole.size}, call);
    assert_true(result.ok && sc_layout_equal(&result.layout, &encoding.layout));
    assert_memory_equal(result.bytes, encoding.data, size);
    free(result.bytes);

    for (size_t piece = 1; piece < 50000; piece *= 83) {
        source from = {encoding.data, 0, UINT64_MAX};
        wire_encoding pulled = encoding;
        pulled.data = NULL;
        pulled.read = read_in_order;
        pulled.context = &from;
        wire_text text = encode(&pulled, piece);
        assert_int_equal(text.size, whole.size);
        assert_memory_equal(text.at, whole.at, whole.size);
        wire_text_release(&text);
    }
    wire_text_release(&whole);
}

static void every_dtype_and_format_reads_back(void **state)
{
    (void)state;
    static const wire_format formats[] = {WIRE_FORMAT_BASE64, WIRE_FORMAT_VALUES, WIRE_FORMAT_NPY,
                                          WIRE_FORMAT_RAW};
    static uint8_t bytes[26000];
    for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++) {
        fill_random(bytes, sizeof bytes, dtype);
        /* `values` does not keep the payload of a NaN, nor bools other than 0 and 1. */
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] &= dtype == SC_BOOL ? 1 : 0xbf;
        int64_t shape[] = {5, (int64_t)sizeof bytes / 5 / sc_dtypes[dtype].size};
        for (size_t i = 0; i < 2 * SC_COUNT_OF(formats); i++) {
            wire_encoding encoding = {.format = formats[i / 2], .data = bytes};
            sc_layout_init(&encoding.layout, dtype, i % 2 ? 2 : 0, shape, NULL);
            check_round_trip(encoding);
        }
    }
}

static void failures_are_reported(void **state)
{
    (void)state;
    wire_fault fault;
    char out[256];
    source from;
    wire_encoding encoding = {.read = read_in_order, .context = &from};
    sc_layout_init(&encoding.layout, SC_INT32, 0, NULL, NULL);
    for (wire_format format = WIRE_FORMAT_BASE64; format <= WIRE_FORMAT_RAW; format++) {
        from = (source){"abcd", 0, 3};
        encoding.format = format;
        wire_encoder *encoder = wire_encoder_create(&encoding, NULL, &fault);
        assert_int_equal(wire_encoder_pull(encoder, out, sizeof out) < 0,
                         format != WIRE_FORMAT_META);
        wire_encoder_destroy(encoder);
    }
    encoding.format = WIRE_FORMAT_BASE64;
    for (size_t fail_at = 1; fail_at <= 2; fail_at++) {
        meter memory;
        meter_start(&memory, fail_at);
        assert_null(wire_encoder_create(&encoding, &memory.allocator, &fault));
        assert_int_equal(fault.cause, WIRE_NO_SPACE);
        assert_int_equal(memory.live, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_have_the_documented_form),
        cmocka_unit_test(every_dtype_and_format_reads_back),
        cmocka_unit_test(failures_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
