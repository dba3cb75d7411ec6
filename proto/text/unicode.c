#include "proto/text/unicode.h"

#include <string.h>

enum { MARK = 0xfeff, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_BITS = 0x3ff };

bool wire_is_utf16(wire_span text)
{
    return text.size >= 2 && (wire_starts_with(text, "\xff\xfe") ||
                              wire_starts_with(text, "\xfe\xff") || !text.at[0] != !text.at[1]);
}

static uint32_t unit_at(wire_span text, size_t offset, bool big_endian)
{
    const uint8_t *bytes = (const uint8_t *)text.at + offset;
    return (uint32_t)bytes[!big_endian] << 8 | bytes[big_endian];
}

static size_t put_utf8(uint32_t point, char *out)
{
    size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)(length == 1 ? point : 0xff00U >> length | point);
    return length;
}

static bool convert(wire_span text, wire_text *out, wire_fault *fault)
{
    if (text.size % 2)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the text looks like UTF-16, but has an odd number of bytes, %zu",
                         text.size);
    bool big_endian = text.at[0] == '\0' || text.at[0] == '\xfe';
    wire_text_reserve(out, text.size / 2 + 256); /* enough unless much of it is not ASCII */
    for (size_t at = unit_at(text, 0, big_endian) == MARK ? 2 : 0; at < text.size; at += 2) {
        uint32_t point = unit_at(text, at, big_endian);
        uint32_t next = at + 2 < text.size ? unit_at(text, at + 2, big_endian) : 0;
        if ((point & ~SURROGATE_BITS) == HIGH_SURROGATE &&
            (next & ~SURROGATE_BITS) == LOW_SURROGATE) {
            point = 0x10000 + ((point & SURROGATE_BITS) << 10 | (next & SURROGATE_BITS));
            at += 2;
        } else if (point >= HIGH_SURROGATE && point <= (LOW_SURROGATE | SURROGATE_BITS)) {
            return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                             "the text is UTF-16 with half a surrogate pair at byte %zu", at);
        } else if (point == 0) {
            return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                             "the text has a NUL at byte %zu: it must be UTF-8 or UTF-16, not "
                             "UTF-32 or binary",
                             at);
        }
        if (out->capacity - out->size <= 4 && !wire_text_reserve(out, 4))
            return WIRE_FAIL_MEMORY(fault, "the text as UTF-8");
        out->size += put_utf8(point, out->at + out->size);
    }
    if (out->failed)
        return WIRE_FAIL_MEMORY(fault, "the text as UTF-8");
    out->at[out->size] = '\0';
    return true;
}

bool wire_to_utf8(wire_span *text, wire_text *converted, wire_fault *fault)
{
    if (wire_is_utf16(*text)) {
        if (!convert(*text, converted, fault))
            return false;
        *text = (wire_span){converted->at, converted->size};
    }
    if (wire_starts_with(*text, WIRE_UTF8_MARK))
        wire_span_skip(text, strlen(WIRE_UTF8_MARK));
    return true;
}
