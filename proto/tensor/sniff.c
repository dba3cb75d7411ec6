#include "proto/tensor/sniff.h"

#include "base/layout.h"
#include "proto/tensor/npy.h"
#include "proto/text/unicode.h"

enum { WINDOW = 1024, ZIP_END = 22, SHORTEST_GZIP = 18 };

/* Fewer raw bytes than "1,2,3,4" has would too often spell numbers by chance. */
enum { SHORTEST_NUMBERS = 7 };

#define SEPARATORS ",; \t\r\n"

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

static char character_at(characters text, size_t position)
{
    return text.first[position * text.width];
}

static characters without_final_space(characters text)
{
    for (int cut = 0; cut < WINDOW && text.count > 0; cut++, text.count--)
        if (!wire_is_space(character_at(text, text.count - 1)))
            break;
    return text;
}

/* What comes before them may be a header, and curl -d joins it to the first line. */
static bool ends_in_numbers(characters text)
{
    bool has_digit = false, has_separator = false;
    size_t length = 0;
    for (; length < text.count && length < WINDOW; length++) {
        char c = character_at(text, text.count - 1 - length);
        if (c == '\0' || !strchr("0123456789+-.eE\"" SEPARATORS, c))
            break;
        has_digit |= wire_is_digit(c);
        has_separator |= strchr(SEPARATORS, c) != NULL;
    }
    return length >= SHORTEST_NUMBERS && has_digit && has_separator;
}

static wire_sniffed sniff_text(characters whole)
{
    characters text = without_final_space(whole);
    if (text.count == 0)
        return WIRE_SNIFFED_NOTHING;
    char head[WINDOW + 1];
    size_t count = text.count < WINDOW ? text.count : WINDOW;
    bool is_plain = true;
    for (size_t i = 0; i < count; i++) {
        head[i] = character_at(text, i);
        is_plain &= (head[i] >= ' ' && head[i] <= '~') || wire_is_space(head[i]);
    }
    head[count] = '\0';
    const char *first = wire_skip_space(head, head + count);
    char last = character_at(text, text.count - 1);
    if (*first == '{' && last == '}' &&
        (strstr(first, "data") || strstr(first, "fill") || strstr(first, "random")))
        return WIRE_SNIFFED_OBJECT;
    if (!is_plain)
        return WIRE_SNIFFED_NOTHING;
    if (*first == '[' && last == ']' && strspn(head, ARRAY_CHARACTERS) == count &&
        strpbrk(first, "0123456789aeI"))
        return WIRE_SNIFFED_ARRAY;
    if (first[strspn(first, "'\"")] == '{' && strcasestr(first, "dtype") && strchr(first, '['))
        return WIRE_SNIFFED_BROKEN_OBJECT;
    return ends_in_numbers(whole) ? WIRE_SNIFFED_NUMBERS : WIRE_SNIFFED_NOTHING;
}

static bool has_at(wire_span bytes, size_t offset, const char *mark)
{
    return offset <= bytes.size &&
           wire_starts_with((wire_span){bytes.at + offset, bytes.size - offset}, mark);
}

static bool is_safetensors(wire_span bytes)
{
    uint64_t header;
    if (!has_at(bytes, sizeof header, "{\""))
        return false;
    memcpy(&header, bytes.at, sizeof header);
    return header >= strlen("{\"\":{}}") && header <= bytes.size - sizeof header &&
           memmem(bytes.at, bytes.size < WINDOW ? bytes.size : WINDOW, "\":", 2);
}

wire_sniffed wire_sniff(wire_span bytes)
{
    if (is_npy(bytes))
        return WIRE_SNIFFED_NPY;
    /* The version is 1.0, and its zero is gone. */
    if (wire_starts_with(bytes, WIRE_NPY_MAGIC "\1") && !memchr(bytes.at, '\0', bytes.size))
        return WIRE_SNIFFED_STRIPPED_NPY;
    if (wire_starts_with(bytes, "PK\3\4") && has_at(bytes, bytes.size - ZIP_END, "PK\5\6"))
        return WIRE_SNIFFED_ZIP;
    /* Its flags say that a name follows, as the gzip program has it, or that nothing does. */
    if (bytes.size >= SHORTEST_GZIP && wire_starts_with(bytes, "\x1f\x8b\x08") &&
        (bytes.at[3] == '\x08' || bytes.at[3] == '\0'))
        return WIRE_SNIFFED_GZIP;
    return is_safetensors(bytes) ? WIRE_SNIFFED_SAFETENSORS : sniff_text(characters_of(bytes));
}

const char *wire_sniffed_phrase(wire_sniffed found)
{
    static const char *const phrases[] = {
        [WIRE_SNIFFED_NOTHING] = "raw bytes",
        [WIRE_SNIFFED_NPY] = "a .npy file",
        [WIRE_SNIFFED_OBJECT] = "JSON",
        [WIRE_SNIFFED_ARRAY] = "JSON",
        [WIRE_SNIFFED_BROKEN_OBJECT] = "JSON",
        [WIRE_SNIFFED_STRIPPED_NPY] = "a .npy file without its zero bytes",
        [WIRE_SNIFFED_NUMBERS] = "numbers in text",
        [WIRE_SNIFFED_ZIP] = "a zip archive (.npz or .pt)",
        [WIRE_SNIFFED_GZIP] = "a gzip file",
        [WIRE_SNIFFED_SAFETENSORS] = "a safetensors file",
    };
    return phrases[found];
}
