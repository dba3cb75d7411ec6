#include "proto/text/unicode.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

static bool is_utf16(wire_span text)
{
    return text.size >= 2 && (wire_starts_with(text, "\xff\xfe") ||
                              wire_starts_with(text, "\xfe\xff") || !text.at[0] != !text.at[1]);
}

static bool is_big_endian(wire_span utf16)
{
    return utf16.at[0] == '\0' || utf16.at[0] == '\xfe';
}

wire_ascii wire_ascii_of(wire_span text)
{
    if (!is_utf16(text)) {
        size_t mark = wire_starts_with(text, WIRE_UTF8_MARK) ? strlen(WIRE_UTF8_MARK) : 0;
        return (wire_ascii){text.at + mark, text.size - mark, 1, mark > 0};
    }
    size_t mark = text.at[0] && text.at[1] ? 2 : 0;
    return (wire_ascii){text.at + mark + is_big_endian(text), (text.size - mark) / 2, 2, mark > 0};
}

/* Returns an errno, or 0. glibc loads gconv/UTF-16.so for this, which is a part of libc6. */
static int convert(const char *encoding, wire_span *rest, wire_text *out)
{
    iconv_t decoder = iconv_open("UTF-8", encoding);
    if ((intptr_t)decoder == -1)
        return errno == ENOMEM ? ENOMEM : ENOTSUP;
    int error = E2BIG;
    /* One round is enough, unless much of the text is not ASCII. */
    while (error == E2BIG && wire_text_reserve(out, rest->size / 2 + 256)) {
        char *end = out->at + out->size;
        size_t room = out->capacity - out->size - 1;
        error =
            iconv(decoder, (char **)&rest->at, &rest->size, &end, &room) == SIZE_MAX ? errno : 0;
        *end = '\0';
        out->size = (size_t)(end - out->at);
    }
    iconv_close(decoder);
    return out->failed ? ENOMEM : error;
}

/* A converter may have added a second mark. */
static void skip_marks(wire_span *text, const char *mark)
{
    while (wire_starts_with(*text, mark))
        wire_span_skip(text, strlen(mark));
}

bool wire_decode_piece(wire_decoder *decoder, wire_span *piece, bool is_last, wire_text *out,
                       wire_fault *fault)
{
    uint64_t end = decoder->size + piece->size;
    if (decoder->size == 0 && is_utf16(*piece)) {
        decoder->encoding = is_big_endian(*piece) ? "UTF-16BE" : "UTF-16LE";
        skip_marks(piece, is_big_endian(*piece) ? "\xfe\xff" : "\xff\xfe");
    } else if (decoder->size == 0) {
        skip_marks(piece, WIRE_UTF8_MARK);
    }
    int error = decoder->encoding ? convert(decoder->encoding, piece, out) : 0;
    if (!decoder->encoding) {
        wire_text_append(out, piece->at, piece->size);
        wire_span_skip(piece, piece->size);
    }
    decoder->size = end - piece->size;
    if (error == ENOMEM || out->failed)
        return WIRE_FAIL_MEMORY(fault, "the text as UTF-8");
    if (error == ENOTSUP)
        return WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL, "iconv cannot load its module for UTF-16");
    if (error && is_last && end % 2)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the text looks like UTF-16, but has an odd number of bytes, %" PRIu64,
                         end);
    return !error || (error == EINVAL && !is_last) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "the text is UTF-16 with half a surrogate pair at byte %" PRIu64,
                     decoder->size);
}

bool wire_decode_text(wire_span *text, wire_text *converted, wire_fault *fault)
{
    wire_span rest = *text;
    if (!is_utf16(rest)) {
        skip_marks(text, WIRE_UTF8_MARK);
        return true;
    }
    if (!wire_decode_piece(&(wire_decoder){0}, &rest, true, converted, fault))
        return false;
    *text = (wire_span){converted->at, converted->size};
    return true;
}

bool wire_to_utf8(wire_span *text, wire_text *converted, wire_fault *fault)
{
    if (!wire_decode_text(text, converted, fault))
        return false;
    return converted->size == 0 || !memchr(text->at, '\0', text->size) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "the text has a NUL: it must be UTF-8 or UTF-16, not UTF-32 or binary");
}
