/* The lines of a text file, as UTF-8, read a piece at a time. */
#ifndef CLI_LINES_H
#define CLI_LINES_H

#include "cli/tensors/files.h"

#include "proto/text/unicode.h"

typedef struct text_place {
    uint64_t offset; /* in the decoded text */
    size_t lines;    /* that come before it */
} text_place;

typedef struct line_reader {
    text_place next; /* may be set back to any place that has not been forgotten */

    /* While this is not 0, nothing is forgotten, and no line that starts past it is given. */
    uint64_t horizon;

    FILE *file;
    void (*progress)(uint64_t done, uint64_t total);
    uint64_t done, total;
    bool has_ended;
    wire_fault fault; /* once it is set, the file seems to end */

    wire_decoder decoder;
    wire_text undecoded;
    wire_text text;
    uint64_t first; /* the offset of `text` */
    uint64_t kept;  /* that of the first byte which is not forgotten */
} line_reader;

/* `start` is what has been read from `file` already. Both are borrowed. */
void lines_open(line_reader *in, FILE *file, wire_span start, const text_options *options);

/* Returns `ok`, unless reading failed. That is then the fault, whatever came of it later. */
bool lines_close(line_reader *in, bool ok, wire_fault *fault);

/* The next line, without its LF, CRLF or CR. It lasts until the next call. */
bool lines_next(line_reader *in, wire_span *line);

/* The text from `from` up to the next line, likewise. */
wire_span lines_since(const line_reader *in, text_place from);

/* Lets go of the lines that have been given. */
static inline void lines_forget(line_reader *in)
{
    in->kept = in->horizon ? in->kept : in->next.offset;
}

#endif
