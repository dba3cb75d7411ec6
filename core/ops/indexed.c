#include "ops/indexed.h"

#include "base/layout.h"

#include <inttypes.h>

const sc_choice sc_reduce_choices[] = {
    {"none", SC_REDUCE_NONE}, {"add", SC_REDUCE_ADD},  {"mul", SC_REDUCE_MUL},
    {"max", SC_REDUCE_MAX},   {"min", SC_REDUCE_MIN},  {"mean", SC_REDUCE_MEAN},
    {"sum", SC_REDUCE_ADD},   {"prod", SC_REDUCE_MUL}, {"multiply", SC_REDUCE_MUL},
    {"amax", SC_REDUCE_MAX},  {"amin", SC_REDUCE_MIN}, {NULL, 0},
};

const sc_choice sc_bounds_choices[] = {
    {"strict", SC_BOUNDS_STRICT},
    {"wrap", SC_BOUNDS_WRAP},
    {"skip", SC_BOUNDS_SKIP},
    {"clip", SC_BOUNDS_CLIP},
    {NULL, 0},
};

static bool is_defined(sc_reduce reduce, sc_dtype dtype)
{
    if (SC_DTYPE_BIT(dtype) & SC_FLOAT8_DTYPES)
        return reduce == SC_REDUCE_NONE;
    if (sc_dtypes[dtype].kind == SC_KIND_COMPLEX)
        return reduce != SC_REDUCE_MAX && reduce != SC_REDUCE_MIN;
    return dtype != SC_BOOL || reduce != SC_REDUCE_MEAN;
}

sc_status sc_verify_reduction(const sc_signature *signature, sc_reduce reduce, sc_error *error)
{
    const sc_port *ports = signature->op->inputs;
    sc_dtype dtype = signature->inputs[SC_IN_TARGET].dtype;
    sc_dtype given = signature->inputs[SC_IN_VALUES].dtype;
    if (given != dtype)
        return SC_FAIL(error, SC_ERR_INVALID, ports[SC_IN_VALUES].name,
                       "%s has dtype %s, but it must have the dtype of %s, %s",
                       ports[SC_IN_VALUES].name, sc_dtype_name(given), ports[SC_IN_TARGET].name,
                       sc_dtype_name(dtype));
    if (!is_defined(reduce, dtype))
        return SC_FAIL(error, SC_ERR_INVALID, "reduce", "reduce is %s, which is not defined for %s",
                       sc_reduce_choices[reduce].name, sc_dtype_name(dtype));
    return SC_OK;
}

sc_status sc_infer_like_target(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[SC_IN_TARGET];
    return SC_OK;
}

sc_layout sc_at_least_1d(const sc_layout *layout)
{
    return layout->rank > 0 ? *layout : (sc_layout){layout->dtype, 1, {1}, {1}};
}

static int axis_of(int64_t dim, int rank)
{
    return (int)(dim < 0 ? dim + rank : dim);
}

sc_status sc_verify_along(const sc_layout *self, int64_t dim, const sc_layout *index,
                          sc_error *error)
{
    sc_layout target = sc_at_least_1d(self), positions = sc_at_least_1d(index);
    if (dim < -target.rank || dim >= target.rank)
        return SC_FAIL(error, SC_ERR_INVALID, "dim",
                       "dim is %" PRId64 ", but self has rank %d, so it must be in [%d, %d]", dim,
                       self->rank, -target.rank, target.rank - 1);
    if (sc_layout_elements(index) == 0)
        return SC_OK;
    if (positions.rank != target.rank)
        return SC_FAIL(error, SC_ERR_INVALID, "index",
                       "index has rank %d, but it must have the rank of self, %d", index->rank,
                       self->rank);

    for (int axis = 0; axis < target.rank; axis++)
        if (axis != axis_of(dim, target.rank) && positions.shape[axis] > target.shape[axis])
            return SC_FAIL(error, SC_ERR_INVALID, "index",
                           "index has size %" PRId64 " along dim %d, but self has only %" PRId64
                           "; index may be larger only along dim %d",
                           positions.shape[axis], axis, target.shape[axis],
                           axis_of(dim, target.rank));
    return SC_OK;
}

void sc_lower_along(sc_form *form, const sc_layout *self, int64_t dim, const sc_layout *index,
                    const sc_layout *values)
{
    if (sc_layout_elements(index) == 0) {
        sc_nest_push(&form->positions, (sc_axis){.size = 0});
        return;
    }
    sc_layout target = sc_at_least_1d(self), positions = sc_at_least_1d(index);
    sc_layout source = values ? sc_at_least_1d(values) : (sc_layout){0};
    int along = axis_of(dim, target.rank);
    form->first_dim = along;
    form->depth = 1;
    form->coordinates[0] = (sc_coordinate){target.shape[along], target.strides[along]};

    for (int i = 0; i < target.rank; i++)
        sc_nest_push(&form->positions, (sc_axis){positions.shape[i],
                                                 {[SC_TARGET] = i == along ? 0 : target.strides[i],
                                                  [SC_VALUES] = source.strides[i],
                                                  [SC_INDEX] = positions.strides[i]}});
}

sc_status sc_infer_slices(const sc_layout *input, const sc_layout *indices, sc_layout *slices,
                          sc_error *error)
{
    if (indices->rank == 0)
        return SC_FAIL(error, SC_ERR_INVALID, "indices",
                       "indices is 0-d, but it needs a last axis that holds the tuples");
    int batch = indices->rank - 1;
    int64_t depth = indices->shape[batch];
    if (depth > input->rank)
        return SC_FAIL(error, SC_ERR_INVALID, "indices",
                       "indices holds tuples of %" PRId64 ", but input has only rank %d", depth,
                       input->rank);
    int rank = batch + input->rank - (int)depth;
    if (rank > SC_MAX_RANK)
        return SC_FAIL(error, SC_ERR_INVALID, "indices",
                       "indices.shape[:-1] + input.shape[%" PRId64
                       ":] has rank %d, but the most is %d",
                       depth, rank, SC_MAX_RANK);

    *slices = (sc_layout){.dtype = input->dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        slices->shape[axis] =
            axis < batch ? indices->shape[axis] : input->shape[axis - batch + depth];
    return SC_OK;
}

void sc_lower_tuples(sc_form *form, const sc_layout *input, const sc_layout *indices,
                     const sc_layout *slices)
{
    int batch = indices->rank - 1;
    form->depth = (int)indices->shape[batch];
    form->tuple_step = indices->strides[batch];
    form->tuples = true;
    for (int k = 0; k < form->depth; k++)
        form->coordinates[k] = (sc_coordinate){input->shape[k], input->strides[k]};

    for (int i = 0; i < batch; i++)
        sc_nest_push(
            &form->positions,
            (sc_axis){slices->shape[i],
                      {[SC_VALUES] = slices->strides[i], [SC_INDEX] = indices->strides[i]}});
    for (int i = batch; i < slices->rank; i++)
        sc_nest_push(&form->slice, (sc_axis){slices->shape[i],
                                             {[SC_TARGET] = input->strides[i - batch + form->depth],
                                              [SC_VALUES] = slices->strides[i]}});
}
