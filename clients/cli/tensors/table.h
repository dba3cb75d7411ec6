/* Lines of numbers: .csv, .tsv and .txt files. The faults here name the line, but not the file. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "files.h"

/* Refuses a dtype that text cannot hold. */
bool table_check_dtype(sc_dtype dtype, wire_fault *fault);

/* `text` is UTF-8. Without hints.shape the shape is [lines, columns], or [lines] for one column. */
bool table_read(wire_span text, file_hints hints, host_tensor *tensor, wire_fault *fault);

/* One line for each run along the last axis, or for each element of a vector. Sets errno. */
bool table_write(FILE *file, int separator, const host_tensor *tensor);

#endif
