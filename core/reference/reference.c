#include "reference.h"

#include "cells.h"
#include "rows.h"

const char *ref_run(const ref_call *call, ref_result *result)
{
    *result = (ref_result){0};
    return ref_is_row_operator(call->op) ? ref_run_rows(call, result) : ref_run_cells(call, result);
}
