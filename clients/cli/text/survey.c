#include "survey.h"

#include "cell.h"

/* Text is likelier to hold the later ones by chance. */
#define SEPARATORS TWO_COLONS "\t;|, "

/* Moves on by one line, whatever the separator has made of its quotes. */
static bool next_line(record *r, text_place *next)
{
    if (!record_read_at(r, *next, ' '))
        return false;
    *next = r->in->next;
    return true;
}

bool survey_numbers(record *r)
{
    for (text_place next = {0}; next_line(r, &next);)
        if (!record_comment(r) && record_find_numbers(r))
            return true;
    return false;
}

void survey_guess(record *r)
{
    for (const char *separator = SEPARATORS; *separator; separator++)
        if (record_read_at(r, r->place, *separator) && r->count > 1)
            return;
}

void survey_uncomment(record *r)
{
    const char *text = record_comment(r);
    if (text && r->text.at[strspn(r->text.at, " \t")] != '"')
        record_narrow(r, wire_span_of(text), r->separator);
}

/* By the columns' numbers */

/* 1,5 counts beside another separator, so that it is refused and not read as two columns. */
static bool holds_numbers(const record *r, size_t first, size_t stop)
{
    for (size_t i = first; i < stop; i++)
        if (!cell_is_number(record_field(r, i)) &&
            !(r->count > 1 && cell_is_number_with_comma(record_field(r, i))))
            return false;
    return true;
}

static bool fits(const record *r, const column_list *list)
{
    for (const column_range *at = list->ranges; at < list->ranges + list->count; at++)
        if (!holds_numbers(r, at->first, column_stop(at, r->extent)))
            return false;
    return true;
}

static bool is_spaced_numbers(record *r)
{
    return record_read_at(r, r->place, ' ') && r->count > 1 && holds_numbers(r, 0, r->count);
}

bool survey_has_marked_number(record *r)
{
    if (is_spaced_numbers(r))
        return false;
    survey_guess(r);
    return r->separator != ' ' && record_has_number(r);
}

/* Spaces would close up an empty cell between tabs, or find a column in 2,Apollo 13. */
static bool rules_out_spaces(record *r)
{
    if (record_read_at(r, r->place, '\t') && r->count > 1)
        return r->filled < r->extent;
    return survey_has_marked_number(r);
}

/* As KONECT writes: spaces between some of a line's numbers, and tabs between others. */
static bool rules_out_tabs(record *r)
{
    size_t numbers = is_spaced_numbers(r) ? r->count : 0;
    return record_read_at(r, r->place, '\t') && r->filled < numbers;
}

static bool fits_with(record *r, char separator, const column_list *list)
{
    if ((separator == ' ' && rules_out_spaces(r)) || (separator == '\t' && rules_out_tabs(r)) ||
        (separator == ',' && is_spaced_numbers(r)))
        return false;
    return record_read_at(r, r->place, separator) && fits(r, list);
}

/* A title such as "Results 2024" can fit, but the line below it is not like it. */
bool survey_columns(record *r, const column_list *list)
{
    text_place alone = {0};
    char alone_separator = '\0';
    for (text_place next = {0}; next_line(r, &next);) {
        text_place place = r->place;
        bool is_comment = record_comment(r);
        for (const char *at = SEPARATORS; *at && !is_comment; at++) {
            r->place = place;
            if (!fits_with(r, *at, list))
                continue;
            size_t count = r->count;
            bool may_be_title = *at == ' ' && !cell_is_number(record_field(r, 0));
            if (!record_next(r))
                return record_read_at(r, place, *at);
            if (fits(r, list) && (r->count == count || !may_be_title))
                return true;
            if (!alone_separator) {
                alone = place;
                alone_separator = *at;
            }
        }
    }
    return alone_separator && record_read_at(r, alone, alone_separator);
}

/* By their names */

/* A # or % at the start marks a comment, unless it is part of a name in the list. */
static bool read_names(record *r, text_place place, char separator, const column_list *list)
{
    if (!record_read_at(r, place, separator))
        return false;
    survey_uncomment(r);
    return !columns_missing(list, r) ||
           (record_read_at(r, place, separator) && !columns_missing(list, r));
}

static bool has_names(record *r, const column_list *list)
{
    for (const char *separator = SEPARATORS; *separator; separator++)
        if (read_names(r, r->place, *separator, list))
            return true;
    return false;
}

static bool is_row_of(const record *r, size_t names)
{
    return record_has_number(r) && (r->separator != ' ' || r->count - names <= 1);
}

/* Shows the last line above the rows, or else the first. */
static bool fail_names(record *r, const column_list *list, wire_fault *fault)
{
    text_place likeliest = {0};
    size_t names = SIZE_MAX / 2;
    for (text_place next = {0}; next_line(r, &next);) {
        survey_guess(r);
        if (!record_comment(r) && is_row_of(r, names))
            break;
        likeliest = r->place;
        names = r->count;
    }
    if (!record_read_at(r, likeliest, ' '))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it has no line of numbers");
    wire_text shown = {0};
    survey_guess(r);
    for (size_t i = 0; i < r->extent && shown.size < 200; i++)
        wire_text_printf(&shown, "%s\"%s\"", i ? ", " : "", wire_shown(record_field(r, i).at).text);
    const char *name = columns_missing(list, r);
    wire_fault_set(fault, WIRE_INVALID, NULL, "no header has a column \"%s\"; line %zu has %s",
                   wire_shown(name ? name : "").text, record_line(r), shown.at ? shown.at : "none");
    wire_text_release(&shown);
    return false;
}

/* A title or a comment may mention the names too, so the last line that has them counts. */
bool survey_names(record *r, const column_list *list, wire_fault *fault)
{
    text_place header = {0};
    char separator = '\0';
    size_t names = 0;
    bool is_plain = false;
    for (text_place next = {0}; next_line(r, &next);) {
        bool is_comment = record_comment(r);
        if (separator && !is_comment && record_read_at(r, r->place, separator) &&
            is_row_of(r, names))
            break;
        if (!(is_comment && is_plain) && has_names(r, list)) {
            header = r->place;
            separator = r->separator;
            names = r->count;
            is_plain = !is_comment;
        }
    }
    return (separator && read_names(r, header, separator, list)) || fail_names(r, list, fault);
}
