/* The columns that --columns and --ids ask for: names, numbers from 0, and ranges. */
#ifndef CLI_COLUMNS_H
#define CLI_COLUMNS_H

#include "record.h"

#define TO_THE_END SIZE_MAX

/* The columns from `first` up to `stop`, which for a name are not known until it is found. */
typedef struct column_range {
    char *name; /* or NULL */
    size_t first, stop;
} column_range;

/* Owns what it points to; all zero is fine to release. */
typedef struct column_list {
    column_range *ranges;
    size_t count;
    bool has_ids;    /* then they are the first range, which is one column */
    bool has_values; /* there is a --columns */
    bool has_names;
} column_list;

bool columns_parse(const text_options *options, column_list *list, wire_fault *fault);
void columns_release(column_list *list);

/* The first name that `header` lacks, or NULL. */
const char *columns_missing(const column_list *list, const record *header);

/* Finds the names in a header that has them all, and whose first is that of the column `shift`. */
bool columns_resolve(column_list *list, const record *header, size_t shift, wire_fault *fault);

/* Where a range ends in a line of that many columns. An open one has at least one column. */
static inline size_t column_stop(const column_range *range, size_t extent)
{
    return range->stop != TO_THE_END ? range->stop
           : extent > range->first   ? extent
                                     : range->first + 1;
}

#endif
