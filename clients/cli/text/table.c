/* The first row fixes the columns, and every later line must be like it, or be blank. */
#include "table.h"

#include "cell.h"
#include "elements.h"
#include "head.h"

#include "base/checked.h"
#include "base/dtype.h"
#include "base/layout.h"
#include "proto/number/number.h"

#include <inttypes.h>

#define NO_COLUMN SIZE_MAX

typedef struct table {
    sc_dtype dtype;
    const text_options *options;
    wire_fault *fault;
    column_list list;
    table_head head;
    const record *first; /* row */
    record later;

    elements chosen; /* an array of size_t: the columns that become the tensor's */
    size_t columns;
    size_t id_column, label_column;
    uint64_t first_label;
    bool may_have_labels; /* a title may be a header without them, and the rows are counted */
    size_t least;         /* fields, up to the first row's last number */
    bool is_open;         /* a range goes on to the end of the line */
    bool has_free_end;    /* text follows the numbers, and spaces may split it into many fields */

    int64_t rows;
    size_t empty_row; /* the first between two others */
    elements values, ids;
} table;

static const size_t *chosen_of(const table *t)
{
    return (const size_t *)(const void *)t->chosen.at;
}

/* Choosing the columns */

static bool choose(table *t, size_t column)
{
    char *place = elements_extend(&t->chosen, sizeof column, t->fault);
    t->columns += place != NULL;
    return place && memcpy(place, &column, sizeof column);
}

static size_t width_of(const table *t)
{
    size_t names = t->head.header.extent + t->head.shift;
    return names > t->first->extent ? names : t->first->extent;
}

static bool check_range(const table *t, const column_range *range)
{
    size_t width = width_of(t), last = column_stop(range, width) - 1;
    return last < width || WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                                     "line %zu has no column %zu; counted from 0, its last is %zu",
                                     record_line(t->first), last, width - 1);
}

/* As in NetworkX's edge lists. Text before a chosen column could shift it, but not text after. */
static void allow_free_end(table *t)
{
    size_t numbers = 0;
    while (cell_is_number(record_field(t->first, numbers)))
        numbers++;
    t->has_free_end = numbers < t->first->count;
    for (size_t i = 0; i < t->list.count; i++)
        t->has_free_end &= t->list.ranges[i].stop <= numbers;
    t->least = t->has_free_end ? numbers : t->first->count;
}

static bool choose_listed(table *t)
{
    const column_list *list = &t->list;
    for (size_t i = list->has_ids; i < list->count; i++) {
        const column_range *range = &list->ranges[i];
        t->is_open |= range->stop == TO_THE_END;
        if (!check_range(t, range))
            return false;
        for (size_t column = range->first; column < column_stop(range, width_of(t)); column++)
            if (!choose(t, column))
                return false;
    }
    t->least = t->first->count;
    if (t->first->separator == ' ')
        allow_free_end(t);
    else
        while (t->least > 0 && !cell_is_number(record_field(t->first, t->least - 1)))
            t->least--;
    return true;
}

static bool choose_filled(table *t)
{
    size_t indent = t->first->indent;
    bool is_unnamed = !*head_name(&t->head, indent) && indent != t->id_column;
    t->label_column = is_unnamed && t->head.header.count > 0 ? indent : NO_COLUMN;
    t->may_have_labels = is_unnamed && t->head.header.count == 0 && t->head.short_line;
    t->first_label = strtod(record_field(t->first, indent).at, NULL) == 1;
    for (size_t column = indent; column < t->first->extent; column++)
        if (record_field(t->first, column).size > 0 && column != t->label_column &&
            column != t->id_column && !choose(t, column))
            return false;
    return t->columns > 0 ||
           WIRE_FAIL(t->fault, WIRE_INVALID, NULL, "line %zu has no values", record_line(t->first));
}

static bool choose_columns(table *t)
{
    t->id_column = t->list.has_ids ? t->list.ranges[0].first : NO_COLUMN;
    return (!t->list.has_ids || check_range(t, t->list.ranges)) &&
           (t->list.has_values ? choose_listed(t) : choose_filled(t));
}

/* A row's form */

static bool fail_empty(const table *t, const record *row, size_t column)
{
    const char *name = head_name(&t->head, column);
    return WIRE_FAIL(t->fault, WIRE_INVALID, NULL, "line %zu, column %zu: %s%s%s has no value",
                     record_line(row), column + 1, *name ? "\"" : "the cell", wire_shown(name).text,
                     *name ? "\"" : "");
}

/* A separator in unquoted text would shift the columns. Empty ones at the end may come and go. */
static bool check_width(const table *t, const record *row)
{
    const record *first = t->first;
    size_t most = (size_t)sc_max((int64_t)first->count, (int64_t)t->head.header.count);
    bool is_alike = row->count == first->count || row->extent == first->extent ||
                    ((row->count <= most || t->has_free_end) && row->extent >= t->least);
    return (is_alike && !(t->is_open && row->extent > width_of(t))) ||
           WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                     "line %zu has %zu column%s, but line %zu has %zu", record_line(row),
                     row->extent, row->extent == 1 ? "" : "s", record_line(first), first->extent);
}

/* For a row that does not fill the same columns as the first. Always returns false. */
static bool fail_ragged(const table *t, const record *row)
{
    const record *first = t->first;
    for (size_t i = 0; i < row->extent; i++)
        if (record_field(row, i).size > 0 && !cell_is_number(record_field(row, i)))
            return cell_fail(record_field(row, i), (cell_place){record_line(row), i + 1}, t->fault);
    if (row->filled != first->filled)
        return WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                         "line %zu has %zu number%s, but line %zu has %zu", record_line(row),
                         row->filled, row->filled == 1 ? "" : "s", record_line(first),
                         first->filled);
    size_t column = 0;
    while (!record_field(row, column).size == !record_field(first, column).size)
        column++;
    return WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                     "line %zu, column %zu: only one of this line and line %zu has a number there",
                     record_line(row), column + 1, record_line(first));
}

static bool check_filling(const table *t, const record *row)
{
    bool is_alike = row->filled == t->first->filled && row->extent == t->first->extent;
    for (size_t i = 0; is_alike && row->filled < row->extent && i < row->extent; i++)
        is_alike = !record_field(row, i).size == !record_field(t->first, i).size;
    return is_alike || fail_ragged(t, row);
}

/* A row's cells */

/* pandas writes a small float as 1e-07. */
static bool is_decimal(wire_span cell)
{
    return (strchr(cell.at, '.') || strcasestr(cell.at, "e-")) && cell_is_number(cell);
}

/* Whole numbers above decimals are likely to be names, even in a column that is not read. */
static bool check_numbered(const table *t, const record *row)
{
    for (size_t i = 0; t->head.may_be_header && i < row->extent; i++)
        if (is_decimal(record_field(row, i)) && cell_is_number(record_field(t->first, i)))
            return WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                             "line %zu counts from 0, as the header that pandas writes does, but "
                             "it could be a row; say which with --header or --no-header",
                             record_line(t->first));
    return true;
}

static bool counts_row(const table *t, wire_span cell)
{
    uint64_t label;
    wire_fault ignored;
    return cell_read(cell, (cell_place){0}, SC_UINT64, false, &label, &ignored) &&
           label == t->first_label + (uint64_t)t->rows;
}

static bool check_label(const table *t, const record *row)
{
    wire_span cell = record_field(row, t->label_column);
    return counts_row(t, cell) ||
           WIRE_FAIL(
               t->fault, WIRE_INVALID, NULL,
               "line %zu: the first column has no name, but \"%s\" does not count the rows as "
               "labels do; choose with --columns %zu: to leave it out, or %zu: to keep it",
               record_line(row), wire_shown(cell.at).text, t->label_column + 1, t->label_column);
}

/* An id is any 64 bits, and may be written with a sign or without. */
static bool read_id(table *t, const record *row)
{
    wire_span cell = record_field(row, t->id_column);
    cell_place place = {record_line(row), t->id_column + 1};
    char *id = elements_extend(&t->ids, sizeof(int64_t), t->fault);
    if (id && cell.size == 0)
        return fail_empty(t, row, t->id_column);
    bool is_signed = !wire_is_digit(*cell.at) && *cell.at != '+';
    return id && cell_read(cell, place, is_signed ? SC_INT64 : SC_UINT64, false, id, t->fault);
}

static bool read_values(table *t, const record *row)
{
    size_t size = sc_dtypes[t->dtype].size;
    char *out = elements_extend(&t->values, t->columns * size, t->fault);
    for (size_t i = 0; out && i < t->columns; i++, out += size) {
        size_t column = chosen_of(t)[i];
        wire_span cell = record_field(row, column);
        if (cell.size == 0)
            return fail_empty(t, row, column);
        if (!cell_read(cell, (cell_place){record_line(row), column + 1}, t->dtype,
                       t->options->rounds, out, t->fault))
            return !t->list.has_values && !cell_resembles_number(cell) &&
                   cell_advise("--columns can leave out text", t->fault);
    }
    return out != NULL;
}

static bool read_row(table *t, const record *row)
{
    bool ok = (t->list.has_values ? check_width(t, row) : check_filling(t, row)) &&
              check_numbered(t, row) && (t->label_column == NO_COLUMN || check_label(t, row)) &&
              (t->id_column == NO_COLUMN || read_id(t, row)) && read_values(t, row);
    t->may_have_labels = t->may_have_labels && counts_row(t, record_field(row, 0));
    t->rows++;
    return ok;
}

/* The whole table */

static bool check_names(const table *t)
{
    for (size_t column = 0; !t->list.has_values && column < width_of(t); column++)
        if (*head_name(&t->head, column) && record_field(t->first, column).size == 0)
            return WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                             "the column \"%s\" has no values; choose the others with --columns",
                             wire_shown(head_name(&t->head, column)).text);
    return true;
}

/* R's write.table without quotes and pandas' to_string look just like a title above the rows. */
static bool check_title(const table *t)
{
    return !t->may_have_labels || t->rows < 2 ||
           WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                     "line %zu may name all columns but the first, which counts the rows as labels "
                     "do; choose with --columns 1: to leave it out, or 0: to keep it",
                     t->head.short_line);
}

static bool check_size_line(const table *t)
{
    const table_head *head = &t->head;
    size_t width = t->first->extent - (t->rows > 0);
    return !head->size_line ||
           (head->size[0] == (uint64_t)t->rows && (head->size[1] == width || t->rows == 0)) ||
           WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                     "line %zu promises %" PRIu64 " words of %" PRIu64
                     " numbers each, but there are %" PRId64 " of %zu",
                     head->size_line, head->size[0], head->size[1], t->rows, width);
}

static bool choose_layout(const table *t, file_hints hints, sc_layout *layout)
{
    int64_t columns = (int64_t)t->columns;
    if (!hints.shape)
        return t->rows > 0 ? wire_layout_make(t->dtype, columns > 1 ? 2 : 1,
                                              (int64_t[]){t->rows, columns}, layout, t->fault)
                           : WIRE_FAIL(t->fault, WIRE_INVALID, NULL, "it has no line of numbers");
    return wire_layout_parse(hints.dtype, hints.shape, layout, t->fault) &&
           (sc_layout_elements(layout) == t->rows * columns ||
            WIRE_FAIL(t->fault, WIRE_INVALID, NULL,
                      "it has %" PRId64 " numbers, but the shape %s needs %" PRId64,
                      t->rows * columns, sc_shape_text_of(layout->rank, layout->shape).text,
                      sc_layout_elements(layout)));
}

static bool read_rows(table *t)
{
    if (t->first->count == 0)
        return elements_extend(&t->values, 0, t->fault) != NULL;
    if (!choose_columns(t) || !read_row(t, t->first))
        return false;
    t->later.separator = t->first->separator;
    while (record_next(&t->later)) {
        t->empty_row = t->empty_row ? t->empty_row : t->later.empty_row;
        if (!read_row(t, &t->later))
            return false;
    }
    return check_names(t) && check_title(t);
}

/* A spreadsheet saves a blank line as separators alone, but so does pandas a row of NaN. */
static void mention_skipped(const table *t)
{
    if (t->label_column != NO_COLUMN)
        t->options->note("left out the first column, which has no name and counts the rows");
    if (t->empty_row)
        t->options->note("skipped line %zu, which has only empty cells, and any like it",
                         t->empty_row);
}

bool table_check_dtype(sc_dtype dtype, wire_fault *fault)
{
    return sc_dtypes[dtype].kind != SC_KIND_COMPLEX ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "text cannot hold %s; use .npy or .json",
                     sc_dtypes[dtype].name);
}

static bool read_dtype(const char *name, sc_dtype *dtype, wire_fault *fault)
{
    if (!name)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "text needs a dtype, such as --dtype float32");
    return wire_dtype_parse(name, "dtype", dtype, fault) && table_check_dtype(*dtype, fault);
}

bool table_read(FILE *file, wire_span start, file_hints hints, host_tensor *tensor,
                wire_fault *fault)
{
    const text_options *options = &hints.text;
    table t = {.options = options, .fault = fault, .first = &t.head.row, .label_column = NO_COLUMN};
    line_reader in;
    *tensor = (host_tensor){0};
    lines_open(&in, file, start, options);
    record_open(&t.later, &in);
    bool ok = columns_parse(options, &t.list, fault) &&
              head_read(&t.head, &in, &t.list, options, fault) &&
              read_dtype(hints.dtype, &t.dtype, fault) && read_rows(&t) && check_size_line(&t) &&
              choose_layout(&t, hints, &tensor->layout);
    ok = lines_close(&in, ok, fault);
    if (ok && options->note)
        mention_skipped(&t);

    tensor->data = t.values.at;
    if (ok && options->found_ids)
        *options->found_ids =
            (host_tensor){{SC_INT64, .rank = 1, .shape = {t.rows}}, .data = t.ids.at};
    else
        free(t.ids.at);
    if (!ok)
        host_release(tensor);
    free(t.chosen.at);
    record_close(&t.later);
    head_release(&t.head);
    columns_release(&t.list);
    return ok;
}

/* Writing */

/* As NumPy's loadtxt and spreadsheets read it. */
static const char *spell(const char *json)
{
    static const char *const words[][2] = {{"true", "1"},
                                           {"false", "0"},
                                           {"\"NaN\"", "nan"},
                                           {"\"Infinity\"", "inf"},
                                           {"\"-Infinity\"", "-inf"}};
    for (size_t i = 0; !wire_is_digit(*json) && i < SC_COUNT_OF(words); i++)
        if (strcmp(json, words[i][0]) == 0)
            return words[i][1];
    return json;
}

bool table_write(FILE *file, int separator, const host_tensor *tensor)
{
    const sc_layout *layout = &tensor->layout;
    int64_t columns = layout->rank > 1 ? layout->shape[layout->rank - 1] : 1;
    int64_t count = sc_layout_elements(layout);
    const char *element = tensor->data;
    bool is_float = sc_dtypes[layout->dtype].kind == SC_KIND_FLOAT;
    for (int64_t i = 1; i <= count; i++, element += sc_dtypes[layout->dtype].size) {
        wire_number number = wire_number_of(layout->dtype, element);
        /* The shortest digits of a large float are not its exact value, as an integer's must be. */
        bool needs_point = is_float && !strpbrk(number.text, ".e\"");
        if (fputs(spell(number.text), file) == EOF || (needs_point && fputs(".0", file) == EOF) ||
            fputc(i % columns ? separator : '\n', file) == EOF)
            return false;
    }
    return true;
}
