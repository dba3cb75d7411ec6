/* The results of system tests: as a table, as JSON, and as JUnit XML. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "cli/cases/cases.h"

typedef enum verdict {
    VERDICT_PASSED,
    VERDICT_FAILED,
    VERDICT_UNCHECKED,
    VERDICT_UNSUPPORTED,
    VERDICT_ERROR, /* the case could not be put to the test */
    VERDICT_COUNT,
} verdict;

typedef struct result {
    const case_file *file;
    const test_case *test; /* NULL if the file is malformed */
    verdict verdict;
    double seconds;
    char detail[560];
} result;

typedef struct tally {
    size_t counts[VERDICT_COUNT];
} tally;

tally tally_of(const result *results, size_t count);

typedef struct table_widths {
    int name;
    int op;
} table_widths;

/* Sizes the columns for the cases that are to run, and prints their heads. */
table_widths report_heading(const result *results, size_t count);
void report_row(const result *row, table_widths widths);
void report_totals(const result *results, size_t count);

void report_json(const result *results, size_t count);
bool report_junit(const char *path, const result *results, size_t count, wire_fault *fault);

#endif
