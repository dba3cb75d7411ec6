/* What one field of a text file holds. Each `cell` has a NUL after it. */
#ifndef CLI_CELL_H
#define CLI_CELL_H

#include "proto/text/fault.h"
#include "proto/text/text.h"

/* Where a cell is, for a message. Both count from 1, as editors do. */
typedef struct cell_place {
    size_t line;
    size_t column;
} cell_place;

/* Reads one element of a dtype that is not complex. Unless it `rounds`, integers must be exact. */
bool cell_read(wire_span cell, cell_place place, sc_dtype dtype, bool rounds, void *element,
               wire_fault *fault);

/* Says that it is not a number. Always returns false. */
bool cell_fail(wire_span cell, cell_place place, wire_fault *fault);

/* Adds to a fault's message. Always returns false. */
bool cell_advise(const char *advice, wire_fault *fault);

/* Of any dtype, so that 1.5 among integers is an error and not a header. */
bool cell_is_number(wire_span cell);

/* Only digits, and a value that fits. */
bool cell_is_count(wire_span cell, uint64_t *value);

/* Such as 1,5 or 1,000.5. */
bool cell_is_number_with_comma(wire_span cell);

/* Also true for what was meant as a number or for a missing one: 1,5 and $5 and 12kg and N/A. */
bool cell_resembles_number(wire_span cell);

/* What a spreadsheet saves for a formula that failed: #N/A, #DIV/0!, #NAME? and the like. */
bool cell_is_error(const char *text);

#endif
