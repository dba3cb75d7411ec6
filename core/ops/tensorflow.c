/* TensorFlow's operators, which treat a bad index as its CPU kernels do. */
#include "base/layout.h"
#include "engine/refusal.h"
#include "ops/framework.h"
#include "ops/registry.h"
#include "plan/copy.h"

#include <inttypes.h>

static const sc_choice policies[] = {
    {"ERROR", SC_BOUNDS_STRICT},
    {"IGNORE", SC_BOUNDS_SKIP},
    {"DEFAULT", SC_BOUNDS_STRICT},
    {"", SC_BOUNDS_STRICT},
    {NULL, 0},
};

/* These operators have no `reduce` for a message to blame, so their ports say what is defined. */
#define ADDED (SC_KNOWN_DTYPES & ~SC_FLOAT8_DTYPES)
#define SUBTRACTED (ADDED & ~SC_DTYPE_BIT(SC_BOOL))
#define ORDERED (ADDED & ~SC_DTYPE_BIT(SC_COMPLEX64) & ~SC_DTYPE_BIT(SC_COMPLEX128))

/* clang-format off */
#define POLICY {"bad_indices_policy", SC_VALUE_INT, SC_INT(SC_BOUNDS_STRICT), policies}
#define REQUIRED(name, kind) {name, kind, {SC_VALUE_NONE, {0}}, NULL}
#define SCATTER_PORTS(dtypes) \
    {{"tensor", dtypes, 0}, SC_INDEX_PORT("indices"), {"updates", dtypes, 0}}
/* clang-format on */

static const sc_attr policy_alone[] = {POLICY};

/* Scatters into a tensor */

static const sc_port replaced_inputs[] = SCATTER_PORTS(SC_KNOWN_DTYPES);
static const sc_port added_inputs[] = SCATTER_PORTS(ADDED);
static const sc_port subtracted_inputs[] = SCATTER_PORTS(SUBTRACTED);
static const sc_port ordered_inputs[] = SCATTER_PORTS(ORDERED);

static sc_status scatter(const sc_signature *given, sc_reduce reduce, sc_translation *call)
{
    /* TensorFlow's kernel reads a vector of indices as a list of rows, not as one tuple. */
    sc_layout *indices = &call->inputs[SC_IN_INDEX];
    int rank = call->inputs[SC_IN_TARGET].rank;
    if (indices->rank == 1 && rank > 0 && call->inputs[SC_IN_VALUES].rank == rank) {
        indices->rank = 2;
        indices->shape[1] = indices->strides[1] = 1;
    }
    return sc_set_scatter_attrs(call->attrs, reduce, given->attrs[0].as.integer);
}

static sc_status scatter_update(const sc_signature *given, sc_translation *call, sc_error *error)
{
    (void)error;
    return scatter(given, SC_REDUCE_NONE, call);
}

static sc_status scatter_add(const sc_signature *given, sc_translation *call, sc_error *error)
{
    (void)error;
    return scatter(given, SC_REDUCE_ADD, call);
}

static sc_status scatter_min(const sc_signature *given, sc_translation *call, sc_error *error)
{
    (void)error;
    return scatter(given, SC_REDUCE_MIN, call);
}

static sc_status scatter_max(const sc_signature *given, sc_translation *call, sc_error *error)
{
    (void)error;
    return scatter(given, SC_REDUCE_MAX, call);
}

/* Adds the negated updates, which gives the bits of a subtraction and needs no further kernels. */
static sc_status scatter_sub(const sc_signature *given, sc_translation *call, sc_error *error)
{
    call->inputs[SC_IN_VALUES] = sc_compacted(&given->inputs[SC_IN_VALUES]);
    call->sources[SC_IN_VALUES] = SC_FROM_PREPARE;
    return scatter_add(given, call, error);
}

/* Works on all the numbers in a 64-bit word at once. `signs` has the top bit of each. */
static void negate(uint64_t *words, int64_t count, sc_dtype dtype)
{
    int bits = 8 * (int)sc_dtype_alignment(dtype);
    uint64_t signs = UINT64_MAX / (UINT64_MAX >> (64 - bits)) << (bits - 1);
    bool is_integer = SC_DTYPE_BIT(dtype) & SC_INTEGER_DTYPES;
    for (int64_t i = 0; i < count; i++) {
        uint64_t word = words[i];
        words[i] = is_integer ? (signs - (word & ~signs)) ^ (~word & signs) : word ^ signs;
    }
}

static sc_status negate_updates(const sc_compute *given, const sc_compute *call, void *prepared,
                                sc_error *error)
{
    (void)error;
    const sc_layout *copy = &call->signature->inputs[SC_IN_VALUES];
    sc_copy(given, prepared, copy, given->inputs[SC_IN_VALUES],
            &given->signature->inputs[SC_IN_VALUES]);
    negate(prepared, sc_ceil_div(sc_layout_reach(copy), sizeof(uint64_t)), copy->dtype);
    return SC_OK;
}

/* Scatters into zeros */

static const sc_port sparse_inputs[] = {SC_INDEX_PORT("indices"), {"updates", ADDED, 0}};
static const sc_attr policy_and_shape[] = {POLICY, REQUIRED("shape", SC_VALUE_INTS)};
static const sc_port segment_inputs[] = {{"data", ADDED, 0}, SC_INDEX_PORT("segment_ids")};
static const sc_attr num_segments_alone[] = {REQUIRED("num_segments", SC_VALUE_INT)};

/* Makes input `values` the updates, the other one the index, and zeros of `shape` the target. */
static sc_status onto_zeros(const sc_signature *given, int values, size_t rank,
                            const int64_t *shape, const char *field, sc_translation *call,
                            sc_error *error)
{
    call->sources[SC_IN_TARGET] = SC_FROM_ZERO;
    call->sources[SC_IN_INDEX] = 1 - values;
    call->sources[SC_IN_VALUES] = values;
    call->inputs[SC_IN_INDEX] = given->inputs[1 - values];
    call->inputs[SC_IN_VALUES] = given->inputs[values];

    sc_layout *target = &call->inputs[SC_IN_TARGET];
    sc_error cause;
    if (sc_layout_init(target, given->inputs[values].dtype, (int)sc_min((int64_t)rank, INT32_MAX),
                       shape, &cause) != SC_OK)
        return SC_FAIL(error, SC_ERR_INVALID, field, "%s", cause.message);
    memset(target->strides, 0, sizeof target->strides);
    return SC_OK;
}

static sc_status scatter_nd(const sc_signature *given, sc_translation *call, sc_error *error)
{
    const sc_value *shape = &given->attrs[1];
    sc_status status =
        onto_zeros(given, 1, shape->as.ints.count, shape->as.ints.items, "shape", call, error);
    return status == SC_OK ? scatter_add(given, call, error) : status;
}

static sc_status segment_sum(const sc_signature *given, sc_translation *call, sc_error *error)
{
    const sc_layout *data = &given->inputs[0], *ids = &given->inputs[1];
    int64_t shape[1 + SC_MAX_RANK] = {given->attrs[0].as.integer};
    if (shape[0] < 0)
        return SC_FAIL(error, SC_ERR_INVALID, "num_segments",
                       "num_segments is %" PRId64 ", but it must be 0 or more", shape[0]);
    if (ids->rank > data->rank)
        return SC_FAIL(error, SC_ERR_INVALID, "segment_ids",
                       "segment_ids has rank %d, but data has only rank %d", ids->rank, data->rank);
    sc_status status = sc_verify_batch(given, ids->rank, error);
    if (status != SC_OK)
        return status;

    size_t inner = data->rank - ids->rank;
    memcpy(shape + 1, data->shape + ids->rank, inner * sizeof *shape);
    sc_set_slicing_attrs(call->attrs, (sc_slicing){0}, SC_REDUCE_ADD, SC_BOUNDS_SKIP);
    return onto_zeros(given, 0, 1 + inner, shape, "num_segments", call, error);
}

/* Only a negative id drops its row. */
static sc_status refuse_large_ids(const sc_compute *given, const sc_compute *call, void *prepared,
                                  sc_error *error)
{
    (void)prepared;
    sc_form form = {.depth = 1,
                    .coordinates = {{.size = given->signature->attrs[0].as.integer}},
                    .bounds = SC_BOUNDS_SKIP};
    return call->cache_valid ? SC_OK : sc_check_index(call, &form, error);
}

/* Gathers */

static const sc_port gather_inputs[] = {SC_TENSOR_PORT("params"), SC_INDEX_PORT("indices")};
static const sc_attr axis_and_batch_dims[] = {SC_INT_ATTR("axis", 0), SC_INT_ATTR("batch_dims", 0)};

static sc_status gather(const sc_signature *given, sc_translation *call, sc_error *error)
{
    sc_slicing slicing = {0};
    sc_status status = sc_read_axis(given, given->attrs[0].as.integer, &slicing.axis, error);
    if (status != SC_OK)
        return status;
    int64_t batch = given->attrs[1].as.integer;
    int rank = given->inputs[SC_IN_INDEX].rank;
    if (batch < -rank || batch > rank)
        return SC_FAIL(error, SC_ERR_INVALID, "batch_dims",
                       "batch_dims is %" PRId64 ", but indices has only rank %d", batch, rank);
    slicing.batch = (int)(batch < 0 ? batch + rank : batch);
    if (slicing.axis < slicing.batch)
        return SC_FAIL(error, SC_ERR_INVALID, "axis",
                       "axis is %" PRId64 ", but batch_dims is %" PRId64
                       ", so it must be at least %d",
                       given->attrs[0].as.integer, batch, slicing.batch);
    sc_set_slicing_attrs(call->attrs, slicing, SC_REDUCE_NONE, SC_BOUNDS_STRICT);
    return sc_verify_batch(given, slicing.batch, error);
}

static sc_status gather_nd(const sc_signature *given, sc_translation *call, sc_error *error)
{
    (void)error;
    call->attrs[0] = given->attrs[0];
    return SC_OK;
}

/* clang-format off */
const sc_framework sc_tensorflow_ops[] = {
    {SC_FRAMEWORK_OP("tf.TensorScatterUpdate", SC_OP_INPLACE, replaced_inputs, policy_alone,
         "ScatterNd as TensorFlow has it: the last of duplicate updates wins."),
     &sc_scatter_nd_op, scatter_update, .words = {{"input", "tensor"}}},
    {SC_FRAMEWORK_OP("tf.TensorScatterAdd", SC_OP_INPLACE, added_inputs, policy_alone,
         "ScatterNd as TensorFlow has it, adding the updates to tensor."),
     &sc_scatter_nd_op, scatter_add, .words = {{"input", "tensor"}}},
    {SC_FRAMEWORK_OP("tf.TensorScatterSub", SC_OP_INPLACE, subtracted_inputs, policy_alone,
         "ScatterNd as TensorFlow has it, subtracting the updates from tensor."),
     &sc_scatter_nd_op, scatter_sub, .words = {{"input", "tensor"}}, .prepare = negate_updates},
    {SC_FRAMEWORK_OP("tf.TensorScatterMin", SC_OP_INPLACE, ordered_inputs, policy_alone,
         "ScatterNd as TensorFlow has it, keeping the smallest value."),
     &sc_scatter_nd_op, scatter_min, .words = {{"input", "tensor"}}},
    {SC_FRAMEWORK_OP("tf.TensorScatterMax", SC_OP_INPLACE, ordered_inputs, policy_alone,
         "ScatterNd as TensorFlow has it, keeping the largest value."),
     &sc_scatter_nd_op, scatter_max, .words = {{"input", "tensor"}}},
    {SC_FRAMEWORK_OP("tf.ScatterNd", 0, sparse_inputs, policy_and_shape,
         "ScatterNd as TensorFlow has it, adding the updates to zeros of the given shape."),
     &sc_scatter_nd_op, scatter_nd, .words = {{"input", "out"}}},
    {SC_FRAMEWORK_OP("tf.UnsortedSegmentSum", 0, segment_inputs, num_segments_alone,
         "For each segment, the sum of the slices of data that have its id."),
     &sc_put_op, segment_sum, .words = {{"input", "out"}, {"indices", "segment_ids"}},
     .prepare = refuse_large_ids},
    {SC_FRAMEWORK_OP("tf.GatherV2", 0, gather_inputs, axis_and_batch_dims,
         "The slices of params along axis that indices names, for each position along the first "
         "batch_dims axes."),
     &sc_take_op, gather, .words = {{"input", "params"}, {"dim", "axis"}}},
    {SC_FRAMEWORK_OP("tf.GatherNd", 0, gather_inputs, policy_alone,
         "GatherNd as TensorFlow has it."),
     &sc_gather_nd_op, gather_nd, .words = {{"input", "params"}}},
    {.base = NULL},
};
/* clang-format on */
