/* Scatter, ScatterNd, Gather and GatherNd. Private to the reference. */
#ifndef REFERENCE_CELLS_H
#define REFERENCE_CELLS_H

#include "reference.h"

/* As ref_run. A refusal leaves `result` as it was. */
const char *ref_run_cells(const ref_call *call, ref_result *result);

#endif
