#include "base/layout.h"

#include "base/checked.h"
#include "base/dtype.h"

#include <inttypes.h>
#include <string.h>

static bool is_empty(int rank, const int64_t *shape)
{
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] == 0)
            return true;
    return false;
}

static sc_status check_shape(sc_dtype dtype, int rank, const int64_t *shape, const char *field,
                             sc_error *error)
{
    const char *name = field ? field : "the tensor";
    if (!sc_dtype_valid(dtype))
        return SC_FAIL(error, SC_ERR_INVALID, field, "%s has dtype number %d, which names no dtype",
                       name, (int)dtype);
    if (rank < 0 || rank > SC_MAX_RANK)
        return SC_FAIL(error, SC_ERR_INVALID, field, "%s has rank %d, but the rank must be 0 to %d",
                       name, rank, SC_MAX_RANK);
    if (rank > 0 && !shape)
        return SC_FAIL(error, SC_ERR_MISSING, field, "%s has rank %d but no shape", name, rank);

    /* Zeros are ignored, so that the product of any subset of the sizes is known to fit. */
    int64_t bytes = sc_dtypes[dtype].size;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return SC_FAIL(error, SC_ERR_INVALID, field,
                           "%s has shape %s, but a size cannot be negative", name,
                           sc_shape_text_of(rank, shape).text);
        if (!sc_checked_mul(bytes, sc_max(shape[axis], 1), &bytes))
            return SC_FAIL(error, SC_ERR_INVALID, field,
                           "%s has shape %s, whose size in bytes overflows 64 bits", name,
                           sc_shape_text_of(rank, shape).text);
    }
    return SC_OK;
}

/* Saturates. */
static uint64_t reach_of(const sc_layout *layout)
{
    if (is_empty(layout->rank, layout->shape))
        return 0;
    uint64_t elements = 1;
    for (int axis = 0; axis < layout->rank; axis++) {
        uint64_t steps = (uint64_t)layout->shape[axis] - 1;
        elements = sc_saturating_add(elements, sc_saturating_mul(steps, layout->strides[axis]));
    }
    return sc_saturating_mul(elements, sc_dtypes[layout->dtype].size);
}

sc_status sc_layout_check(const sc_layout *layout, const char *field, sc_error *error)
{
    sc_status status = check_shape(layout->dtype, layout->rank, layout->shape, field, error);
    if (status != SC_OK)
        return status;

    const char *name = field ? field : "the tensor";
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->strides[axis] < 0)
            return SC_FAIL(error, SC_ERR_INVALID, field,
                           "%s has strides %s, but a stride cannot be negative", name,
                           sc_shape_text_of(layout->rank, layout->strides).text);
    if (reach_of(layout) > INT64_MAX)
        return SC_FAIL(error, SC_ERR_INVALID, field,
                       "%s has strides %s, whose reach in bytes overflows 64 bits", name,
                       sc_shape_text_of(layout->rank, layout->strides).text);
    return SC_OK;
}

static sc_layout row_major(sc_dtype dtype, int rank, const int64_t *shape)
{
    sc_layout layout = {.dtype = dtype, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        layout.shape[axis] = shape[axis];
        layout.strides[axis] = stride;
        stride *= sc_max(shape[axis], 1);
    }
    return layout;
}

sc_status sc_layout_init(sc_layout *layout, sc_dtype dtype, int rank, const int64_t *shape,
                         sc_error *error)
{
    if (!layout)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "the layout is NULL");
    sc_status status = check_shape(dtype, rank, shape, NULL, error);
    if (status == SC_OK)
        *layout = row_major(dtype, rank, shape);
    return status;
}

sc_layout sc_layout_densified(const sc_layout *layout)
{
    return row_major(layout->dtype, layout->rank, layout->shape);
}

int64_t sc_layout_elements(const sc_layout *layout)
{
    int64_t elements = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        elements *= layout->shape[axis];
    return elements;
}

int64_t sc_layout_bytes(const sc_layout *layout)
{
    return sc_layout_elements(layout) * sc_dtypes[layout->dtype].size;
}

int64_t sc_layout_reach(const sc_layout *layout)
{
    return (int64_t)reach_of(layout);
}

bool sc_layout_is_dense(const sc_layout *layout)
{
    sc_layout dense = sc_layout_densified(layout);
    return sc_layout_equal(layout, &dense);
}

bool sc_layout_overlaps_itself(const sc_layout *layout)
{
    if (is_empty(layout->rank, layout->shape))
        return false;
    for (int axis = 0; axis < layout->rank; axis++) {
        int64_t finer_reach = 0;
        for (int other = 0; other < layout->rank; other++)
            if (other != axis && layout->strides[other] <= layout->strides[axis])
                finer_reach += (layout->shape[other] - 1) * layout->strides[other];
        if (layout->shape[axis] > 1 && layout->strides[axis] <= finer_reach)
            return true;
    }
    return false;
}

sc_layout sc_layout_with_rows(const sc_layout *layout, int64_t rows)
{
    sc_layout resized = *layout;
    if (resized.rank > 0)
        resized.shape[0] = rows;
    return sc_layout_densified(&resized);
}

int64_t sc_layout_row_bytes(const sc_layout *layout)
{
    sc_layout row = sc_layout_with_rows(layout, 1);
    return sc_layout_bytes(&row);
}

bool sc_layout_same_shape(const sc_layout *a, const sc_layout *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof a->shape[0]) == 0;
}

bool sc_layout_equal(const sc_layout *a, const sc_layout *b)
{
    if (a->dtype != b->dtype || !sc_layout_same_shape(a, b))
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis])
            return is_empty(a->rank, a->shape);
    return true;
}

sc_shape_text sc_shape_text_of(int rank, const int64_t *shape)
{
    sc_shape_text out = {"["};
    size_t used = 1;
    for (int axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    out.text[used] = ']';
    return out;
}
