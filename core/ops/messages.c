#include "ops/messages.h"

#include "base/layout.h"

#include <inttypes.h>

static const char *name_of(const sc_signature *signature, int input)
{
    return signature->op->inputs[input].name;
}

sc_roles sc_given_roles(const sc_signature *signature, sc_roles roles)
{
    if (signature->absent >> roles.sources & 1)
        roles.sources = SC_ABSENT;
    if (signature->absent >> roles.weights & 1)
        roles.weights = SC_ABSENT;
    return roles;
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

static sc_status verify_row_shape(const sc_signature *signature, sc_roles roles, int axis,
                                  sc_error *error)
{
    const sc_layout *target = &signature->inputs[roles.target];
    const sc_layout *values = &signature->inputs[roles.values];
    sc_layout wanted = *target;
    wanted.shape[axis] = values->shape[axis];
    if (sc_layout_same_shape(values, &wanted))
        return SC_OK;
    const char *name = name_of(signature, roles.values);
    return SC_FAIL(error, SC_ERR_INVALID, name,
                   "%s has shape %s, but %s has %s; they may differ only along dim %d", name,
                   sc_shape_text_of(values->rank, values->shape).text,
                   name_of(signature, roles.target),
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
static sc_status verify_length(const sc_signature *signature, sc_roles roles, int axis, int input,
                               sc_error *error)
{
    bool by_row = roles.sources == SC_ABSENT;
    int counted = by_row ? roles.values : roles.sources;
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

static sc_status verify_weights(const sc_signature *signature, sc_roles roles, sc_error *error)
{
    sc_dtype given = signature->inputs[roles.weights].dtype;
    sc_dtype wanted = signature->inputs[roles.values].dtype;
    if (given == wanted)
        return SC_OK;
    return SC_FAIL(error, SC_ERR_INVALID, "weights",
                   "weights has dtype %s, but it must have the dtype of %s, %s",
                   sc_dtype_name(given), name_of(signature, roles.values), sc_dtype_name(wanted));
}

sc_status sc_verify_messages(const sc_signature *signature, sc_roles roles, int axis,
                             sc_error *error)
{
    sc_status status = SC_OK;
    if (roles.target != SC_ABSENT)
        status = verify_row_shape(signature, roles, axis, error);
    if (status == SC_OK && roles.target != SC_ABSENT)
        status = verify_size(signature, roles.target, axis, error);
    if (status == SC_OK)
        status = verify_size(signature, roles.values, axis, error);

    const int vectors[] = {roles.offsets, roles.sources, roles.index, roles.weights};
    for (const int *input = vectors; input < vectors + SC_COUNT_OF(vectors); input++) {
        if (status == SC_OK && *input != SC_ABSENT)
            status = verify_vector(signature, *input, error);
        if (status == SC_OK && *input != SC_ABSENT && *input != roles.offsets)
            status = verify_length(signature, roles, axis, *input, error);
    }
    return status == SC_OK && roles.weights != SC_ABSENT ? verify_weights(signature, roles, error)
                                                         : status;
}
