/*
 * The first line that holds only numbers, under one of the separators, starts the data and fixes
 * the separator and the columns. Every later line must fill the same columns, or be blank.
 *
 * The lines above it are titles and headers, and are skipped. But a first row with a typo would be
 * skipped in the same way, so a line up there that looks like data is refused.
 */
#include "table.h"

#include "element.h"

#include "base/checked.h"
#include "base/layout.h"

#include <csv.h>
#include <ctype.h>
#include <inttypes.h>

#define DIGITS "0123456789"
#define MINUS_SIGN "\xe2\x88\x92" /* U+2212, as typesetting has it */

typedef struct table {
    sc_dtype dtype;
    wire_span rest; /* the text after the present line */
    wire_text line;
    size_t line_number;

    struct csv_parser parser;
    char separator;   /* a space stands for any run of spaces and tabs */
    wire_text fields; /* the line's, each ended by a NUL */
    wire_text number; /* one field as JSON spells it */

    size_t first_line; /* of the data */
    wire_text filled;  /* for each field of that line, whether it holds a number */
    int64_t columns;
    int64_t rows;
    wire_text elements;
} table;

#define FOR_EACH_FIELD(field, t)                                                                   \
    for (const char *(field) = (t)->fields.at; (field) < (t)->fields.at + (t)->fields.size;        \
         (field) += strlen(field) + 1)

/* Lines and fields */

/* A lone "" is how an empty cell is saved in a single column, so that is not blank. */
static bool is_blank(const char *line)
{
    return line[strspn(line, strpbrk(line, ",;\t") ? ",; \t\"" : " ")] == '\0';
}

/* Moves to the next line that is not blank. A line ends with LF, CRLF or CR. */
static bool next_line(table *t)
{
    while (t->rest.size > 0) {
        size_t length = 0;
        while (length < t->rest.size && t->rest.at[length] != '\n' && t->rest.at[length] != '\r')
            length++;
        t->line.size = 0;
        wire_text_append(&t->line, t->rest.at, length);
        wire_text_append(&t->line, "", 1);
        t->line_number++;
        wire_span_skip(&t->rest, length);
        wire_span_skip(&t->rest, wire_starts_with(t->rest, "\r\n") ? 2 : t->rest.size > 0);
        if (!t->line.failed && !is_blank(t->line.at))
            return true;
    }
    return false;
}

static void keep_field(void *bytes, size_t size, void *context)
{
    table *t = context;
    const char *start = wire_skip_space(bytes, (char *)bytes + size);
    size -= (size_t)(start - (char *)bytes);
    while (size > 0 && wire_is_space(start[size - 1]))
        size--;
    if (size == 0 && t->separator == ' ')
        return;
    wire_text_append(&t->fields, start, size);
    wire_text_append(&t->fields, "", 1);
}

/* Not strict, so a stray quote stays in its field, which is then no number. */
static void split(table *t)
{
    for (char *tab = t->line.at; t->separator == ' ' && (tab = strchr(tab, '\t'));)
        *tab = ' ';
    t->fields.size = 0;
    wire_text_reserve(&t->fields, 1);
    csv_set_delim(&t->parser, (unsigned char)t->separator);
    size_t length = t->line.size - 1;
    t->fields.failed |= csv_parse(&t->parser, t->line.at, length, keep_field, NULL, t) != length;
    csv_fini(&t->parser, keep_field, NULL, t);
}

/* Numbers */

/* Rewrites the forms that JSON lacks: +1, 007, .5, 5., nan, -inf and TRUE. */
static void respell(const char *field, wire_text *out)
{
    static const char *const words[][2] = {{"nan", "NaN"},
                                           {"inf", "Infinity"},
                                           {"true", "true"},
                                           {"infinity", "Infinity"},
                                           {"false", "false"}};
    size_t sign = strncmp(field, MINUS_SIGN, 3) == 0 ? 3 : *field == '-' || *field == '+';
    const char *at = field + sign;
    out->size = 0;
    wire_text_add(out, sign && *field != '+' && strcasecmp(at, "nan") != 0 ? "-" : "");
    size_t whole = strspn(at, DIGITS);
    if (whole == 0 && !(*at == '.' && wire_is_digit(at[1]))) {
        for (size_t i = 0; i < SC_COUNT_OF(words); i++)
            if (strcasecmp(at, words[i][0]) == 0)
                wire_text_add(out, words[i][1]);
        return;
    }
    for (; whole > 1 && *at == '0'; whole--)
        at++;
    wire_text_append(out, whole ? at : "0", whole ? whole : 1);
    at += whole;
    bool has_bare_point = *at == '.' && !wire_is_digit(at[1]) && at[1] != '.';
    wire_text_add(out, at + has_bare_point);
}

static wire_number_status parse(table *t, const char *field, sc_dtype dtype, void *element)
{
    respell(field, &t->number);
    if (t->number.failed || t->number.size == 0)
        return WIRE_NUMBER_MALFORMED;
    return wire_number_parse_all((wire_span){t->number.at, t->number.size}, dtype, element);
}

/* Of any dtype, so that 1.5 among integers is an error and not a header. */
static bool is_number(table *t, const char *field)
{
    double unused;
    return parse(t, field, SC_FLOAT64, &unused) != WIRE_NUMBER_MALFORMED ||
           parse(t, field, SC_BOOL, &unused) == WIRE_NUMBER_OK;
}

/* What a spreadsheet saves for a formula that failed: #N/A, #DIV/0!, #NAME? and the like. */
static bool starts_with_error(const char *text)
{
    if (*text != '#')
        return false;
    size_t length = 1 + strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return strncmp(text, "#N/A", 4) == 0 || (length > 2 && strspn(text + length, "!?") == 1);
}

/* Also true for what was meant as a number or for a missing one: 1,5 and $5 and 12kg and N/A. */
static bool resembles_number(table *t, const char *field)
{
    static const char *const gaps[] = {"NA", "N/A", "null", "None", "-", "?"};
    for (size_t i = 0; i < SC_COUNT_OF(gaps); i++)
        if (strcasecmp(field, gaps[i]) == 0)
            return true;
    bool has_letter = false;
    for (const char *at = field; *at; at++)
        has_letter |= isalpha((unsigned char)*at) && tolower((unsigned char)*at) != 'e';
    bool starts_as_one = wire_is_digit(field[strspn(field, "+-.")]) && !strchr(field, ' ');
    return is_number(t, field) || starts_as_one || starts_with_error(field) ||
           (strpbrk(field, DIGITS) && !has_letter && !isalpha((unsigned char)*field));
}

static bool fail_field(const table *t, const char *field, size_t column, wire_number_status status,
                       wire_fault *fault)
{
    const sc_dtype_info *info = &sc_dtypes[t->dtype];
    char rule[128] = "is not a number";
    if (status == WIRE_NUMBER_FRACTIONAL)
        snprintf(rule, sizeof rule, "is not a whole number, as %s needs", info->name);
    else if (status == WIRE_NUMBER_OUT_OF_RANGE)
        snprintf(rule, sizeof rule, "does not fit %s, which holds %s", info->name, info->range);
    else if (strchr(field, ',') && strpbrk(field, DIGITS))
        snprintf(rule, sizeof rule,
                 "is not a number: use a decimal point, and no comma in a number");
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "line %zu, column %zu: \"%s\" %s", t->line_number,
                     column, wire_excerpt_of(field, strlen(field)).text, rule);
}

/* Above the data */

/* Leaves the line split by the separator under which it holds only numbers, if there is one. */
static bool starts_data(table *t)
{
    for (const char *separator = ",;\t "; *separator; separator++) {
        if (*separator != ' ' && !strchr(t->line.at, *separator) && strchr(t->line.at, '\t'))
            continue; /* a number beside an empty cell would pass for a single column */
        t->separator = *separator;
        split(t);
        size_t numbers = 0, others = 0;
        FOR_EACH_FIELD (field, t)
            *(is_number(t, field) ? &numbers : &others) += *field != '\0';
        if (numbers > 0 && others == 0)
            return true;
    }
    return false;
}

static bool has_numbers_before_comment(table *t)
{
    const char *comment = strchr(t->line.at, '#');
    if (!comment || starts_with_error(comment))
        return false;
    size_t size = t->line.size, length = (size_t)(comment - t->line.at);
    char separator = t->separator;
    t->line.at[length] = '\0';
    t->line.size = length + 1;
    bool found = starts_data(t);
    t->line.at[length] = '#';
    t->line.size = size;
    t->separator = separator;
    return found;
}

static bool check_title(table *t, wire_fault *fault)
{
    const char *start = t->line.at + strspn(t->line.at, " \t\"");
    if (*start == '#' && !starts_with_error(start))
        return true;
    if (has_numbers_before_comment(t))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "line %zu has a # comment after its numbers; comments go above them all",
                         t->line_number);
    if (t->columns == 0) /* no line holds only numbers, so the separator is a guess */
        t->separator = (char)(strchr(t->line.at, ';')    ? ';'
                              : strchr(t->line.at, '\t') ? '\t'
                              : strchr(t->line.at, ',')  ? ','
                                                         : ' ');
    split(t);
    int64_t numbers = 0, words = 0;
    size_t column = 0, stray_column = 0;
    const char *stray = NULL;
    FOR_EACH_FIELD (field, t) {
        column++;
        *(resembles_number(t, field) ? &numbers : &words) += *field != '\0';
        if (!stray && *field && !is_number(t, field)) {
            stray = field;
            stray_column = column;
        }
    }
    bool has_note = (int64_t)stray_column > t->columns && numbers >= t->columns;
    bool is_row = numbers > words || numbers + words == t->columns || has_note || t->columns == 0;
    if (!stray || numbers == 0 || !is_row)
        return true;
    fail_field(t, stray, stray_column, WIRE_NUMBER_MALFORMED, fault);
    wire_fault inner = *fault;
    return WIRE_FAIL(fault, WIRE_INVALID, NULL, "%.300s; if the line is a header, start it with #",
                     inner.message);
}

/* Finds the first line of numbers, then checks those above it. Leaves `rest` at that line. */
static bool skip_titles(table *t, wire_fault *fault)
{
    wire_span whole = t->rest;
    bool found = false;
    while (!found && next_line(t))
        found = starts_data(t);
    t->first_line = t->line_number + !found;
    if (found) {
        FOR_EACH_FIELD (field, t) {
            wire_text_append(&t->filled, &(char){(char)(*field != '\0')}, 1);
            t->columns += *field != '\0';
        }
    }

    t->rest = whole;
    t->line_number = 0;
    for (;;) {
        wire_span before = t->rest;
        size_t number = t->line_number;
        if (!next_line(t) || t->line_number == t->first_line) {
            t->rest = before;
            t->line_number = number;
            return true;
        }
        if (!check_title(t, fault))
            return false;
    }
}

/* The data */

static bool read_row(table *t, wire_fault *fault)
{
    split(t);
    size_t column = 0, misfit = 0;
    int64_t count = 0;
    FOR_EACH_FIELD (field, t) {
        bool is_due = column < t->filled.size && t->filled.at[column];
        column++;
        misfit = !misfit && is_due != (*field != '\0') ? column : misfit;
        if (!*field)
            continue;
        char element[sizeof(double)];
        wire_number_status status = parse(t, field, t->dtype, element);
        if (status != WIRE_NUMBER_OK)
            return fail_field(t, field, column, status, fault);
        wire_text_append(&t->elements, element, sc_dtypes[t->dtype].size);
        count++;
    }
    t->rows++;
    if (count != t->columns)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "line %zu has %" PRId64 " number%s, but line %zu has %" PRId64,
                         t->line_number, count, count == 1 ? "" : "s", t->first_line, t->columns);
    return !misfit ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "line %zu, column %zu: only one of this line and line %zu has a number there",
                     t->line_number, misfit, t->first_line);
}

static bool choose_layout(const table *t, file_hints hints, sc_layout *layout, wire_fault *fault)
{
    if (!hints.shape)
        return t->rows > 0 ? wire_layout_make(t->dtype, t->columns > 1 ? 2 : 1,
                                              (int64_t[]){t->rows, t->columns}, layout, fault)
                           : WIRE_FAIL(fault, WIRE_INVALID, NULL, "it has no line of numbers");
    return wire_layout_parse(hints.dtype, hints.shape, layout, fault) &&
           (sc_layout_elements(layout) == t->rows * t->columns ||
            WIRE_FAIL(fault, WIRE_INVALID, NULL,
                      "it has %" PRId64 " numbers, but the shape %s needs %" PRId64,
                      t->rows * t->columns, sc_shape_text_of(layout->rank, layout->shape).text,
                      sc_layout_elements(layout)));
}

bool table_check_dtype(sc_dtype dtype, wire_fault *fault)
{
    return sc_dtypes[dtype].kind != SC_KIND_COMPLEX ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "text cannot hold %s; use .npy or .json",
                     sc_dtypes[dtype].name);
}

static bool read_all(table *t, file_hints hints, sc_layout *layout, wire_fault *fault)
{
    if (memchr(t->rest.at, '\0', t->rest.size))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "it is not text; for raw bytes, name it .bin or give put --format raw");
    if (!hints.dtype)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "text needs a dtype, such as --dtype float32");
    if (!wire_dtype_parse(hints.dtype, "dtype", &t->dtype, fault) ||
        !table_check_dtype(t->dtype, fault) || !skip_titles(t, fault))
        return false;
    while (next_line(t))
        if (!read_row(t, fault))
            return false;
    return choose_layout(t, hints, layout, fault);
}

bool table_read(wire_span text, file_hints hints, host_tensor *tensor, wire_fault *fault)
{
    table t = {.rest = text};
    *tensor = (host_tensor){0};
    csv_init(&t.parser, 0);
    wire_text_reserve(&t.elements, 1);
    bool ok = read_all(&t, hints, &tensor->layout, fault);
    csv_free(&t.parser);

    wire_text *buffers[] = {&t.line, &t.fields, &t.number, &t.filled, &t.elements};
    for (size_t i = 0; i < SC_COUNT_OF(buffers); i++)
        ok = buffers[i]->failed ? WIRE_FAIL_MEMORY(fault, "the numbers") : ok;
    if (ok) {
        tensor->data = t.elements.at;
        t.elements = (wire_text){0};
    }
    for (size_t i = 0; i < SC_COUNT_OF(buffers); i++)
        wire_text_release(buffers[i]);
    return ok;
}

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
    for (int64_t i = 1; i <= count; i++, element += sc_dtypes[layout->dtype].size)
        if (fputs(spell(wire_number_of(layout->dtype, element).text), file) == EOF ||
            fputc(i % columns ? separator : '\n', file) == EOF)
            return false;
    return true;
}
