#include "base/layout.h"
#include "engine/program.h"
#include "ops/indexed.h"
#include "ops/registry.h"

#include <inttypes.h>

static const sc_port inputs[] = {
    [SC_IN_TARGET] = {"self", SC_KNOWN_DTYPES, 0},
    [SC_IN_INDEX] = {"index", SC_INTEGER_DTYPES, SC_PORT_CACHED},
    [SC_IN_VALUES] = {"src", SC_KNOWN_DTYPES, SC_PORT_SCALAR_OK},
};

enum { DIM, REDUCE, INCLUDE_SELF, BOUNDS };
static const sc_attr attrs[] = {SC_ATTR_DIM, SC_ATTR_REDUCE, SC_ATTR_INCLUDE_SELF, SC_ATTR_BOUNDS};

/* NULL for a plain number. */
static const sc_layout *src_of(const sc_signature *signature)
{
    return signature->scalars >> SC_IN_VALUES & 1 ? NULL : &signature->inputs[SC_IN_VALUES];
}

static sc_status verify_src_covers(const sc_layout *src, const sc_layout *index, sc_error *error)
{
    sc_layout values = sc_at_least_1d(src), positions = sc_at_least_1d(index);
    if (values.rank != positions.rank)
        return SC_FAIL(error, SC_ERR_INVALID, "src",
                       "src has rank %d, but it must have the rank of index, %d", src->rank,
                       index->rank);
    for (int axis = 0; axis < values.rank; axis++)
        if (positions.shape[axis] > values.shape[axis])
            return SC_FAIL(error, SC_ERR_INVALID, "index",
                           "index has size %" PRId64 " along dim %d, but src has only %" PRId64,
                           positions.shape[axis], axis, values.shape[axis]);
    return SC_OK;
}

static bool names_rows(const sc_signature *signature)
{
    const sc_layout *index = &signature->inputs[SC_IN_INDEX];
    return index->rank == 1 && index->shape[0] > 0 && signature->inputs[SC_IN_TARGET].rank > 1 &&
           signature->inputs[SC_IN_VALUES].rank > 1;
}

static sc_status verify(const sc_signature *signature, sc_error *error)
{
    const sc_layout *index = &signature->inputs[SC_IN_INDEX], *src = src_of(signature);
    sc_status status = sc_verify_reduction(signature, signature->attrs[REDUCE].as.integer, error);
    if (status == SC_OK && src && names_rows(signature))
        return SC_FAIL(error, SC_ERR_INVALID, "index",
                       "index has rank 1, but it must have the rank of self, %d; to scatter whole "
                       "rows of src by a vector, use IndexReduce",
                       signature->inputs[SC_IN_TARGET].rank);
    if (status == SC_OK)
        status = sc_verify_along(&signature->inputs[SC_IN_TARGET], signature->attrs[DIM].as.integer,
                                 index, error);
    if (status == SC_OK && src && sc_layout_elements(index) > 0)
        status = verify_src_covers(src, index, error);
    return status;
}

static sc_status tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_form form = {.reduce = signature->attrs[REDUCE].as.integer,
                    .include_self = signature->attrs[INCLUDE_SELF].as.boolean,
                    .bounds = signature->attrs[BOUNDS].as.integer};
    sc_lower_along(&form, signature->output, signature->attrs[DIM].as.integer,
                   &signature->inputs[SC_IN_INDEX], src_of(signature));
    sc_program_tile(signature, &form, tiling);
    return SC_OK;
}

const sc_op sc_scatter_op = {
    SC_ENGINE_OP("Scatter", SC_OP_INPLACE, inputs, attrs),
    .summary = "A copy of self in which, for each position p of index, the cell at p with "
               "coordinate dim replaced by index[p] takes src[p].",
    .verify = verify,
    .infer_shape = sc_infer_like_target,
    .tiling = tile,
};
