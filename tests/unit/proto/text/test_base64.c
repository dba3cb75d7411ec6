#include "support.h"

#include "proto/text/base64.h"
#include "proto/text/base64_avx2.h"

enum { MOST = 300 };

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* A bit at a time, without padding. */
static size_t naive_encode(const uint8_t *bytes, size_t size, char *out)
{
    size_t length = (size * 8 + 5) / 6;
    for (size_t i = 0; i < length; i++) {
        unsigned sextet = 0;
        for (size_t bit = 6 * i; bit < 6 * i + 6; bit++)
            sextet = sextet << 1 | (bit / 8 < size && (bytes[bit / 8] >> (7 - bit % 8) & 1));
        out[i] = alphabet[sextet];
    }
    return length;
}

static void encoding_matches_the_definition(void **state)
{
    (void)state;
    for (size_t size = 1; size < MOST; size++) {
        uint8_t *bytes = malloc(size);
        char *text = malloc(wire_base64_size(size));
        char expected[2 * MOST];
        fill_random(bytes, size, size);
        memset(expected + naive_encode(bytes, size, expected), '=', 2);
        wire_base64_encode(bytes, size, text);
        assert_memory_equal(text, expected, wire_base64_size(size));
        free(bytes);
        free(text);
    }
}

typedef enum style {
    PADDED,
    UNPADDED,
    URL_SAFE,
    WRAPPED,
    RAW_LINES,
    SLASHES,
    UNICODE,
    STYLES
} style;

static void write_in_style(const uint8_t *bytes, size_t size, style how, wire_text *out)
{
    char plain[2 * MOST];
    size_t length = naive_encode(bytes, size, plain);
    while (how != UNPADDED && length % 4)
        plain[length++] = '=';
    for (size_t i = 0; i < length; i++) {
        char c = plain[i];
        if (how == URL_SAFE && (c == '+' || c == '/'))
            wire_text_add(out, c == '+' ? "-" : "_");
        else if (how == UNICODE && (c == '+' || c == '=' || i % 50 == 0))
            wire_text_printf(out, i % 2 ? "\\u%04x" : "\\u%04X", c);
        else
            wire_text_printf(out, how == SLASHES && c == '/' ? "\\%c" : "%c", c);
        if ((how == WRAPPED || how == RAW_LINES) && (i % 76 == 75 || i + 1 == length))
            wire_text_add(out, how == WRAPPED ? "\\r\\n" : "\n");
    }
    wire_text_add(out, "\"");
}

static void check_decoding(wire_span text, size_t chunk, const uint8_t *bytes, size_t size)
{
    uint8_t *out = malloc(size);
    wire_base64_decoder decoder = {0};
    wire_base64_status status = WIRE_BASE64_MORE;
    for (size_t at = 0; at < text.size; at += chunk) {
        assert_int_equal(status, WIRE_BASE64_MORE);
        wire_span piece = {text.at + at, text.size - at < chunk ? text.size - at : chunk};
        status = wire_base64_decode(&decoder, &piece, out, size - 1);
        if (status == WIRE_BASE64_FULL || decoder.written == size)
            break;
    }
    /* One byte short of room stops it; it then goes on from where it was. */
    assert_int_equal(status, WIRE_BASE64_FULL);
    wire_span_skip(&text, decoder.taken);
    assert_int_equal(wire_base64_decode(&decoder, &text, out, size), WIRE_BASE64_CLOSED);
    assert_int_equal(text.size, 0);
    assert_int_equal(decoder.written, size);
    assert_memory_equal(out, bytes, size);
    free(out);
}

static void every_style_decodes_in_any_chunks(void **state)
{
    (void)state;
    for (size_t size = 1; size < MOST; size++) {
        uint8_t bytes[MOST];
        fill_random(bytes, size, size);
        for (style how = 0; how < STYLES; how++) {
            wire_text text = {0};
            write_in_style(bytes, size, how, &text);
            for (size_t chunk = 1; chunk < 4000; chunk = 3 * chunk + 1)
                check_decoding((wire_span){text.at, text.size}, chunk, bytes, size);
            wire_text_release(&text);
        }
    }
}

static void every_stranger_is_caught_in_every_lane(void **state)
{
    (void)state;
    for (int c = 0; c < 256; c++) {
        if (c && (strchr(alphabet, c) || strchr("-_=\"\\ \t\r\n", c)))
            continue;
        for (size_t place = 0; place < 128; place++) {
            char text[128];
            uint8_t out[128];
            memset(text, 'Q', sizeof text);
            text[place] = (char)c;
            wire_base64_decoder decoder = {0};
            assert_int_equal(
                wire_base64_decode(&decoder, &(wire_span){text, sizeof text}, out, sizeof out),
                WIRE_BASE64_INVALID);
            assert_int_equal(decoder.taken, place);
        }
    }
}

static void faults_name_the_character_and_its_place(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"AA*A\"", "'*', at offset 2, is not in the base64 alphabet"},
        {"AAAA=\"", "offset 4, is padding"},
        {"AA===\"", "offset 4, is padding"},
        {"AAA==\"", "offset 4, is padding"},
        {"A=\"", "offset 1, is padding"},
        {"AA==AA==\"", "follows the padding"},
        {"AAAAA\"", "in the middle of a byte"},
        {"AA\\\"", "makes an escape"},
        {"\\u00u1\"", "not a hexadecimal digit"},
        {"\\u0141\"", "not in the base64 alphabet"},
        {"\xc3\xa9\"", "0xc3"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(rows); i++) {
        wire_base64_decoder decoder = {0};
        wire_span text = span_of(rows[i][0]);
        wire_fault fault;
        assert_int_equal(wire_base64_decode(&decoder, &text, NULL, 0), WIRE_BASE64_INVALID);
        wire_base64_fail(&decoder, text, &fault);
        assert_mentions(&fault, rows[i][1]);
    }
}

static void the_environment_can_force_portable_code(void **state)
{
    (void)state;
    setenv("SCATTER_ISA", "portable", 1);
    assert_false(wire_avx2_usable());
#ifdef __x86_64__
    unsetenv("SCATTER_ISA");
    assert_int_equal(wire_avx2_usable(), __builtin_cpu_supports("avx2") != 0);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encoding_matches_the_definition),
        cmocka_unit_test(every_style_decodes_in_any_chunks),
        cmocka_unit_test(every_stranger_is_caught_in_every_lane),
        cmocka_unit_test(faults_name_the_character_and_its_place),
        cmocka_unit_test(the_environment_can_force_portable_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
