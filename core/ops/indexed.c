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

sc_status sc_verify_defined(sc_reduce reduce, sc_dtype dtype, sc_error *error)
{
    if (is_defined(reduce, dtype))
        return SC_OK;
    return SC_FAIL(error, SC_ERR_INVALID, "reduce", "reduce is %s, which is not defined for %s",
                   sc_reduce_choices[reduce].name, sc_dtype_name(dtype));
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
    return sc_verify_defined(reduce, dtype, error);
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

static int64_t depth_of(const sc_layout *indices, sc_slicing slicing)
{
    return slicing.tuples ? indices->shape[indices->rank - 1] : 1;
}

static void append_axes(sc_layout *to, const sc_layout *from, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        to->shape[to->rank++] = from->shape[axis];
}

sc_status sc_infer_slices(const sc_layout *input, const sc_layout *indices, sc_slicing slicing,
                          sc_layout *slices, sc_error *error)
{
    if (slicing.tuples && indices->rank == 0)
        return SC_FAIL(error, SC_ERR_INVALID, "indices",
                       "indices is 0-d, but it needs a last axis that holds the tuples");
    int64_t depth = depth_of(indices, slicing);
    if (depth > input->rank - slicing.axis)
        return SC_FAIL(error, SC_ERR_INVALID, "indices",
                       "indices holds tuples of %" PRId64 ", but input has only rank %d%s", depth,
                       input->rank - slicing.axis, slicing.axis ? " after its batch axes" : "");
    int listed = indices->rank - slicing.tuples;
    int rank = listed - slicing.batch + input->rank - (int)depth;
    if (rank > SC_MAX_RANK)
        return SC_FAIL(error, SC_ERR_INVALID, "indices",
                       "the tensor of all the slices that indices names has rank %d, but the most "
                       "is %d",
                       rank, SC_MAX_RANK);

    *slices = (sc_layout){.dtype = input->dtype};
    append_axes(slices, input, 0, slicing.axis);
    append_axes(slices, indices, slicing.batch, listed);
    append_axes(slices, input, slicing.axis + (int)depth, input->rank);
    return SC_OK;
}

/* Adds axis `axis` of the slices, along which the input and the index take these steps. */
static void push_axis(sc_nest *nest, const sc_layout *slices, int axis, int64_t target_step,
                      int64_t index_step)
{
    sc_nest_push(nest, (sc_axis){slices->shape[axis],
                                 {[SC_TARGET] = target_step,
                                  [SC_VALUES] = slices->strides[axis],
                                  [SC_INDEX] = index_step}});
}

void sc_lower_slices(sc_form *form, const sc_layout *input, const sc_layout *indices,
                     sc_slicing slicing, const sc_layout *slices)
{
    int listed = indices->rank - slicing.tuples;
    form->depth = (int)depth_of(indices, slicing);
    form->tuple_step = slicing.tuples ? indices->strides[listed] : 0;
    form->tuples = slicing.tuples;
    form->first_dim = slicing.axis;
    for (int k = 0; k < form->depth; k++)
        form->coordinates[k] =
            (sc_coordinate){input->shape[slicing.axis + k], input->strides[slicing.axis + k]};

    int axis = 0;
    for (; axis < slicing.batch; axis++)
        push_axis(&form->positions, slices, axis, input->strides[axis], indices->strides[axis]);
    for (; axis < slicing.axis; axis++)
        push_axis(&form->slice, slices, axis, input->strides[axis], 0);
    for (int i = slicing.batch; i < listed; i++)
        push_axis(&form->positions, slices, axis++, 0, indices->strides[i]);
    for (int i = slicing.axis + form->depth; i < input->rank; i++)
        push_axis(&form->slice, slices, axis++, input->strides[i], 0);
}
