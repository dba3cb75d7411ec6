#include "record.h"

#include "cell.h"

enum { LONGEST_QUOTE = 1 << 20, PARSER_BLOCK = 4 << 10 };

void record_open(record *r, line_reader *in)
{
    *r = (record){.separator = ',', .in = in};
    csv_init(&r->parser, 0);
    csv_set_blk_size(&r->parser, PARSER_BLOCK);
}

void record_close(record *r)
{
    csv_free(&r->parser);
    wire_text_release(&r->text);
    wire_text_release(&r->bytes);
    wire_text_release(&r->fields);
}

/* Splitting */

/* Spares a call for each field. */
static bool has_room(wire_text *text, size_t more)
{
    return more < text->capacity - text->size || wire_text_reserve(text, more);
}

/* `bytes` is NULL for an empty field without quotes. */
static void keep_field(void *bytes, size_t size, void *context)
{
    record *r = context;
    if ((!bytes && r->separator == ' ') || !has_room(&r->fields, sizeof(wire_span)))
        return;
    const char *start = bytes ? bytes : "", *end = start + size;
    start = wire_skip_space(start, end);
    while (end > start && wire_is_space(end[-1]))
        end--;
    wire_span field = {r->bytes.at + r->bytes.size, (size_t)(end - start)};
    *(char *)mempcpy(r->bytes.at + r->bytes.size, start, field.size) = '\0';
    r->bytes.size += field.size + 1;
    memcpy(r->fields.at + r->fields.size, &field, sizeof field);
    r->fields.size += sizeof field;
    r->count++;
    r->filled += field.size > 0;
    r->indent += r->filled == 0;
    r->extent = field.size > 0 ? r->count : r->extent;
}

/* False if a quote is left open, or with CSV_STRICT if one is out of place. */
static bool split(record *r, wire_span text, unsigned char quote, unsigned char options)
{
    r->count = r->extent = r->filled = r->indent = r->bytes.size = r->fields.size = 0;
    bool ok = has_room(&r->bytes, text.size + 1); /* so that no field moves */
    csv_set_delim(&r->parser, (unsigned char)r->separator);
    csv_set_quote(&r->parser, quote);
    csv_set_opts(&r->parser, CSV_EMPTY_IS_NULL | options);
    ok = ok && csv_parse(&r->parser, text.at, text.size, keep_field, NULL, r) == text.size;
    if (r->text.failed || r->bytes.failed || csv_error(&r->parser) > CSV_EPARSE)
        r->fields.failed = true;
    csv_set_opts(&r->parser, CSV_EMPTY_IS_NULL | CSV_STRICT | CSV_STRICT_FINI);
    if (ok && csv_fini(&r->parser, keep_field, NULL, r) == 0)
        return true;
    csv_set_opts(&r->parser, 0);
    csv_fini(&r->parser, NULL, NULL, NULL);
    return false;
}

/* libcsv knows only separators of one character. */
static wire_span unify_separators(wire_span text, char separator)
{
    char *start = (char *)text.at, *end = start + text.size, *out = start;
    if (separator == ' ')
        for (char *tab = start; (tab = memchr(tab, '\t', (size_t)(end - tab)));)
            *tab = ' ';
    if (separator != *TWO_COLONS)
        return text;
    for (const char *at = start; at < end; at++) {
        bool is_pair = at[0] == ':' && at[1] == ':';
        *out++ = (char)(is_pair ? separator : *at);
        at += is_pair;
    }
    *out = '\0';
    return (wire_span){start, (size_t)(out - start)};
}

static wire_span take_text(record *r, wire_span text)
{
    r->text.size = 0;
    if (!has_room(&r->text, text.size))
        return (wire_span){"", 0};
    *(char *)mempcpy(r->text.at, text.at, text.size) = '\0';
    wire_span unified = unify_separators((wire_span){r->text.at, text.size}, r->separator);
    r->text.size = unified.size;
    return unified;
}

/* Quoted fields that span lines */

static bool has_odd_quotes(wire_span text)
{
    bool is_odd = false;
    for (size_t i = 0; i < text.size; i++)
        is_odd ^= text.at[i] == '"';
    return is_odd;
}

/* Files without commas or semicolons often quote nothing, and two stray quotes could hide rows. */
static bool hides_rows(const record *r)
{
    if (strchr(",;", r->separator))
        return false;
    /* Not by the fields, which have lost the white space at their ends. */
    for (const char *open = r->text.at, *shut; (open = strchr(open, '"')); open = shut + 1) {
        shut = strchrnul(++open, '"');
        size_t length = (size_t)(shut - open);
        bool has_break = memchr(open, '\n', length) || memchr(open, '\r', length);
        if (!*shut || (has_break && memchr(open, r->separator, length)))
            return true;
    }
    return false;
}

static wire_span text_so_far(const record *r)
{
    wire_span text = lines_since(r->in, r->place);
    while (text.size > 0 && strchr("\r\n", text.at[text.size - 1]))
        text.size--;
    return text;
}

static bool join_lines(record *r)
{
    if (!has_odd_quotes(text_so_far(r)))
        return false;
    wire_span line;
    while (r->in->next.offset - r->place.offset < LONGEST_QUOTE && lines_next(r->in, &line))
        if (has_odd_quotes(line))
            return split(r, take_text(r, text_so_far(r)), '"', CSV_STRICT) && !hides_rows(r);
    return false;
}

/* Lines */

/* A lone "" is how an empty cell is saved in a single column, so that is not blank. */
static bool is_blank(wire_span line)
{
    bool has_quote = false, has_separator = false;
    for (size_t i = 0; i < line.size; i++) {
        if (wire_is_digit(line.at[i]) || !strchr(",;\t|: \"", line.at[i]))
            return false;
        has_quote |= line.at[i] == '"';
        has_separator |= line.at[i] != '"' && line.at[i] != ' ';
    }
    return has_separator || !has_quote;
}

static bool is_spaces(wire_span line)
{
    while (line.size > 0 && *line.at == ' ')
        wire_span_skip(&line, 1);
    return line.size == 0;
}

bool record_next(record *r)
{
    wire_span line = {"", 0};
    r->empty_row = 0;
    do {
        if (!is_spaces(line))
            r->empty_row = record_line(r);
        lines_forget(r->in);
        r->place = r->in->next;
        r->count = r->extent = r->filled = r->indent = 0;
        if (!lines_next(r->in, &line))
            return false;
    } while (is_blank(line));

    text_place after = r->in->next;
    if (!split(r, take_text(r, line), '"', 0) && !join_lines(r)) {
        r->in->next = after; /* the quote is only a character, as in a list of words */
        split(r, take_text(r, text_so_far(r)), '\0', 0);
    }
    return r->in->fault.cause == WIRE_OK &&
           (!r->fields.failed || WIRE_FAIL_MEMORY(&r->in->fault, "a line"));
}

bool record_read_at(record *r, text_place place, char separator)
{
    r->in->next = place;
    r->separator = separator;
    return record_next(r);
}

void record_narrow(record *r, wire_span part, char separator)
{
    r->separator = separator;
    split(r, part, '"', 0);
}

const char *record_comment(const record *r)
{
    const char *start = r->text.at + strspn(r->text.at, " \t\"");
    return *start == '%' || (*start == '#' && !cell_is_error(start)) ? start + strspn(start, "#%")
                                                                     : NULL;
}

bool record_has_number(const record *r)
{
    for (size_t i = 0; i < r->extent; i++)
        if (cell_is_number(record_field(r, i)))
            return true;
    return false;
}

bool record_find_numbers(record *r)
{
    bool has_tab = memchr(text_so_far(r).at, '\t', text_so_far(r).size);
    for (const char *separator = ",;\t|" TWO_COLONS " "; *separator; separator++) {
        if (!record_read_at(r, r->place, *separator))
            return false;
        if (has_tab && *separator != ' ' && !strchr(r->text.at, *separator))
            continue; /* a number beside an empty cell would pass for a single column */
        size_t column = 0;
        while (column < r->extent &&
               (record_field(r, column).size == 0 || cell_is_number(record_field(r, column))))
            column++;
        if (column > 0 && column == r->extent)
            return true;
    }
    return false;
}
