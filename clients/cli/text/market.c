#include "market.h"

#include "cell.h"
#include "elements.h"
#include "record.h"

#include "base/checked.h"
#include "base/element.h"
#include "cli/tensors/element.h"

#include <inttypes.h>

#define BANNER "MatrixMarket"
#define BETWEEN_WORDS " \t,;\""

typedef struct field_kind {
    const char *name;
    sc_dtype dtype;
    size_t numbers; /* in each entry, after its row and column */
} field_kind;

static const field_kind field_kinds[] = {
    {"real", SC_FLOAT64, 1},       {"double", SC_FLOAT64, 1},
    {"integer", SC_INT64, 1},      {"unsigned-integer", SC_UINT64, 1},
    {"complex", SC_COMPLEX128, 2}, {"pattern", SC_FLOAT64, 0},
};

typedef struct symmetry {
    const char *name;
    bool is_mirrored;
    bool negates[2]; /* the real and the imaginary part of a mirrored entry */
} symmetry;

static const symmetry symmetries[] = {
    {"general", false, {false, false}},
    {"symmetric", true, {false, false}},
    {"skew-symmetric", true, {true, true}},
    {"hermitian", true, {false, true}},
};

typedef struct market {
    file_hints hints;
    wire_fault *fault;
    record line;
    const field_kind *field;
    const symmetry *symmetry;
    uint64_t size[3]; /* rows, columns and entries */
    sc_dtype dtypes[MARKET_VECTORS];
    elements vectors[MARKET_VECTORS];
    uint64_t count;
} market;

bool market_is_banner(const char *line)
{
    line += strspn(line, BETWEEN_WORDS);
    return *line == '%' && strncasecmp(line + strspn(line, "% "), BANNER, strlen(BANNER)) == 0;
}

/* The head */

static bool take_word(const char **text, const char *word)
{
    const char *start = *text + strspn(*text, BETWEEN_WORDS "%");
    size_t length = strcspn(start, BETWEEN_WORDS);
    bool is_there = length == strlen(word) && strncasecmp(start, word, length) == 0;
    *text = is_there ? start + length : *text;
    return is_there;
}

static bool read_banner(market *m)
{
    const char *text = record_next(&m->line) ? m->line.text.at : "";
    bool is_matrix = take_word(&text, BANNER) && take_word(&text, "matrix");
    if (is_matrix && take_word(&text, "array"))
        return WIRE_FAIL(
            m->fault, WIRE_INVALID, NULL,
            "it is a dense Matrix Market array, but only coordinates are read; save it "
            "as .npy");
    is_matrix = is_matrix && take_word(&text, "coordinate");
    for (size_t i = 0; is_matrix && !m->field && i < SC_COUNT_OF(field_kinds); i++)
        m->field = take_word(&text, field_kinds[i].name) ? &field_kinds[i] : NULL;
    for (size_t i = 0; m->field && !m->symmetry && i < SC_COUNT_OF(symmetries); i++)
        m->symmetry = take_word(&text, symmetries[i].name) ? &symmetries[i] : NULL;
    return m->symmetry || WIRE_FAIL(m->fault, WIRE_INVALID, NULL,
                                    "its first line must be like \"%%%%" BANNER
                                    " matrix coordinate real general\"");
}

static bool read_size(market *m)
{
    record *line = &m->line;
    bool ok;
    do
        ok = record_next(line);
    while (ok && record_comment(line));
    ok = ok && record_find_numbers(line) && line->extent == 3;
    for (size_t i = 0; ok && i < 3; i++)
        ok = cell_is_count(record_field(line, i), &m->size[i]) && m->size[i] <= INT64_MAX;
    if (!ok)
        return WIRE_FAIL(m->fault, WIRE_INVALID, NULL,
                         "line %zu must give the numbers of rows, columns and entries",
                         record_line(line));
    line->separator = (char)(line->separator == '\t' ? ' ' : line->separator);
    return !m->symmetry->is_mirrored || m->size[0] == m->size[1] ||
           WIRE_FAIL(m->fault, WIRE_INVALID, NULL, "line %zu: a %s matrix must be square",
                     record_line(line), m->symmetry->name);
}

static bool choose_dtypes(market *m)
{
    sc_dtype *data = &m->dtypes[MARKET_DATA];
    bool is_small = m->size[0] <= INT32_MAX && m->size[1] <= INT32_MAX;
    m->dtypes[MARKET_ROW] = m->dtypes[MARKET_COL] = is_small ? SC_INT32 : SC_INT64;
    *data = m->field->dtype;
    if (m->hints.dtype && !wire_dtype_parse(m->hints.dtype, "dtype", data, m->fault))
        return false;
    return (sc_dtypes[*data].kind == SC_KIND_COMPLEX) == (m->field->numbers == 2) ||
           WIRE_FAIL(m->fault, WIRE_INVALID, NULL, "it is %s, which does not go with --dtype %s",
                     m->field->name, sc_dtypes[*data].name);
}

/* The entries */

static char *element_at(const market *m, int vector, uint64_t position)
{
    return m->vectors[vector].at + position * sc_dtypes[m->dtypes[vector]].size;
}

static bool add_entry(market *m)
{
    for (int i = 0; i < MARKET_VECTORS; i++)
        if (!elements_extend(&m->vectors[i], sc_dtypes[m->dtypes[i]].size, m->fault))
            return false;
    m->count++;
    return true;
}

static bool read_index(market *m, int axis)
{
    int64_t index;
    cell_place place = {record_line(&m->line), (size_t)axis + 1};
    if (!cell_read(record_field(&m->line, (size_t)axis), place, SC_INT64, false, &index, m->fault))
        return false;
    if (index < 1 || (uint64_t)index > m->size[axis])
        return WIRE_FAIL(m->fault, WIRE_INVALID, NULL,
                         "line %zu: the %s is %" PRId64 ", but must be from 1 to %" PRIu64,
                         place.line, axis == MARKET_ROW ? "row" : "column", index, m->size[axis]);
    index--;
    memcpy(element_at(m, axis, m->count - 1), &index, sc_dtypes[m->dtypes[axis]].size);
    return true;
}

static bool read_entry(market *m)
{
    const record *line = &m->line;
    size_t numbers = m->field->numbers;
    if (line->extent != 2 + numbers)
        return WIRE_FAIL(m->fault, WIRE_INVALID, NULL,
                         "line %zu has %zu columns, but an entry of a %s matrix has %zu",
                         record_line(line), line->extent, m->field->name, 2 + numbers);
    if (!add_entry(m) || !read_index(m, MARKET_ROW) || !read_index(m, MARKET_COL))
        return false;
    sc_dtype part = sc_dtypes[m->dtypes[MARKET_DATA]].part;
    char *value = element_at(m, MARKET_DATA, m->count - 1);
    for (size_t i = 0; i < (numbers ? numbers : 1); i++, value += sc_dtypes[part].size)
        if (!cell_read(numbers ? record_field(line, 2 + i) : wire_span_of("1"),
                       (cell_place){record_line(line), 3 + i}, part, m->hints.text.rounds, value,
                       m->fault))
            return false;
    return true;
}

static bool read_entries(market *m)
{
    while (record_next(&m->line))
        if (!read_entry(m))
            return false;
    return m->count == m->size[2] ||
           WIRE_FAIL(m->fault, WIRE_INVALID, NULL,
                     "its size line promises %" PRIu64 " entries, but it has %" PRIu64, m->size[2],
                     m->count);
}

/* The other half */

static bool negate(const market *m, sc_dtype dtype, char *element)
{
    if (sc_dtypes[dtype].kind == SC_KIND_FLOAT) {
        ((uint8_t *)element)[sc_dtypes[dtype].size - 1] ^= 0x80;
        return true;
    }
    long double value = -sc_element_value(dtype, element);
    if (value < element_least(dtype) || value > element_most(dtype))
        return WIRE_FAIL(m->fault, WIRE_INVALID, NULL, "the mirrored entry %.0Lf does not fit %s",
                         value, sc_dtypes[dtype].name);
    element_store(dtype, value, element);
    return true;
}

static bool mirror(market *m, uint64_t entry)
{
    static const int sources[] = {MARKET_COL, MARKET_ROW, MARKET_DATA};
    if (memcmp(element_at(m, MARKET_ROW, entry), element_at(m, MARKET_COL, entry),
               sc_dtypes[m->dtypes[MARKET_ROW]].size) == 0)
        return true;
    if (!add_entry(m))
        return false;
    for (int i = 0; i < MARKET_VECTORS; i++)
        memcpy(element_at(m, i, m->count - 1), element_at(m, sources[i], entry),
               sc_dtypes[m->dtypes[i]].size);
    sc_dtype dtype = m->dtypes[MARKET_DATA], part = sc_dtypes[dtype].part;
    char *value = element_at(m, MARKET_DATA, m->count - 1);
    return (!m->symmetry->negates[0] || negate(m, part, value)) &&
           (!m->symmetry->negates[1] || part == dtype ||
            negate(m, part, value + sc_dtypes[part].size));
}

bool market_read(FILE *file, file_hints hints, host_tensor vectors[MARKET_VECTORS],
                 wire_fault *fault)
{
    market m = {hints, .fault = fault};
    line_reader in;
    lines_open(&in, file, wire_span_of(""), &hints.text);
    record_open(&m.line, &in);
    bool ok = read_banner(&m) && read_size(&m) && choose_dtypes(&m) && read_entries(&m);
    ok = lines_close(&in, ok, fault);
    record_close(&m.line);
    for (uint64_t entry = 0; ok && m.symmetry->is_mirrored && entry < m.size[2]; entry++)
        ok = mirror(&m, entry);
    for (int i = 0; i < MARKET_VECTORS; i++) {
        vectors[i] = (host_tensor){.data = m.vectors[i].at};
        ok = ok && wire_layout_make(m.dtypes[i], 1, &(int64_t){(int64_t)m.count},
                                    &vectors[i].layout, fault);
    }
    return ok;
}
