#include "proto/tensor/sniff.h"

#include "base/checked.h"
#include "base/layout.h"
#include "proto/tensor/npy.h"
#include "proto/text/unicode.h"

enum { WINDOW = 1024, ZIP_END = 22, SHORTEST_GZIP = 18 };

/* Fewer raw bytes than "1,2,3,4" has would too often spell numbers by chance. */
enum { SHORTEST_NUMBERS = 7 };

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define SEPARATORS ",; \t\r\n"

/* All that an array of numbers is written with, NaN, Infinity, true, false and null included. */
#define ARRAY_CHARACTERS "0123456789+-.eE[], \t\r\n\"NaInfitytruels"

/* Binary files */

static bool has_at(wire_span bytes, size_t offset, const char *mark, size_t size)
{
    return offset <= bytes.size && size <= bytes.size - offset &&
           memcmp(bytes.at + offset, mark, size) == 0;
}

static bool is_npy(wire_span bytes)
{
    size_t size;
    wire_npy npy;
    wire_fault ignored;
    if (bytes.size < WIRE_NPY_PREFIX_SIZE || !wire_npy_header_size(bytes.at, &size, &ignored) ||
        size > bytes.size)
        return false;
    /* A file of a type that is not read here, such as strings, is a file all the same. */
    if (!wire_npy_read_header((wire_span){bytes.at, size}, NULL, &npy, &ignored))
        return memmem(bytes.at, size, "descr", strlen("descr")) != NULL;
    return bytes.size - size == (uint64_t)sc_layout_bytes(&npy.layout);
}

static bool has_no_zero(wire_span bytes)
{
    return !memchr(bytes.at, '\0', bytes.size);
}

static bool is_zip(wire_span bytes)
{
    return has_at(bytes, bytes.size - ZIP_END, MAGIC("PK\5\6"));
}

/* Its flags say that a name follows, as the gzip program has it, or that nothing does. */
static bool is_gzip(wire_span bytes)
{
    return bytes.size >= SHORTEST_GZIP && (bytes.at[3] == '\x08' || bytes.at[3] == '\0');
}

static bool is_safetensors(wire_span bytes)
{
    uint64_t header;
    memcpy(&header, bytes.at, sizeof header);
    return has_at(bytes, sizeof header, MAGIC("{\"")) && header >= strlen("{\"\":{}}") &&
           header <= bytes.size - sizeof header &&
           memmem(bytes.at, bytes.size < WINDOW ? bytes.size : WINDOW, "\":", 2);
}

static const struct {
    wire_sniffed kind;
    size_t offset;
    const char *magic;
    size_t size;
    bool (*confirm)(wire_span whole); /* NULL if nothing tells it from raw bytes */
} magics[] = {
    {WIRE_SNIFFED_NPY, 0, MAGIC(WIRE_NPY_MAGIC), is_npy},
    {WIRE_SNIFFED_STRIPPED_NPY, 0, MAGIC(WIRE_NPY_MAGIC "\1"), has_no_zero},
    /* It starts with a length, which can spell any of the shorter magics below. */
    {WIRE_SNIFFED_SAFETENSORS, 4, MAGIC("\0\0\0\0{"), is_safetensors},
    {WIRE_SNIFFED_ZIP, 0, MAGIC("PK\3\4"), is_zip},
    {WIRE_SNIFFED_ZIP, 0, MAGIC("PK\5\6"), NULL}, /* an empty one */
    {WIRE_SNIFFED_GZIP, 0, MAGIC("\x1f\x8b\x08"), is_gzip},
    {WIRE_SNIFFED_PICKLE, 0, MAGIC("\x80\2"), NULL},
    {WIRE_SNIFFED_PICKLE, 0, MAGIC("\x80\3"), NULL},
    {WIRE_SNIFFED_PICKLE, 0, MAGIC("\x80\4"), NULL},
    {WIRE_SNIFFED_PICKLE, 0, MAGIC("\x80\5"), NULL},
    {WIRE_SNIFFED_LFS_POINTER, 0, MAGIC("version http"), NULL},
};

static wire_sniffed find_magic(wire_span bytes, bool must_confirm)
{
    for (size_t i = 0; i < SC_COUNT_OF(magics); i++)
        if (has_at(bytes, magics[i].offset, magics[i].magic, magics[i].size) &&
            (!must_confirm || (magics[i].confirm && magics[i].confirm(bytes))))
            return magics[i].kind;
    return WIRE_SNIFFED_NOTHING;
}

/* Text */

static char character_at(wire_ascii text, size_t position)
{
    return text.first[position * text.width];
}

static wire_ascii without_final_space(wire_ascii text)
{
    for (int cut = 0; cut < WINDOW && text.count > 0; cut++, text.count--)
        if (!wire_is_space(character_at(text, text.count - 1)))
            break;
    return text;
}

/* What comes before them may be a header, and curl -d joins it to the first line. */
static bool ends_in_numbers(wire_ascii text)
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

static wire_sniffed sniff_text(wire_ascii whole)
{
    wire_ascii text = without_final_space(whole);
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

static wire_sniffed sniff_text_start(wire_ascii text)
{
    char first = ' ';
    for (size_t i = 0; i < text.count && wire_is_space(first); i++)
        first = character_at(text, i);
    if (first == '{' || first == '[')
        return first == '{' ? WIRE_SNIFFED_OBJECT : WIRE_SNIFFED_ARRAY;
    return text.has_mark || wire_is_space(first) ? WIRE_SNIFFED_BROKEN_OBJECT
                                                 : WIRE_SNIFFED_NOTHING;
}

wire_sniffed wire_sniff_start(wire_span start)
{
    wire_sniffed found = find_magic(start, false);
    return found ? found : sniff_text_start(wire_ascii_of(start));
}

wire_sniffed wire_sniff(wire_span bytes)
{
    wire_sniffed found = find_magic(bytes, true);
    return found ? found : sniff_text(wire_ascii_of(bytes));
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
        [WIRE_SNIFFED_PICKLE] = "a Python pickle, which is never loaded",
        [WIRE_SNIFFED_LFS_POINTER] = "only a Git LFS pointer (git lfs pull fetches the file)",
    };
    return phrases[found];
}
