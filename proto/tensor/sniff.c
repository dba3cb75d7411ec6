#include "proto/tensor/sniff.h"

#include "base/layout.h"
#include "proto/tensor/npy.h"
#include "proto/text/unicode.h"

enum { WINDOW = 1024 };

/* All that an array of numbers is written with, NaN, Infinity, true, false and null included. */
#define ARRAY_CHARACTERS "0123456789+-.eE[], \t\r\n\"NaInfitytruels"

static bool is_npy(wire_span bytes)
{
    size_t size;
    wire_npy npy;
    wire_fault ignored;
    if (bytes.size < WIRE_NPY_PREFIX_SIZE || !wire_starts_with(bytes, WIRE_NPY_MAGIC) ||
        !wire_npy_header_size(bytes.at, &size, &ignored) || size > bytes.size)
        return false;
    /* A file of a type that is not read here, such as strings, is a file all the same. */
    if (!wire_npy_read_header((wire_span){bytes.at, size}, NULL, &npy, &ignored))
        return memmem(bytes.at, size, "descr", strlen("descr")) != NULL;
    return bytes.size - size == (uint64_t)sc_layout_bytes(&npy.layout);
}

/* Text whose characters are `width` bytes apart, which serves for the ASCII in UTF-16. */
typedef struct characters {
    const char *first;
    size_t count, width;
} characters;

static characters characters_of(wire_span bytes)
{
    if (wire_starts_with(bytes, WIRE_UTF8_MARK))
        return (characters){bytes.at + 3, bytes.size - 3, 1};
    if (!wire_is_utf16(bytes))
        return (characters){bytes.at, bytes.size, 1};
    bool big_endian = bytes.at[0] == '\0' || bytes.at[0] == '\xfe';
    size_t marks = bytes.at[0] && bytes.at[1];
    return (characters){bytes.at + 2 * marks + big_endian, bytes.size / 2 - marks, 2};
}

static char last_character(characters text)
{
    for (size_t back = 1; back <= text.count && back <= WINDOW; back++)
        if (!wire_is_space(text.first[(text.count - back) * text.width]))
            return text.first[(text.count - back) * text.width];
    return '\0';
}

wire_sniffed wire_sniff(wire_span bytes)
{
    if (is_npy(bytes))
        return WIRE_SNIFFED_NPY;
    characters text = characters_of(bytes);
    char last = last_character(text);
    if (last != '}' && last != ']')
        return WIRE_SNIFFED_NOTHING;

    char head[WINDOW + 1];
    size_t count = text.count < WINDOW ? text.count : WINDOW;
    for (size_t i = 0; i < count; i++)
        head[i] = text.first[i * text.width];
    head[count] = '\0';
    const char *first = wire_skip_space(head, head + count);
    if (*first == '{' && last == '}' &&
        (strstr(first, "data") || strstr(first, "fill") || strstr(first, "random")))
        return WIRE_SNIFFED_OBJECT;
    bool is_array = *first == '[' && last == ']' && strspn(head, ARRAY_CHARACTERS) == count;
    return is_array && strpbrk(first, "0123456789aeI") ? WIRE_SNIFFED_ARRAY : WIRE_SNIFFED_NOTHING;
}
