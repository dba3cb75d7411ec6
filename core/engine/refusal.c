#include "engine/refusal.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "engine/resolve.h"
#include "plan/copy.h"

#include <inttypes.h>

sc_text sc_subscript_of(const sc_layout *layout, int64_t element)
{
    int64_t at[SC_MAX_RANK];
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        at[axis] = element % layout->shape[axis];
        element /= layout->shape[axis];
    }
    sc_text out = {""};
    size_t used = 0;
    for (int axis = 0; axis < layout->rank; axis++)
        used +=
            (size_t)snprintf(out.bytes + used, sizeof out.bytes - used, "[%" PRId64 "]", at[axis]);
    return out;
}

sc_nest sc_row_major_nest(const sc_layout *layout)
{
    sc_nest nest = {0};
    for (int axis = 0; axis < layout->rank; axis++)
        sc_nest_push(&nest, (sc_axis){layout->shape[axis], {[SC_INDEX] = layout->strides[axis]}});
    return sc_nest_merged(&nest);
}

typedef struct bad_index {
    int64_t element; /* in row-major order */
    int64_t value;   /* as int64 */
    const void *stored;
} bad_index;

static bool find_bad_index(const sc_compute *compute, const sc_form *form, const sc_layout *index,
                           const char *data, bad_index *bad)
{
    const sc_machine *machine = compute->signature->machine;
    int64_t size = sc_dtypes[index->dtype].size;
    sc_nest nest = sc_row_major_nest(index);
    int64_t step = sc_nest_inner(&nest)->step[SC_INDEX];

    sc_range all = {0, sc_layout_elements(index)};
    int k = 0;
    for (sc_strip strip = sc_strips(&nest, all, SC_BLOCK); sc_next_strip(&strip);) {
        const char *first = data + strip.offset[SC_INDEX] * size;
        int64_t values[SC_BLOCK];
        machine->kernels->of[index->dtype].as_int64(values, 1, first, step, strip.length);
        for (int64_t i = 0; i < strip.length; i++, k = k + 1 == form->depth ? 0 : k + 1) {
            int64_t limit = form->coordinates[k].size;
            bool is_dropped = values[i] < 0 && form->bounds == SC_BOUNDS_SKIP;
            if (!is_dropped &&
                sc_coordinate_of(values[i], limit, form->bounds) >= (uint64_t)limit) {
                *bad = (bad_index){strip.done + i, values[i], first + i * step * size};
                return true;
            }
        }
    }
    return false;
}

static sc_text value_of(const bad_index *bad, sc_dtype dtype)
{
    sc_text out;
    if (dtype == SC_UINT64)
        snprintf(out.bytes, sizeof out.bytes, "%" PRIu64, *(const uint64_t *)bad->stored);
    else
        snprintf(out.bytes, sizeof out.bytes, "%" PRId64, bad->value);
    return out;
}

static sc_status check_input(const sc_compute *compute, const sc_form *form, int input, int indexed,
                             sc_error *error)
{
    const sc_signature *signature = compute->signature;
    const sc_layout *whole = &signature->inputs[input];
    sc_layout index = sc_without_broadcasts(whole);
    if (form->tuples) /* Each coordinate has a limit of its own, even if they are one element. */
        index.shape[index.rank - 1] = form->depth;

    bad_index bad;
    if (sc_layout_elements(&index) == 0 ||
        !find_bad_index(compute, form, &index, compute->inputs[input], &bad))
        return SC_OK;
    const char *name = signature->op->inputs[input].name;
    int k = (int)(bad.element % form->depth);
    bool would_wrap = bad.value < 0 && form->bounds == SC_BOUNDS_STRICT;
    return SC_FAIL(
        error, SC_ERR_INVALID, name, "%s%s is %s, but %s has size %" PRId64 " along dim %d%s", name,
        sc_subscript_of(&index, bad.element).bytes, value_of(&bad, index.dtype).bytes,
        signature->op->inputs[indexed].name, form->coordinates[k].size, form->first_dim + k,
        would_wrap ? "; a negative index needs bounds \"wrap\" or \"skip\"" : "");
}

sc_status sc_check_index(const sc_compute *compute, const sc_form *form, sc_error *error)
{
    return check_input(compute, form, SC_IN_INDEX, SC_IN_TARGET, error);
}

static sc_status check_offsets(const sc_compute *compute, const sc_problem *problem,
                               sc_error *error)
{
    const sc_machine *machine = compute->signature->machine;
    const char *name = compute->signature->op->inputs[SC_IN_INDEX].name;
    for (int64_t s = 0, previous = 0, offset; s <= problem->span; s++, previous = offset) {
        sc_vector offsets = sc_vector_from(compute, SC_IN_INDEX, s);
        machine->kernels->of[offsets.dtype].as_int64(&offset, 1, offsets.data, 1, 1);
        if (offset < 0 || offset > problem->count)
            return SC_FAIL(error, SC_ERR_INVALID, name,
                           "%s[%" PRId64 "] is %" PRId64 "%s, but it must be in [0, %" PRId64
                           "], the number of messages",
                           name, s, offset, offset == INT64_MAX ? " or more" : "", problem->count);
        if (offset < previous)
            return SC_FAIL(error, SC_ERR_INVALID, name,
                           "%s[%" PRId64 "] is %" PRId64 ", but the one before it is %" PRId64
                           ", and they must never decrease",
                           name, s, offset, previous);
    }
    return SC_OK;
}

sc_status sc_refuse_indices(const sc_compute *compute, const sc_problem *problem, sc_error *error)
{
    sc_form form = problem->form;
    sc_status status = form.by_offsets ? check_offsets(compute, problem, error)
                                       : sc_check_index(compute, &form, error);
    form.coordinates[0] = form.source;
    if (status == SC_OK && form.sources)
        status = check_input(compute, &form, form.sources, sc_values_input(&form), error);
    return status != SC_OK
               ? status
               : SC_FAIL(error, SC_ERR_INVALID, NULL, "the index changed during the call");
}
