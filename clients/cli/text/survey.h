/* Finds the separator of a text file, and a line that shows what its rows are like. */
#ifndef CLI_SURVEY_H
#define CLI_SURVEY_H

#include "columns.h"

/* Each leaves the line that it finds in `r`, and starts from the top of the file. */

/* The first that holds only numbers. */
bool survey_numbers(record *r);

/* One in which the columns of `list` are numbers, as they are in the line above it, if possible. */
bool survey_columns(record *r, const column_list *list);

/* The header that has the names in `list`. It may be a comment, and then is without its mark. */
bool survey_names(record *r, const column_list *list, wire_fault *fault);

/* Splits a line by the likeliest separator, where the numbers do not tell. */
void survey_guess(record *r);

/* Guesses likewise, and tells whether a separator other than a space sets a number apart. */
bool survey_has_marked_number(record *r);

/* Splits a comment as a header, without its mark. Does nothing to another line. */
void survey_uncomment(record *r);

#endif
