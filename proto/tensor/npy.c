#include "proto/tensor/npy.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/number/number.h"
#include "proto/tensor/params.h"

#include <string.h>

enum { LARGEST_HEADER = 1 << 17, HEADER_ALIGNMENT = 64, TILE = 32 };

/* The magic, the version and the length of the dictionary. */
static size_t preamble_size(const char *prefix)
{
    return WIRE_NPY_MAGIC_SIZE + 2 + (prefix[WIRE_NPY_MAGIC_SIZE] == 1 ? 2 : 4);
}

bool wire_npy_header_size(const char *prefix, size_t *size, wire_fault *fault)
{
    const uint8_t *version = (const uint8_t *)prefix + WIRE_NPY_MAGIC_SIZE;
    if (version[0] < 1 || version[0] > 3)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the .npy file has version %u.%u, but only 1 to 3 are known", version[0],
                         version[1]);
    uint32_t length = 0;
    memcpy(&length, version + 2, version[0] == 1 ? 2 : 4);
    *size = preamble_size(prefix) + length;
    if (*size < WIRE_NPY_PREFIX_SIZE || *size > LARGEST_HEADER)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the .npy header claims %zu bytes, but must have %d to %d", *size,
                         WIRE_NPY_PREFIX_SIZE, LARGEST_HEADER);
    return true;
}

/* The header is a Python dictionary of three entries. */
typedef struct dictionary {
    const char *at;
    const char *end;
    wire_span descr;
    bool is_structured;
    bool has_order;
    bool fortran_order;
    bool has_shape;
    int rank;
    int64_t shape[SC_MAX_RANK];
} dictionary;

static bool take(dictionary *in, const char *word)
{
    size_t length = strlen(word);
    in->at = wire_skip_space(in->at, in->end);
    bool found = (size_t)(in->end - in->at) >= length && memcmp(in->at, word, length) == 0;
    in->at += found ? length : 0;
    return found;
}

static bool take_string(dictionary *in, wire_span *string)
{
    if (!take(in, "'") && !take(in, "\""))
        return false;
    const char *close = memchr(in->at, in->at[-1], (size_t)(in->end - in->at));
    if (!close)
        return false;
    *string = (wire_span){in->at, (size_t)(close - in->at)};
    in->at = close + 1;
    return true;
}

static bool take_shape(dictionary *in)
{
    if (!take(in, "("))
        return false;
    for (bool separated = true; !take(in, ")"); in->rank++) {
        int64_t size;
        if (!separated || wire_number_parse(&in->at, in->end, SC_INT64, &size) != WIRE_NUMBER_OK)
            return false;
        if (in->rank < SC_MAX_RANK)
            in->shape[in->rank] = size;
        take(in, "L"); /* as Python 2 wrote them */
        separated = take(in, ",");
    }
    return true;
}

static bool equals(wire_span span, const char *word)
{
    return span.size == strlen(word) && memcmp(span.at, word, span.size) == 0;
}

static bool take_entry(dictionary *in)
{
    wire_span key;
    if (!take_string(in, &key) || !take(in, ":"))
        return false;
    if (equals(key, "descr") && !in->descr.at) {
        in->is_structured = take(in, "[");
        return !in->is_structured && take_string(in, &in->descr);
    }
    if (equals(key, "fortran_order") && !in->has_order) {
        in->has_order = true;
        in->fortran_order = take(in, "True");
        return in->fortran_order || take(in, "False");
    }
    if (equals(key, "shape") && !in->has_shape) {
        in->has_shape = true;
        return take_shape(in);
    }
    return false;
}

static bool take_dictionary(dictionary *in)
{
    if (!take(in, "{"))
        return false;
    for (bool separated = true; !take(in, "}"); separated = take(in, ","))
        if (!separated || !take_entry(in))
            return false;
    return in->descr.at && in->has_order && in->has_shape;
}

/* A descr is NumPy's code or, as some writers have it, the dtype's name. -1 if it is neither. */
static int find_type(wire_span descr, const sc_dtype *named)
{
    if (named && equals(descr, sc_dtypes[*named].npy))
        return (int)*named;
    if (equals(descr, "f1")) /* as ml_dtypes writes it, though NumPy cannot load it */
        return SC_FLOAT8_E5M2;
    for (int i = 0; i < SC_DTYPE_COUNT; i++)
        if (equals(descr, sc_dtypes[i].npy) || equals(descr, sc_dtypes[i].name))
            return i;
    return -1;
}

static bool read_type(wire_span descr, const sc_dtype *named, sc_dtype *dtype, wire_fault *fault)
{
    wire_excerpt shown = wire_excerpt_of(descr.at, descr.size);
    if (descr.size > 0 && descr.at[0] && strchr("<>|=", descr.at[0]))
        wire_span_skip(&descr, 1);
    if (wire_starts_with(descr, "O"))
        return WIRE_FAIL(fault, WIRE_INVALID, "dtype",
                         "the .npy file holds pickled Python objects, which are never loaded; "
                         "save an array of numbers");
    int found = find_type(descr, named);
    if (found < 0)
        return WIRE_FAIL(fault, WIRE_INVALID, "dtype",
                         "the .npy file has type '%s', but must hold %s", shown.text,
                         sc_dtype_list_of(SC_KNOWN_DTYPES).text);
    *dtype = (sc_dtype)found;
    if (wire_starts_with(descr, "V") && (!named || *named != *dtype)) {
        bool is_wide = *dtype == SC_BFLOAT16;
        return WIRE_FAIL(fault, WIRE_INVALID, "dtype",
                         "the .npy file has the void type '%s'; if it holds %s, say so with "
                         "dtype=%s",
                         shown.text, is_wide ? "bfloat16" : "8-bit floats",
                         is_wide ? "bfloat16" : "float8_e4m3fn or dtype=float8_e5m2");
    }
    if (named && *named != *dtype)
        return WIRE_FAIL(fault, WIRE_INVALID, "dtype", "dtype is %s, but the .npy file holds %s",
                         sc_dtypes[*named].name, sc_dtypes[*dtype].name);
    return true;
}

bool wire_npy_read_header(wire_span header, const sc_dtype *named, wire_npy *npy, wire_fault *fault)
{
    dictionary in = {.at = header.at + preamble_size(header.at), .end = header.at + header.size};
    bool is_read = take_dictionary(&in);
    if (in.is_structured)
        return WIRE_FAIL(fault, WIRE_INVALID, "dtype",
                         "the .npy file has a structured type; save each field as an array of its "
                         "own");
    if (!is_read)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "the .npy header is malformed at byte %td: it must be a dictionary of "
                         "descr, fortran_order and shape",
                         in.at - header.at);
    sc_dtype dtype;
    if (!read_type(in.descr, named, &dtype, fault) ||
        !wire_layout_make(dtype, in.rank, in.shape, &npy->layout, fault))
        return false;
    npy->fortran_order = in.fortran_order && in.rank > 1;
    npy->big_endian = in.descr.at[0] == '>' && sc_dtypes[dtype].size > 1;
    return true;
}

static inline void swap_each(char *at, const char *end, size_t size)
{
    for (; at < end; at += size) {
        uint64_t bits = 0;
        memcpy(&bits, at, size);
        bits = __builtin_bswap64(bits) >> (64 - 8 * size);
        memcpy(at, &bits, size);
    }
}

void wire_npy_swap(const sc_layout *layout, void *elements)
{
    size_t size = sc_dtype_alignment(layout->dtype);
    if (sc_layout_bytes(layout) == 0)
        return;
    const char *end = (char *)elements + sc_layout_bytes(layout);
    if (size == 2)
        swap_each(elements, end, 2);
    else if (size == 4)
        swap_each(elements, end, 4);
    else if (size == 8)
        swap_each(elements, end, 8);
}

/* The first and last axes, which are the adjacent ones in the source and in the copy. */
typedef struct plane {
    int64_t rows;
    int64_t columns;
    int64_t row_stride;    /* in the copy */
    int64_t column_stride; /* in the source */
} plane;

/* Tiles keep both sides in the cache. */
static inline void transpose_plane(plane p, const char *in, char *out, int64_t size)
{
    for (int64_t top = 0; top < p.rows; top += TILE)
        for (int64_t left = 0; left < p.columns; left += TILE)
            for (int64_t row = top; row < sc_min(top + TILE, p.rows); row++)
                for (int64_t column = left; column < sc_min(left + TILE, p.columns); column++)
                    memcpy(out + (row * p.row_stride + column) * size,
                           in + (column * p.column_stride + row) * size, (size_t)size);
}

void wire_npy_transpose(const sc_layout *layout, const void *elements, void *out)
{
    int64_t count = sc_layout_elements(layout);
    if (count == 0)
        return;
    int64_t size = sc_dtypes[layout->dtype].size;
    int last = layout->rank - 1;
    plane p = {.rows = last > 0 ? layout->shape[0] : 1,
               .columns = last > 0 ? layout->shape[last] : count};
    p.row_stride = count / p.rows;
    p.column_stride = count / p.columns;

    for (int64_t middle = 0; middle < p.row_stride / p.columns; middle++) {
        int64_t mirrored = 0;
        int64_t rest = middle;
        for (int axis = last - 1; axis > 0; rest /= layout->shape[axis--])
            mirrored = mirrored * layout->shape[axis] + rest % layout->shape[axis];
        const char *from = (const char *)elements + mirrored * p.rows * size;
        char *to = (char *)out + middle * p.columns * size;
        if (size == 4)
            transpose_plane(p, from, to, 4);
        else if (size == 8)
            transpose_plane(p, from, to, 8);
        else
            transpose_plane(p, from, to, size);
    }
}

size_t wire_npy_write_header(const sc_layout *layout, char out[WIRE_NPY_WRITTEN_MAX])
{
    enum { PREAMBLE = WIRE_NPY_MAGIC_SIZE + 4 };
    sc_shape_text shape = sc_shape_text_of(layout->rank, layout->shape);
    /* The sizes multiply to less than 2^63, so together they have under 30 digits. */
    int length =
        snprintf(out + PREAMBLE, WIRE_NPY_WRITTEN_MAX - PREAMBLE,
                 "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                 sc_dtypes[layout->dtype].size == 1 ? '|' : '<', sc_dtypes[layout->dtype].npy,
                 (int)strlen(shape.text) - 2, shape.text + 1, layout->rank == 1 ? "," : "");
    size_t used = PREAMBLE + (size_t)length;
    size_t size = (used / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT;
    memset(out + used, ' ', size - used);
    out[size - 1] = '\n';
    char *version = mempcpy(out, WIRE_NPY_MAGIC, WIRE_NPY_MAGIC_SIZE);
    memcpy(version, (char[]){1, 0, (char)(size - PREAMBLE), 0}, 4);
    return size;
}
