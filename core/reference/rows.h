/* The row operators and the optimisers. Private to the reference. */
#ifndef REFERENCE_ROWS_H
#define REFERENCE_ROWS_H

#include "reference.h"

bool ref_is_row_operator(const char *op);

/* As ref_run. */
const char *ref_run_rows(const ref_call *call, ref_result *result);

#endif
