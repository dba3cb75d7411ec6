/* Matrix Market's coordinate files. The faults here name the line, but not the file. */
#ifndef CLI_MARKET_H
#define CLI_MARKET_H

#include "cli/tensors/files.h"

#define MARKET_ADVICE "it is a Matrix Market file; scatterctl import stores its row, col and data"

enum { MARKET_ROW, MARKET_COL, MARKET_DATA, MARKET_VECTORS };

/* Whether a line is the one that such a file starts with. */
bool market_is_banner(const char *line);

/*
 * Reads the vectors as SciPy does: indices count from 0, and the other half of a symmetric matrix
 * follows the entries. hints.dtype is NULL, or that of the data. Release them also on failure.
 */
bool market_read(FILE *file, file_hints hints, host_tensor vectors[MARKET_VECTORS],
                 wire_fault *fault);

#endif
