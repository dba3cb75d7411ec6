#include "ops/messages.h"

#include "base/layout.h"

#include <inttypes.h>
#include <string.h>

const sc_choice sc_missing_choices[] = {
    {"initial", SC_MISSING_INITIAL}, {"skip", SC_MISSING_SKIP}, {0}};

static const char *name_of(const sc_signature *signature, int input)
{
    return signature->op->inputs[input].name;
}

static void find_inputs(sc_form *form, const sc_signature *signature)
{
    int weights = (int)signature->op->input_count - 1, sources = weights - 1;
    form->sources = signature->absent >> sources & 1 ? 0 : sources;
    form->weights = signature->absent >> weights & 1 ? 0 : weights;
    const sc_layout *given = &signature->inputs[weights];
    form->heads = form->weights && given->rank == 2 ? given->shape[1] : 1;
}

sc_status sc_verify_unpadded(const sc_signature *signature, int attr, sc_error *error)
{
    if (signature->attrs[attr].kind != SC_VALUE_INT)
        return SC_OK;
    return SC_FAIL(error, SC_ERR_INVALID, "padding_id",
                   "padding_id goes only with a keyed table; here, pad with -1 and set bounds to "
                   "skip");
}

sc_status sc_verify_row_axis(const sc_signature *signature, int64_t dim, sc_error *error)
{
    const char *name = name_of(signature, 0);
    int rank = signature->inputs[0].rank;
    if (rank == 0)
        return SC_FAIL(error, SC_ERR_INVALID, name, "%s is 0-d, but it needs an axis of rows",
                       name);
    if (dim < -rank || dim >= rank)
        return SC_FAIL(error, SC_ERR_INVALID, "dim",
                       "dim is %" PRId64 ", but %s has rank %d, so it must be in [%d, %d]", dim,
                       name, rank, -rank, rank - 1);
    return SC_OK;
}

static sc_status verify_row_shape(const sc_signature *signature, int axis, sc_error *error)
{
    const sc_layout *target = &signature->inputs[SC_IN_TARGET];
    const sc_layout *values = &signature->inputs[SC_IN_VALUES];
    sc_layout wanted = *target;
    wanted.shape[axis] = values->shape[axis];
    if (sc_layout_same_shape(values, &wanted))
        return SC_OK;
    const char *name = name_of(signature, SC_IN_VALUES);
    return SC_FAIL(error, SC_ERR_INVALID, name,
                   "%s has shape %s, but %s has %s; they may differ only along dim %d", name,
                   sc_shape_text_of(values->rank, values->shape).text,
                   name_of(signature, SC_IN_TARGET),
                   sc_shape_text_of(target->rank, target->shape).text, axis);
}

static sc_status verify_size(const sc_signature *signature, int input, int axis, sc_error *error)
{
    int64_t size = signature->inputs[input].shape[axis];
    if (size <= SC_MOST_ROWS)
        return SC_OK;
    const char *name = name_of(signature, input);
    return SC_FAIL(error, SC_ERR_INVALID, name,
                   "%s has size %" PRId64 " along dim %d, but the most is %" PRId64, name, size,
                   axis, SC_MOST_ROWS);
}

static sc_status verify_vector(const sc_signature *signature, int input, sc_error *error)
{
    const sc_layout *vector = &signature->inputs[input];
    const char *name = name_of(signature, input);
    if (vector->rank != 1)
        return SC_FAIL(error, SC_ERR_INVALID, name, "%s has shape %s, but it must be a vector",
                       name, sc_shape_text_of(vector->rank, vector->shape).text);
    return verify_size(signature, input, 0, error);
}

/* Without sources, each row of the values is a message. */
static sc_status verify_length(const sc_signature *signature, const sc_form *form, int axis,
                               int input, sc_error *error)
{
    bool by_row = !form->sources;
    int counted = by_row ? sc_values_input(form) : form->sources;
    int64_t count = signature->inputs[counted].shape[by_row ? axis : 0];
    int64_t length = signature->inputs[input].shape[0];
    if (length == count)
        return SC_OK;
    const char *name = name_of(signature, input);
    return SC_FAIL(error, SC_ERR_INVALID, name,
                   "%s has length %" PRId64 ", but it needs one element for each %s of %s, which "
                   "has %" PRId64,
                   name, length, by_row ? "row" : "element", name_of(signature, counted), count);
}

/* Whether the weights are a matrix, where the operator takes one. An optimiser does not. */
static bool has_heads(const sc_signature *signature, const sc_form *form)
{
    return form->weights && signature->inputs[form->weights].rank == 2 &&
           !(signature->op->inputs[SC_IN_TARGET].flags & SC_PORT_WRITTEN);
}

static sc_status verify_heads(const sc_signature *signature, const sc_form *form, int axis,
                              sc_error *error)
{
    const sc_layout *weights = &signature->inputs[form->weights];
    const sc_layout *values = &signature->inputs[sc_values_input(form)];
    if (axis == 0 && values->rank > 1 && values->shape[1] == form->heads)
        return verify_size(signature, form->weights, 0, error);
    return SC_FAIL(error, SC_ERR_INVALID, "weights",
                   "weights has shape %s, but it must be a vector, or [messages, heads] with dim 0 "
                   "and a src of [rows, heads, ...], where src has %s",
                   sc_shape_text_of(weights->rank, weights->shape).text,
                   sc_shape_text_of(values->rank, values->shape).text);
}

static sc_status verify_weights(const sc_signature *signature, const sc_form *form, sc_error *error)
{
    sc_dtype given = signature->inputs[form->weights].dtype;
    sc_dtype wanted = signature->inputs[sc_values_input(form)].dtype;
    if (given == wanted)
        return SC_OK;
    return SC_FAIL(error, SC_ERR_INVALID, "weights",
                   "weights has dtype %s, but it must have the dtype of %s, %s",
                   sc_dtype_name(given), name_of(signature, sc_values_input(form)),
                   sc_dtype_name(wanted));
}

sc_status sc_verify_messages(const sc_signature *signature, bool by_offsets, int axis,
                             sc_error *error)
{
    sc_form form = {.by_offsets = by_offsets};
    find_inputs(&form, signature);
    sc_status status = by_offsets ? SC_OK : verify_row_shape(signature, axis, error);
    if (status == SC_OK)
        status = verify_size(signature, SC_IN_TARGET, axis, error);
    if (status == SC_OK)
        status = by_offsets ? verify_vector(signature, SC_IN_INDEX, error)
                            : verify_size(signature, SC_IN_VALUES, axis, error);

    const int vectors[] = {form.sources, by_offsets ? 0 : SC_IN_INDEX, form.weights};
    for (const int *input = vectors; input < vectors + SC_COUNT_OF(vectors); input++) {
        if (status == SC_OK && *input)
            status = *input == form.weights && has_heads(signature, &form)
                         ? verify_heads(signature, &form, axis, error)
                         : verify_vector(signature, *input, error);
        if (status == SC_OK && *input)
            status = verify_length(signature, &form, axis, *input, error);
    }
    return status == SC_OK && form.weights ? verify_weights(signature, &form, error) : status;
}

/* The cells of a row, head after head. */
static sc_nest cells_of(sc_layout row, const sc_layout *values, int64_t heads)
{
    if (heads == 1)
        return sc_nest_of(&row, values);
    sc_nest cells = {1, {{heads, {row.strides[1], values->strides[1]}}}};
    row.shape[1] = 1;
    sc_nest of_head = sc_nest_of(&row, values);
    for (int i = 0; i < of_head.rank; i++)
        sc_nest_push(&cells, of_head.axes[i]);
    return cells;
}

void sc_lower_messages(sc_form *form, const sc_signature *signature, const sc_layout *target,
                       int axis)
{
    sc_layout values = signature->inputs[sc_values_input(form)], row = *target;
    if (sc_layout_elements(&values) == 0) /* The strides of an empty tensor were never checked. */
        memset(values.strides, 0, sizeof values.strides);
    form->has_messages = true;
    find_inputs(form, signature);
    form->source =
        (sc_coordinate){values.shape[axis], values.shape[axis] > 1 ? values.strides[axis] : 0};
    form->depth = 1;
    form->first_dim = axis;
    form->coordinates[0] = (sc_coordinate){target->shape[axis], target->strides[axis]};

    int64_t count = form->sources ? signature->inputs[form->sources].shape[0] : form->source.size;
    int64_t index_step = count > 1 ? signature->inputs[SC_IN_INDEX].strides[0] : 0;
    sc_nest_push(&form->positions, (sc_axis){count, {[SC_INDEX] = index_step}});
    row.shape[axis] = 1;
    form->slice =
        sc_layout_elements(target) > 0 ? cells_of(row, &values, form->heads) : (sc_nest){.rank = 1};
}
