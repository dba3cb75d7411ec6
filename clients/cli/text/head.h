/* The top of a text file: its separator, its comments, titles and header, and its first row. */
#ifndef CLI_HEAD_H
#define CLI_HEAD_H

#include "columns.h"

typedef struct table_head {
    record row;    /* the first, or with no fields if there is none */
    record header; /* with no fields if there is none */
    size_t shift;  /* 1 if the header has no field above the row labels */

    bool may_be_header; /* the first row is 0,1,2,..., and nothing says whether it is data */
    size_t short_line;  /* the last title, if it has a word for each column but one; or 0 */
    size_t size_line;   /* of a file of word vectors, or 0 */
    uint64_t size[2];   /* its words, and the numbers of each */
} table_head;

/* Leaves `in` after the first row, and resolves the names in `list`. Release it also on failure. */
bool head_read(table_head *head, line_reader *in, column_list *list, const text_options *options,
               wire_fault *fault);
void head_release(table_head *head);

/* The name of a column, or "". */
const char *head_name(const table_head *head, size_t column);

#endif
