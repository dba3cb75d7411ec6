/* What the readers of a case and of its tensors share. */
#ifndef CLI_CASE_READER_H
#define CLI_CASE_READER_H

#include "cases.h"

/* A case is read once for each sub-case; the first reading finds out how many there are. */
typedef struct case_reader {
    case_file *file;
    const wire_document *document;
    test_case *test;
    size_t position;
    size_t count;
    char counted_by[48]; /* the field that set `count` */
    char place[24];      /* "input_desc[1]" */
    wire_fault *fault;
} case_reader;

/* If `is_list`, replaces *value with this sub-case's item. A list of one serves them all. */
bool case_pick(case_reader *in, const char *field, bool is_list, const json_t **value);

/* Notes the first reason why the sub-case cannot be run. Always returns true. */
bool case_unsupported(case_reader *in, const char *field, const json_t *value);

bool case_read_string(case_reader *in, const json_t *value, const char *field, const char **string);

/* The place of `word` among `words`, whatever its case and underscores; `count` if it is absent. */
size_t case_find_word(const char *word, const char *const *words, size_t count);

bool case_read_tensor(case_reader *in, const json_t *object, case_tensor *tensor);

#endif
