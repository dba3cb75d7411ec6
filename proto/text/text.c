#include "proto/text/text.h"

#include "base/alloc.h"
#include "base/checked.h"

#include <stdarg.h>
#include <stdio.h>

enum { FIRST_CAPACITY = 256 };

bool wire_text_reserve(wire_text *text, size_t more)
{
    if (text->failed)
        return false;
    if (more < text->capacity - text->size)
        return true;

    uint64_t needed = sc_saturating_add(text->size + 1, more);
    size_t capacity = text->capacity ? 2 * text->capacity : FIRST_CAPACITY;
    if (capacity < needed)
        capacity = needed;
    char *grown = capacity <= INT64_MAX ? sc_allocate(text->allocator, capacity) : NULL;
    if (!grown) {
        text->failed = true;
        return false;
    }
    if (text->at)
        memcpy(grown, text->at, text->size);
    grown[text->size] = '\0';
    sc_release(text->allocator, text->at);
    text->at = grown;
    text->capacity = capacity;
    return true;
}

static void extend(wire_text *text, size_t written)
{
    text->size += written;
    text->at[text->size] = '\0';
}

void wire_text_append(wire_text *text, const void *bytes, size_t size)
{
    if (!wire_text_reserve(text, size) || size == 0)
        return;
    memcpy(text->at + text->size, bytes, size);
    extend(text, size);
}

void wire_text_add(wire_text *text, const char *string)
{
    wire_text_append(text, string, strlen(string));
}

void wire_text_printf(wire_text *text, const char *format, ...)
{
    for (size_t wanted = 0; wire_text_reserve(text, wanted);) {
        size_t room = text->capacity - text->size;
        va_list arguments;
        va_start(arguments, format);
        wanted = (size_t)vsnprintf(text->at + text->size, room, format, arguments);
        va_end(arguments);
        extend(text, wanted < room ? wanted : 0);
        if (wanted < room)
            return;
    }
}

void wire_text_quote(wire_text *text, const char *string)
{
    size_t size = strlen(string);
    if (wire_text_reserve(text, WIRE_QUOTED_MAX(size)))
        extend(text, wire_quote(text->at + text->size, string, size));
}

void wire_text_integer(wire_text *text, int64_t number)
{
    char digits[sizeof "-9223372036854775808"], *end = digits + sizeof digits, *at = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--at = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (number < 0)
        *--at = '-';
    wire_text_append(text, at, (size_t)(end - at));
}

void wire_text_integers(wire_text *text, const int64_t *items, size_t count)
{
    wire_text_add(text, "[");
    for (size_t i = 0; i < count; i++) {
        wire_text_append(text, ",", i > 0);
        wire_text_integer(text, items[i]);
    }
    wire_text_add(text, "]");
}

void wire_text_release(wire_text *text)
{
    sc_release(text->allocator, text->at);
    *text = (wire_text){.allocator = text->allocator};
}

size_t wire_utf8_length(const char *bytes, size_t size)
{
    const unsigned char *at = (const unsigned char *)bytes;
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] > 0xf4 || length > size)
        return 0;
    uint32_t point = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3f);
    }
    bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= least[length] && point <= 0x10ffff && !is_surrogate ? length : 0;
}

static char *quote_ascii(char *out, unsigned char c)
{
    static const char hex[] = "0123456789abcdef";
    if (c == '\n')
        return mempcpy(out, "\\n", 2);
    if (c < ' ' || c == 0x7f)
        return mempcpy(out, (char[]){'\\', 'u', '0', '0', hex[c >> 4], hex[c & 15]}, 6);
    if (c == '"' || c == '\\')
        *out++ = '\\';
    *out++ = (char)c;
    return out;
}

size_t wire_quote(char *out, const char *bytes, size_t size)
{
    const unsigned char *in = (const unsigned char *)bytes;
    char *at = out;
    *at++ = '"';
    for (size_t i = 0; i < size;) {
        if (in[i] < 0x80) {
            at = quote_ascii(at, in[i++]);
            continue;
        }
        size_t length = wire_utf8_length(bytes + i, size - i);
        at = length ? mempcpy(at, in + i, length) : mempcpy(at, "\xef\xbf\xbd", 3);
        i += length ? length : 1;
    }
    *at++ = '"';
    return (size_t)(at - out);
}

wire_excerpt wire_excerpt_of(const char *bytes, size_t size)
{
    wire_excerpt excerpt = {""};
    size_t kept = size < sizeof excerpt.text ? size : sizeof excerpt.text - sizeof "...";
    while (kept > 0 && kept < size && (bytes[kept] & 0xc0) == 0x80)
        kept--;
    for (size_t i = 0; i < kept; i++)
        excerpt.text[i] =
            (char)((unsigned char)bytes[i] < ' ' || bytes[i] == 0x7f ? '?' : bytes[i]);
    if (kept < size)
        memcpy(excerpt.text + kept, "...", sizeof "...");
    return excerpt;
}
