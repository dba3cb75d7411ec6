#include "difference.h"

#include "element.h"

#include "base/dtype.h"
#include "base/layout.h"

#include <math.h>

threshold threshold_ascend(sc_dtype dtype)
{
    static const double limits[SC_DTYPE_COUNT] = {
        [SC_INT32] = 1e-4,   [SC_INT64] = 1e-4,   [SC_FLOAT16] = 1e-3,   [SC_BFLOAT16] = 4e-3,
        [SC_FLOAT32] = 1e-4, [SC_FLOAT64] = 1e-4, [SC_COMPLEX64] = 1e-4, [SC_COMPLEX128] = 1e-4,
    };
    return (threshold){limits[dtype] > 0, limits[dtype], limits[dtype]};
}

bool threshold_make(double tolerance, double share, threshold *limit)
{
    *limit = (threshold){true, tolerance, share};
    return tolerance >= 0 && isfinite(tolerance) && share >= 0 && share <= 1;
}

const void *element_at(const host_tensor *tensor, int64_t position)
{
    return (const char *)tensor->data + position * sc_dtypes[tensor->layout.dtype].size;
}

/* Infinite if a NaN or an infinity stands against anything else. */
static double error_between(sc_dtype dtype, const char *actual, const char *expected, bool *is_same)
{
    sc_dtype part = sc_dtypes[dtype].part;
    long double distance = 0;
    long double magnitude = 0;
    *is_same = true;
    for (size_t at = 0; at < sc_dtypes[dtype].size; at += sc_dtypes[part].size) {
        long double ours = sc_element_value(part, actual + at);
        long double theirs = sc_element_value(part, expected + at);
        if (isnan(ours) && isnan(theirs))
            continue;
        *is_same &= ours == theirs && !signbit(ours) == !signbit(theirs);
        if (isfinite(ours) && isfinite(theirs)) {
            distance = hypotl(distance, ours - theirs);
            magnitude = hypotl(magnitude, theirs);
        } else if (ours != theirs) {
            return INFINITY;
        }
    }
    return (double)(magnitude >= 1 ? distance / magnitude : distance);
}

static void rank_among_worst(difference *result, mismatch found)
{
    int place = result->worst_count;
    result->worst_count += place < DIFFERENCE_WORST;
    for (; place > 0 && result->worst[place - 1].error < found.error; place--)
        if (place < DIFFERENCE_WORST)
            result->worst[place] = result->worst[place - 1];
    if (place < DIFFERENCE_WORST)
        result->worst[place] = found;
}

difference difference_of(const host_tensor *actual, const host_tensor *expected, threshold limit)
{
    sc_dtype dtype = expected->layout.dtype;
    difference result = {.elements = sc_layout_elements(&expected->layout)};
    for (int64_t position = 0; position < result.elements; position++) {
        const void *ours = element_at(actual, position);
        const void *theirs = element_at(expected, position);
        if (memcmp(ours, theirs, sc_dtypes[dtype].size) == 0)
            continue;
        bool is_same;
        double error = error_between(dtype, ours, theirs, &is_same);
        result.largest_error = fmax(result.largest_error, error);
        if (limit.is_set ? error > limit.tolerance : !is_same) {
            result.mismatches++;
            rank_among_worst(&result, (mismatch){position, error});
        }
    }
    result.share = result.mismatches ? (double)result.mismatches / (double)result.elements : 0;
    result.passed = result.share <= limit.share;
    return result;
}

void index_of(const sc_layout *layout, int64_t position, int64_t index[SC_MAX_RANK])
{
    for (int axis = layout->rank - 1; axis >= 0; position /= layout->shape[axis--])
        index[axis] = position % layout->shape[axis];
}

mismatch_text mismatch_describe(const host_tensor *actual, const host_tensor *expected,
                                mismatch which)
{
    const sc_layout *layout = &expected->layout;
    int64_t index[SC_MAX_RANK];
    index_of(layout, which.position, index);
    mismatch_text out;
    snprintf(out.text, sizeof out.text, "%.170s is %s, expected %s (error %.3g)",
             sc_shape_text_of(layout->rank, index).text,
             wire_number_of(layout->dtype, element_at(actual, which.position)).text,
             wire_number_of(layout->dtype, element_at(expected, which.position)).text, which.error);
    return out;
}
