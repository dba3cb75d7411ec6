/* Lines of numbers, such as a .csv file. The faults here name the line, but not the file. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "cli/tensors/files.h"

/* Refuses a dtype that text cannot hold. */
bool table_check_dtype(sc_dtype dtype, wire_fault *fault);

/*
 * `start` is what has been read from `file` already. Without hints.shape the shape is
 * [lines, columns], or [lines] for one column.
 */
bool table_read(FILE *file, wire_span start, file_hints hints, host_tensor *tensor,
                wire_fault *fault);

/* One line for each run along the last axis, or for each element of a vector. Sets errno. */
bool table_write(FILE *file, int separator, const host_tensor *tensor);

#endif
