#include "proto/text/base64.h"

#include "base/checked.h"
#include "proto/text/base64_avx2.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    NOT_BASE64 = 0x80,
    WORTH_VECTORS = 64, /* below this size, choosing an instruction set costs more than it saves */
};

#define SEXTET(c)                                                                                  \
    (uint8_t)((c) >= 'A' && (c) <= 'Z'   ? (c) - 'A'                                               \
              : (c) >= 'a' && (c) <= 'z' ? (c) - 'a' + 26                                          \
              : (c) >= '0' && (c) <= '9' ? (c) - '0' + 52                                          \
              : (c) == '+' || (c) == '-' ? 62                                                      \
              : (c) == '/' || (c) == '_' ? 63                                                      \
                                         : NOT_BASE64)
#define SEXTETS_4(c) SEXTET(c), SEXTET((c) + 1), SEXTET((c) + 2), SEXTET((c) + 3)
#define SEXTETS_16(c) SEXTETS_4(c), SEXTETS_4((c) + 4), SEXTETS_4((c) + 8), SEXTETS_4((c) + 12)
#define SEXTETS_64(c)                                                                              \
    SEXTETS_16(c), SEXTETS_16((c) + 16), SEXTETS_16((c) + 32), SEXTETS_16((c) + 48)

static const uint8_t sextets[256] = {SEXTETS_64(0), SEXTETS_64(64), SEXTETS_64(128),
                                     SEXTETS_64(192)};

static void encode_group(const uint8_t *bytes, char *out)
{
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint32_t bits = (uint32_t)bytes[0] << 16 | (uint32_t)bytes[1] << 8 | bytes[2];
    for (int i = 0; i < 4; i++)
        out[i] = alphabet[bits >> (18 - 6 * i) & 63];
}

void wire_base64_encode(const void *bytes, size_t size, char *out)
{
    const uint8_t *in = bytes;
    size_t groups = size / 3;
    size_t done =
        size >= WORTH_VECTORS && wire_avx2_usable() ? wire_avx2_encode(in, groups, out) : 0;
    for (; done < groups; done++)
        encode_group(in + 3 * done, out + 4 * done);

    size_t rest = size % 3;
    if (rest) {
        uint8_t last[3] = {0};
        memcpy(last, in + 3 * groups, rest);
        encode_group(last, out + 4 * groups);
        memset(out + 4 * groups + rest + 1, '=', 3 - rest);
    }
}

/* Decodes up to `groups` groups of four plain characters, and returns how many there were. */
static size_t decode_groups(const char *text, size_t groups, uint8_t *out, bool use_vectors)
{
    size_t done = use_vectors ? wire_avx2_decode(text, groups, out) : 0;
    for (; done < groups; done++) {
        const uint8_t *in = (const uint8_t *)text + 4 * done;
        uint32_t a = sextets[in[0]], b = sextets[in[1]], c = sextets[in[2]], d = sextets[in[3]];
        if ((a | b | c | d) & NOT_BASE64)
            break;
        uint32_t bits = a << 18 | b << 12 | c << 6 | d;
        for (int i = 0; i < 3; i++)
            out[3 * done + i] = (uint8_t)(bits >> (16 - 8 * i));
    }
    return done;
}

static wire_base64_status refuse(wire_base64_decoder *decoder, const char *problem)
{
    decoder->problem = problem;
    return WIRE_BASE64_INVALID;
}

/* A character of the string, after unescaping. Changes nothing unless it returns MORE. */
static wire_base64_status take_symbol(wire_base64_decoder *decoder, unsigned symbol, uint8_t *out,
                                      size_t capacity)
{
    if (symbol <= ' ' && wire_is_space((char)symbol))
        return WIRE_BASE64_MORE;
    if (symbol == '=') {
        if (decoder->bit_count == 6 || 2 * decoder->padding >= decoder->bit_count)
            return refuse(decoder, "is padding where none belongs");
        decoder->padding++;
        return WIRE_BASE64_MORE;
    }
    if (symbol > UINT8_MAX || sextets[symbol] == NOT_BASE64)
        return refuse(decoder, "is not in the base64 alphabet");
    if (decoder->padding)
        return refuse(decoder, "follows the padding");
    if (out && decoder->bit_count > 0 && decoder->written == capacity)
        return WIRE_BASE64_FULL;

    decoder->bits = decoder->bits << 6 | sextets[symbol];
    decoder->bit_count += 6;
    if (decoder->bit_count >= 8) {
        decoder->bit_count -= 8;
        if (out)
            out[decoder->written] = (uint8_t)(decoder->bits >> decoder->bit_count);
        decoder->written++;
    }
    return WIRE_BASE64_MORE;
}

static wire_base64_status take_escaped(wire_base64_decoder *decoder, char c, uint8_t *out,
                                       size_t capacity)
{
    unsigned symbol;
    if (decoder->escape_length > 1) {
        int digit = wire_hex_value(c);
        if (digit < 0)
            return refuse(decoder, "is not a hexadecimal digit, which \\u needs");
        symbol = (unsigned)decoder->escaped << 4 | (unsigned)digit;
    } else if (c == '/' || c == 'u') {
        symbol = c == '/' ? '/' : 0;
    } else if (c == 'n' || c == 'r' || c == 't') {
        symbol = ' ';
    } else {
        return refuse(decoder, "makes an escape that base64 has no use for");
    }

    if (c == 'u' || (decoder->escape_length > 1 && decoder->escape_length < sizeof "uXXX")) {
        decoder->escaped = (uint16_t)symbol;
        decoder->escape_length++;
        return WIRE_BASE64_MORE;
    }
    wire_base64_status status = take_symbol(decoder, symbol, out, capacity);
    if (status == WIRE_BASE64_MORE)
        decoder->escape_length = 0;
    return status;
}

static wire_base64_status take(wire_base64_decoder *decoder, char c, uint8_t *out, size_t capacity)
{
    if (decoder->escape_length)
        return take_escaped(decoder, c, out, capacity);
    if (c == '"')
        return decoder->bit_count == 6 ? refuse(decoder, "ends the text in the middle of a byte")
                                       : WIRE_BASE64_CLOSED;
    if (c != '\\')
        return take_symbol(decoder, (unsigned char)c, out, capacity);
    decoder->escape_length = 1;
    return WIRE_BASE64_MORE;
}

static void advance(wire_base64_decoder *decoder, wire_span *text, size_t count)
{
    decoder->taken += count;
    wire_span_skip(text, count);
}

static void take_groups(wire_base64_decoder *decoder, wire_span *text, uint8_t *out,
                        size_t capacity, bool use_vectors)
{
    uint8_t discarded[3 * 1024];
    size_t room = out ? capacity - decoder->written : sizeof discarded;
    size_t groups = (size_t)sc_min((int64_t)(text->size / 4), (int64_t)(room / 3));
    groups = decode_groups(text->at, groups, out ? out + decoder->written : discarded, use_vectors);
    decoder->written += 3 * groups;
    advance(decoder, text, 4 * groups);
}

wire_base64_status wire_base64_decode(wire_base64_decoder *decoder, wire_span *text, void *out,
                                      size_t capacity)
{
    bool use_vectors = text->size >= WORTH_VECTORS && wire_avx2_usable();
    wire_base64_status status = WIRE_BASE64_MORE;
    while (status == WIRE_BASE64_MORE && text->size > 0) {
        if (decoder->bit_count == 0 && decoder->escape_length == 0)
            take_groups(decoder, text, out, capacity, use_vectors);
        if (text->size == 0)
            break;
        status = take(decoder, *text->at, out, capacity);
        if (status == WIRE_BASE64_MORE || status == WIRE_BASE64_CLOSED)
            advance(decoder, text, 1);
    }
    return status;
}

bool wire_base64_fail(const wire_base64_decoder *decoder, wire_span text, wire_fault *fault)
{
    unsigned char c = (unsigned char)*text.at;
    char shown[8];
    if (c > ' ' && c < 0x7f)
        snprintf(shown, sizeof shown, "'%c'", c);
    else
        snprintf(shown, sizeof shown, "0x%02x", c);
    return WIRE_FAIL(fault, WIRE_INVALID, "data",
                     "data is not valid base64: %s, at offset %" PRIu64 ", %s", shown,
                     decoder->taken, decoder->problem);
}
