/* One line of a text file, split into fields. A quoted field may make it several lines. */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include "lines.h"

#include <csv.h>

/* A space stands for any run of spaces and tabs, and this for "::". */
#define TWO_COLONS "\x1f"

typedef struct record {
    char separator;
    text_place place;
    wire_text text; /* as it was split, with one character for each separator */

    size_t count;     /* of the fields */
    size_t extent;    /* the same, without the empty ones at the end */
    size_t filled;    /* the same, without any empty one */
    size_t indent;    /* the empty ones at the start */
    size_t empty_row; /* a line of separators alone that was skipped just before it, or 0 */

    line_reader *in;
    struct csv_parser parser;
    wire_text bytes;  /* of the fields, each ended by a NUL */
    wire_text fields; /* an array of wire_span */
} record;

/* A lack of memory becomes the fault of `in`. */
void record_open(record *r, line_reader *in);
void record_close(record *r);

/* Takes the next line that has more than separators. False, with no fields, at the end. */
bool record_next(record *r);

/* The same from an earlier place, with another separator. */
bool record_read_at(record *r, text_place place, char separator);

/* Splits only a part of the line again, which lies in `r->text`. */
void record_narrow(record *r, wire_span part, char separator);

/* Without white space around it, and ended by a NUL. Past the last, fields are empty. */
static inline wire_span record_field(const record *r, size_t column)
{
    return column < r->count ? ((const wire_span *)(const void *)r->fields.at)[column]
                             : (wire_span){"", 0};
}

static inline size_t record_line(const record *r)
{
    return r->place.lines + 1;
}

/* What follows the # or % of a comment. NULL if the line is none. */
const char *record_comment(const record *r);

bool record_has_number(const record *r);

/* Leaves the line split by a separator under which it holds only numbers, if there is one. */
bool record_find_numbers(record *r);

#endif
