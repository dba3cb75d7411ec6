/*
 * A survey first finds a model: a line that is surely a row. The lines above it are comments,
 * titles and headers, and are skipped. But a row with a typo would be skipped in the same way, so a
 * line up there that looks like the model is taken for a row, or refused.
 */
#include "head.h"

#include "cell.h"
#include "market.h"
#include "survey.h"

#include <stdio.h>

enum { LONGEST_HEAD = 4 << 20, LONGEST_NUMBER = 400 };

#define IF_HEADER "if the line is a header, start it with # or give --header"

typedef struct reader {
    table_head *head;
    column_list *list;
    const text_options *options;
    wire_fault *fault;
    record model;
    bool has_titles;
    size_t lost_line; /* a comment that is like a row */
} reader;

static bool has_header(const reader *self)
{
    return self->head->header.count > 0;
}

static bool read_again(record *r, const record *same)
{
    return record_read_at(r, same->place, same->separator);
}

/* Headers */

/* Whether it has a name above each of the row's values, except perhaps its labels. */
static bool names_columns(const record *line, const record *row)
{
    if (line->separator == ' ' || (line->extent > row->count && strchr(line->text.at, ' ')))
        return line->count == row->count; /* a sentence is not a header with more columns */
    if (line->extent < row->extent)
        return false;
    size_t first = row->indent + (row->filled > 1);
    if (line->extent == row->extent && line->indent > first)
        first = line->indent; /* pandas writes a column for each level of an index */
    for (size_t i = first; i < row->extent; i++)
        if (record_field(row, i).size > 0 && record_field(line, i).size == 0)
            return false;
    return true;
}

/* As R's write.table has it, and pandas with spaces. A title could have as many words by chance. */
static bool omits_labels(const record *line, const record *row)
{
    const char *names = line->text.at, *values = row->text.at;
    bool is_quoted = *names == '"' && *values == '"' && values[row->text.size - 1] != '"';
    bool is_indented = names[0] == ' ' && names[1] != ' ' && *values != ' ';
    bool is_tabbed = line->separator == '\t' && line->filled > 1;
    return line->extent + 1 == row->extent && line->filled == line->extent &&
           (is_quoted || is_tabbed || (is_indented && line->separator == ' '));
}

/* The same, with nothing to tell it from a title. */
static bool has_one_name_less(const record *line, const record *row)
{
    bool is_sentence = line->extent == 1 && strchr(record_field(line, 0).at, ' ');
    return line->extent + 1 == row->extent && line->filled == line->extent && !is_sentence;
}

static void take_header(reader *self, const record *line)
{
    read_again(&self->head->header, line);
    survey_uncomment(&self->head->header);
}

/* How many numbers it has, if they go up by one from `*first` on, and else 0. */
static size_t counted_in(const record *line, uint64_t *first)
{
    size_t count = 0;
    for (size_t i = 0; i < line->extent; i++) {
        uint64_t value;
        if (!cell_is_number(record_field(line, i)))
            continue;
        if (!cell_is_count(record_field(line, i), &value) || (count > 0 && value != *first + count))
            return 0;
        *first = value - count++;
    }
    return count;
}

/* Whether its numbers are 0, 1, 2 and so on, as pandas names columns that have no names. */
static bool is_numbered(const record *line)
{
    uint64_t first = 0;
    return counted_in(line, &first) > 0 && first == 0;
}

/* What a line has, in the columns where the model has numbers or else in all */

typedef struct tally {
    size_t numbers, near_numbers, words;
    bool has_point;
    size_t stray; /* the first column that holds anything but a number, counted from 1; or 0 */
} tally;

/* Each line above the model asks this, so it must not take long. */
static bool has_number_at(const record *model, size_t column)
{
    wire_span cell = record_field(model, column);
    return cell.size <= LONGEST_NUMBER && cell_is_number(cell);
}

static tally tally_of(const record *line, const record *model)
{
    tally found = {0};
    for (size_t i = 0; i < line->extent; i++) {
        wire_span cell = record_field(line, i);
        if (cell.size == 0 || (model && !has_number_at(model, i)))
            continue;
        bool is_number = cell_is_number(cell);
        ++*(is_number                     ? &found.numbers
            : cell_resembles_number(cell) ? &found.near_numbers
                                          : &found.words);
        found.has_point |= is_number && strchr(cell.at, '.');
        found.stray = found.stray || is_number ? found.stray : i + 1;
    }
    return found;
}

static bool fail_stray(const record *line, size_t column, const char *advice, wire_fault *fault)
{
    cell_fail(record_field(line, column - 1), (cell_place){record_line(line), column}, fault);
    return cell_advise(advice, fault);
}

/* Where every column is read */

static bool has_numbers_before_comment(record *line)
{
    const char *comment = strchr(line->text.at, '#');
    char separator = line->separator;
    bool found = false;
    for (const char *at = ",;\t| "; comment && !cell_is_error(comment) && *at && !found; at++) {
        record_narrow(line, (wire_span){line->text.at, (size_t)(comment - line->text.at)}, *at);
        found = line->filled > 0 && tally_of(line, NULL).numbers == line->filled;
    }
    record_read_at(line, line->place, separator);
    return found;
}

/* `columns` is 0 if no line holds only numbers. */
static bool check_title(record *line, size_t columns, wire_fault *fault)
{
    if (has_numbers_before_comment(line))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "line %zu has a # comment after its numbers; comments go above them all",
                         record_line(line));
    tally found = tally_of(line, NULL);
    size_t numbers = found.numbers + found.near_numbers;
    bool has_note = found.stray > columns && numbers >= columns;
    bool is_row = numbers > found.words || line->filled == columns || has_note || columns == 0;
    return !found.stray || numbers == 0 || !is_row ||
           fail_stray(line, found.stray, IF_HEADER "; --columns can leave out text", fault);
}

/* Where some are chosen, and the others may hold anything */

static bool is_like_model(const reader *self, const record *line)
{
    const record *model = &self->model;
    if (line->separator == ' ' && line->count != model->count) {
        tally found = tally_of(line, NULL);
        return found.has_point || 2 * found.numbers > line->count ||
               (has_number_at(line, 0) && has_number_at(model, 0));
    }
    tally found = tally_of(line, model);
    bool may_give_units = found.words > 1;
    if (found.numbers > 0 || (self->head->header.filled > 1 && !may_give_units))
        return true;
    bool has_only_gaps = !found.stray && line->indent == model->indent && line->filled > 1 &&
                         line->extent == model->extent;
    return has_only_gaps || (found.near_numbers > found.words && line->filled >= model->filled);
}

/* A row with another separator than the model's shows that the model fits only by chance. */
static bool check_separator(const reader *self, record *line)
{
    char separator = line->separator;
    if (survey_has_marked_number(line) && line->separator != separator)
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "line %zu is like a row, but --columns finds no numbers in it; if it is a "
                         "title, start it with #",
                         record_line(line));
    return record_read_at(line, line->place, separator);
}

/* Whether it has several whole numbers, each above the last, as the names of a pivot table do. */
static bool ascends(const record *line)
{
    size_t count = 0;
    uint64_t last = 0, value;
    for (size_t i = 0; i < line->extent; i++) {
        if (!cell_is_number(record_field(line, i)))
            continue;
        if (!cell_is_count(record_field(line, i), &value) || (count++ > 0 && value <= last))
            return false;
        last = value;
    }
    return count > 1;
}

/* A header such as id,2020,2024 would pass for a row if its first column is not read. */
static bool check_first_row(const reader *self)
{
    const record *row = &self->head->row;
    tally found = tally_of(row, &self->model);
    bool is_unlike_below = !found.has_point && tally_of(&self->model, NULL).has_point;
    bool has_names = counted_in(row, &(uint64_t){0}) > 1 || is_numbered(row) ||
                     (found.stray == 1 && (ascends(row) || is_unlike_below));
    return has_header(self) || self->options->header != HEADER_UNSAID || found.words == 0 ||
           !has_names ||
           fail_stray(row, found.stray, IF_HEADER ", and otherwise --no-header", self->fault);
}

/* Going down to the first row */

static bool pass_comment(reader *self, record *line)
{
    const record *model = &self->model;
    if (market_is_banner(line->text.at))
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL, MARKET_ADVICE);
    if (!self->lost_line && line->count == model->count && !has_number_at(model, 0) &&
        tally_of(line, model).numbers > 0 && !tally_of(line, model).stray)
        self->lost_line = record_line(line);
    return true;
}

static bool pass_title(reader *self, record *line, bool is_header)
{
    if (!is_header &&
        !(self->list->has_values ? check_separator(self, line)
                                 : check_title(line, self->model.filled, self->fault)))
        return false;
    self->has_titles = true;
    self->head->short_line = has_one_name_less(line, &self->model) ? record_line(line) : 0;
    if (!self->list->has_names &&
        (is_header || names_columns(line, &self->model) || omits_labels(line, &self->model)))
        take_header(self, line);
    return true;
}

/* With --header, the first line that is as wide as a row is no row, whatever it holds. */
static bool is_said_header(const reader *self, const record *line)
{
    const record *model = &self->model;
    return self->options->header == HEADER_PRESENT && !has_header(self) &&
           (names_columns(line, model) || (line->separator == ' ' && line->count > model->count &&
                                           tally_of(line, NULL).numbers < model->count));
}

static bool find_first_row(reader *self, text_place from)
{
    record *line = &self->head->row;
    const record *model = &self->model;
    for (line->in->next = from; record_next(line) && line->place.offset < model->place.offset;) {
        bool is_comment = record_comment(line);
        bool is_header = !is_comment && is_said_header(self, line);
        if (!is_comment && !is_header && self->list->has_values && is_like_model(self, line))
            return check_first_row(self);
        if (!(is_comment ? pass_comment(self, line) : pass_title(self, line, is_header)))
            return false;
    }
    return true;
}

/* Finding the model */

static bool next_uncommented(record *r)
{
    while (record_next(r))
        if (!record_comment(r))
            return true;
    return false;
}

static bool find_model_by_names(reader *self)
{
    record *model = &self->model, *header = &self->head->header;
    if (!survey_names(header, self->list, self->fault))
        return false;
    text_place below = header->in->next;
    model->separator = header->separator;
    bool found = false;
    while (!found && next_uncommented(model))
        found = record_has_number(model);
    model->in->next = below;
    if (!found)
        next_uncommented(model);
    model->in->next = below;
    return true;
}

static bool is_as_wide_as_next(record *line)
{
    text_place place = line->place;
    size_t count = line->count;
    bool is_alike = !record_next(line) || line->count == count;
    return record_read_at(line, place, line->separator) && is_alike;
}

/* With no model, the line that is most likely a row explains why. */
static bool find_model(reader *self)
{
    record *model = &self->model;
    bool has_values = self->list->has_values;
    if (has_values ? survey_columns(model, self->list) : survey_numbers(model))
        return true;
    for (model->in->next = (text_place){0}; next_uncommented(model);) {
        survey_guess(model);
        if (!has_values && !check_title(model, 0, self->fault))
            return false;
        if (has_values && record_has_number(model) && is_as_wide_as_next(model))
            return true;
    }
    return true;
}

/* The first row may yet be something else */

static void advance(record *row)
{
    read_again(row, row);
    record_next(row);
}

/* word2vec and fastText start with the number of words, and that of each one's values. */
static void pass_size_line(reader *self, const record *next)
{
    table_head *head = self->head;
    const column_list *list = self->list;
    if (head->row.extent != 2 || !cell_is_count(record_field(&head->row, 0), &head->size[0]) ||
        !cell_is_count(record_field(&head->row, 1), &head->size[1]))
        return;
    bool skips_words = list->count > 0 && !list->has_names;
    for (size_t i = list->has_ids; i < list->count; i++)
        skips_words &= list->ranges[i].first > 0;
    bool is_wider = next->separator == ' ' && next->extent > 2 && next->extent - 1 == head->size[1];
    if (self->options->has_size_line || (skips_words && is_wider)) {
        head->size_line = record_line(&head->row);
        advance(&head->row);
    }
}

/* A comment just above the first row, with a name for each column. */
static bool has_commented_header(reader *self)
{
    record *line = &self->model;
    const record *row = &self->head->row;
    bool found = false;
    for (line->in->next = (text_place){0};
         record_next(line) && line->place.offset < row->place.offset;) {
        survey_uncomment(line);
        found = line->extent == row->extent;
    }
    return found;
}

static bool settle_header(reader *self, const record *next)
{
    table_head *head = self->head;
    header_rule rule = self->options->header;
    if (has_header(self))
        return rule != HEADER_ABSENT ||
               WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "line %zu is no row of numbers, although --no-header is given",
                         record_line(&head->header));
    if (rule == HEADER_ABSENT || head->size_line)
        return true;
    bool counts = is_numbered(&head->row);
    bool is_above_labels =
        next->count > 0 && (next->indent < head->row.indent ||
                            (next->separator == ' ' && omits_labels(&head->row, next)));
    if (rule == HEADER_UNSAID && !counts && is_above_labels && ascends(&head->row))
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "line %zu starts with an empty cell, as a header above row labels does, "
                         "but it could be a row; say which with --header or --no-header",
                         record_line(&head->row));
    if (rule == HEADER_UNSAID && !(counts && is_above_labels)) {
        head->may_be_header = counts;
        return true;
    }
    if (!counts && !is_above_labels && self->has_titles)
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "--header could mean line %zu or the text above it; start that with #",
                         record_line(&head->row));
    if (counts || is_above_labels || head->row.separator == ' ' || !has_commented_header(self)) {
        take_header(self, &head->row);
        advance(&head->row);
    }
    return true;
}

static bool match_header(reader *self)
{
    table_head *head = self->head;
    const record *header = &head->header, *row = &head->row;
    head->shift = has_header(self) && row->count > 0 && omits_labels(header, row);
    size_t names = header->count + head->shift;
    bool is_matched = row->separator == ' ' ? names == row->count : names >= row->extent;
    if (self->list->has_names && row->count > 0 && !is_matched)
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "line %zu has %zu names, but line %zu has %zu columns",
                         record_line(header), header->extent, record_line(row), row->extent);
    if (row->separator == ' ' && !is_matched)
        head->header.count = head->header.extent = 0; /* its names have spaces in them */
    return columns_resolve(self->list, header, head->shift, self->fault);
}

static bool read_head(reader *self)
{
    table_head *head = self->head;
    record *next = &self->model;
    line_reader *in = next->in;
    if (record_next(next) && market_is_banner(next->text.at))
        return WIRE_FAIL(self->fault, WIRE_INVALID, NULL, MARKET_ADVICE);
    if (!(self->list->has_names ? find_model_by_names(self) : find_model(self)))
        return false;
    if (self->model.count == 0)
        return in->next.offset <= LONGEST_HEAD ||
               WIRE_FAIL(self->fault, WIRE_INVALID, NULL,
                         "it has no line of numbers in its first %d MiB", LONGEST_HEAD >> 20);
    head->row.separator = self->model.separator;
    if (!find_first_row(self, self->list->has_names ? in->next : (text_place){0}))
        return false;
    in->horizon = UINT64_MAX; /* the first row may be longer than a head */
    read_again(next, &head->row);
    advance(next);
    pass_size_line(self, next);
    if (head->row.count > 0 && !settle_header(self, next))
        return false;
    if (head->row.count > 0)
        read_again(&head->row, &head->row);
    return match_header(self);
}

bool head_read(table_head *head, line_reader *in, column_list *list, const text_options *options,
               wire_fault *fault)
{
    *head = (table_head){0};
    reader self = {head, list, options, .fault = fault};
    record_open(&head->row, in);
    record_open(&head->header, in);
    record_open(&self.model, in);
    in->horizon = LONGEST_HEAD;
    bool ok = read_head(&self);
    in->horizon = 0;
    record_close(&self.model);
    if (ok && self.lost_line && options->note)
        options->note("line %zu is like a row, but starts as a comment, and so was skipped",
                      self.lost_line);
    return ok;
}

void head_release(table_head *head)
{
    record_close(&head->row);
    record_close(&head->header);
}

const char *head_name(const table_head *head, size_t column)
{
    return column < head->shift ? "" : record_field(&head->header, column - head->shift).at;
}
