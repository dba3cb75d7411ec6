/* ONNX's operators. A negative index counts from the end. */
#include "base/element.h"
#include "base/layout.h"
#include "ops/framework.h"
#include "ops/registry.h"

#include <inttypes.h>

/* Scatters */

static const sc_choice reductions[] = {
    {"none", SC_REDUCE_NONE},
    {"add", SC_REDUCE_ADD},
    {"mul", SC_REDUCE_MUL},
    {"max", SC_REDUCE_MAX},
    {"min", SC_REDUCE_MIN},
    {"mean", SC_REDUCE_MEAN},
    {NULL, 0},
};

/* clang-format off */
#define REDUCTION {"reduction", SC_VALUE_INT, SC_INT(SC_REDUCE_NONE), reductions}
/* clang-format on */

static const sc_port scatter_inputs[] = {SC_TENSOR_PORT("data"), SC_INDEX_PORT("indices"),
                                         SC_TENSOR_PORT("updates")};
static const sc_attr axis_and_reduction[] = {SC_INT_ATTR("axis", 0), REDUCTION};
static const sc_attr reduction_alone[] = {REDUCTION};
static const sc_attr axis_alone[] = {SC_INT_ATTR("axis", 0)};

/* Scatter is the old name of ScatterElements, from before it had a reduction. */
static sc_status scatter_elements(const sc_signature *given, sc_translation *call, sc_error *error)
{
    const sc_layout *indices = &given->inputs[SC_IN_INDEX], *updates = &given->inputs[SC_IN_VALUES];
    if (!sc_layout_same_shape(updates, indices))
        return SC_FAIL(error, SC_ERR_INVALID, "updates",
                       "updates has shape %s, but it must have the shape of indices, %s",
                       sc_shape_text_of(updates->rank, updates->shape).text,
                       sc_shape_text_of(indices->rank, indices->shape).text);
    int64_t reduce = given->op->attr_count > 1 ? given->attrs[1].as.integer : SC_REDUCE_NONE;
    call->attrs[0] = given->attrs[0];
    return sc_set_scatter_attrs(call->attrs + 1, reduce, SC_BOUNDS_WRAP);
}

static sc_status scatter_nd(const sc_signature *given, sc_translation *call, sc_error *error)
{
    (void)error;
    return sc_set_scatter_attrs(call->attrs, given->attrs[0].as.integer, SC_BOUNDS_WRAP);
}

/* Gathers */

static const sc_port gather_inputs[] = {SC_TENSOR_PORT("data"), SC_INDEX_PORT("indices")};
static const sc_attr batch_dims_alone[] = {SC_INT_ATTR("batch_dims", 0)};

static sc_status gather_elements(const sc_signature *given, sc_translation *call, sc_error *error)
{
    (void)error;
    call->attrs[0] = given->attrs[0];
    call->attrs[1] = (sc_value)SC_INT(SC_BOUNDS_WRAP);
    return SC_OK;
}

static sc_status gather(const sc_signature *given, sc_translation *call, sc_error *error)
{
    sc_slicing slicing = {0};
    sc_status status = sc_read_axis(given, given->attrs[0].as.integer, &slicing.axis, error);
    sc_set_slicing_attrs(call->attrs, slicing, SC_REDUCE_NONE, SC_BOUNDS_WRAP);
    return status;
}

static sc_status gather_nd(const sc_signature *given, sc_translation *call, sc_error *error)
{
    int64_t batch = given->attrs[0].as.integer;
    int data_rank = given->inputs[SC_IN_TARGET].rank, index_rank = given->inputs[SC_IN_INDEX].rank;
    if (batch != 0 && (batch < 0 || batch >= sc_min(data_rank, index_rank)))
        return SC_FAIL(error, SC_ERR_INVALID, "batch_dims",
                       "batch_dims is %" PRId64 ", but it must be 0 or more, and less than the "
                       "ranks of data and indices, %d and %d",
                       batch, data_rank, index_rank);
    sc_set_slicing_attrs(call->attrs, (sc_slicing){(int)batch, (int)batch, true}, SC_REDUCE_NONE,
                         SC_BOUNDS_WRAP);
    return sc_verify_batch(given, (int)batch, error);
}

/*
 * TensorScatter writes a run of slices into each sample of a cache. It becomes a scatter whose
 * index, of shape [samples, run length], is spelled out in the workspace.
 */

enum { CACHE, UPDATE, WRITE_INDICES };
enum { SEQUENCE_AXIS, MODE };
enum { LINEAR, CIRCULAR };

static const sc_choice modes[] = {{"linear", LINEAR}, {"circular", CIRCULAR}, {NULL, 0}};
static const sc_port cache_inputs[] = {
    SC_TENSOR_PORT("past_cache"),
    SC_TENSOR_PORT("update"),
    {"write_indices", SC_INTEGER_DTYPES, SC_PORT_CACHED | SC_PORT_OPTIONAL},
};
static const sc_attr cache_attrs[] = {SC_INT_ATTR("axis", -2),
                                      {"mode", SC_VALUE_INT, SC_INT(LINEAR), modes}};

static bool has_write_indices(const sc_signature *given)
{
    return !(given->absent >> WRITE_INDICES & 1);
}

static sc_status verify_cache_shapes(const sc_signature *given, int axis, sc_error *error)
{
    const sc_layout *cache = &given->inputs[CACHE], *update = &given->inputs[UPDATE];
    const sc_layout *starts = &given->inputs[WRITE_INDICES];
    if (axis == 0)
        return SC_FAIL(error, SC_ERR_INVALID, "axis",
                       "axis is %" PRId64 ", but that is the batch axis of past_cache",
                       given->attrs[SEQUENCE_AXIS].as.integer);
    sc_layout expected = *cache;
    if (update->rank == cache->rank)
        expected.shape[axis] = sc_min(update->shape[axis], cache->shape[axis]);
    if (!sc_layout_same_shape(update, &expected))
        return SC_FAIL(error, SC_ERR_INVALID, "update",
                       "update has shape %s, but it must have the shape of past_cache, %s, or be "
                       "shorter along axis %d",
                       sc_shape_text_of(update->rank, update->shape).text,
                       sc_shape_text_of(cache->rank, cache->shape).text, axis);
    if (has_write_indices(given) && (starts->rank != 1 || starts->shape[0] != cache->shape[0]))
        return SC_FAIL(error, SC_ERR_INVALID, "write_indices",
                       "write_indices has shape %s, but it must be [%" PRId64
                       "], one index for each sample of past_cache",
                       sc_shape_text_of(starts->rank, starts->shape).text, cache->shape[0]);
    return SC_OK;
}

static sc_status tensor_scatter(const sc_signature *given, sc_translation *call, sc_error *error)
{
    sc_slicing slicing = {.batch = 1};
    sc_status status =
        sc_read_axis(given, given->attrs[SEQUENCE_AXIS].as.integer, &slicing.axis, error);
    if (status == SC_OK)
        status = verify_cache_shapes(given, slicing.axis, error);
    if (status != SC_OK)
        return status;

    const sc_layout *update = &given->inputs[UPDATE];
    call->inputs[SC_IN_VALUES] = *update;
    call->sources[SC_IN_VALUES] = UPDATE;
    call->sources[SC_IN_INDEX] = SC_FROM_PREPARE;
    sc_set_slicing_attrs(call->attrs, slicing, SC_REDUCE_NONE, SC_BOUNDS_STRICT);
    return sc_layout_init(&call->inputs[SC_IN_INDEX], SC_INT64, 2,
                          (int64_t[]){update->shape[0], update->shape[slicing.axis]}, error);
}

static long double write_index(const sc_compute *given, int64_t sample)
{
    const sc_layout *starts = &given->signature->inputs[WRITE_INDICES];
    const char *first = given->inputs[WRITE_INDICES];
    if (!has_write_indices(given->signature))
        return 0;
    return sc_element_value(starts->dtype,
                            first + sample * starts->strides[0] * sc_dtypes[starts->dtype].size);
}

static sc_status spell_out_runs(const sc_compute *given, const sc_compute *call, void *prepared,
                                sc_error *error)
{
    const sc_signature *signature = given->signature;
    const int64_t *shape = call->signature->inputs[SC_IN_INDEX].shape;
    int axis = 0;
    sc_read_axis(signature, signature->attrs[SEQUENCE_AXIS].as.integer, &axis, NULL);
    int64_t size = signature->inputs[CACHE].shape[axis], length = shape[1];
    bool circular = signature->attrs[MODE].as.integer == CIRCULAR;

    int64_t *index = prepared;
    for (int64_t sample = 0; sample < shape[0] && length > 0; sample++) {
        long double start = write_index(given, sample);
        if (circular ? start > INT64_MAX : start < 0 || start > size - length)
            return SC_FAIL(error, SC_ERR_INVALID, "write_indices",
                           "write_indices[%" PRId64 "] is %.0Lf, but past_cache has size %" PRId64
                           " along axis %d, of which update takes %" PRId64,
                           sample, start, size, axis, length);
        int64_t at = (int64_t)start % size;
        at += at < 0 ? size : 0;
        for (int64_t i = 0; i < length; i++, at = at + 1 == size ? 0 : at + 1)
            *index++ = at;
    }
    return SC_OK;
}

/* clang-format off */
#define ALONG_WORDS {"self", "data"}, {"index", "indices"}, {"dim", "axis"}
#define SLICE_WORDS {"input", "data"}, {"dim", "axis"}

const sc_framework sc_onnx_ops[] = {
    {SC_FRAMEWORK_OP("onnx.ScatterElements", SC_OP_INPLACE, scatter_inputs, axis_and_reduction,
         "Scatter as ONNX has it: negative indices count from the end."),
     &sc_scatter_op, scatter_elements,
     .words = {ALONG_WORDS, {"src", "updates"}, {"reduce", "reduction"}}},
    {SC_FRAMEWORK_OP("onnx.ScatterND", SC_OP_INPLACE, scatter_inputs, reduction_alone,
         "ScatterNd as ONNX has it: negative indices count from the end."),
     &sc_scatter_nd_op, scatter_nd, .words = {SLICE_WORDS, {"reduce", "reduction"}}},
    {SC_FRAMEWORK_OP("onnx.GatherElements", 0, gather_inputs, axis_alone,
         "Gather as ONNX has it: negative indices count from the end."),
     &sc_gather_op, gather_elements, .words = {ALONG_WORDS}},
    {SC_FRAMEWORK_OP("onnx.Gather", 0, gather_inputs, axis_alone,
         "The slices of data along axis that indices names, as numpy.take has it."),
     &sc_take_op, gather, .words = {SLICE_WORDS}},
    {SC_FRAMEWORK_OP("onnx.GatherND", 0, gather_inputs, batch_dims_alone,
         "GatherNd as ONNX has it, for each position along the first batch_dims axes."),
     &sc_take_op, gather_nd, .words = {SLICE_WORDS}},
    {SC_FRAMEWORK_OP("onnx.Scatter", SC_OP_INPLACE, scatter_inputs, axis_alone,
         "The old name of onnx.ScatterElements, without a reduction."),
     &sc_scatter_op, scatter_elements, .words = {ALONG_WORDS, {"src", "updates"}}},
    {SC_FRAMEWORK_OP("onnx.TensorScatter", SC_OP_INPLACE, cache_inputs, cache_attrs,
         "A copy of past_cache in which each sample takes its part of update along axis, starting "
         "at its entry of write_indices."),
     &sc_put_op, tensor_scatter, .words = {{"input", "past_cache"}, {"updates", "update"}},
     .prepare = spell_out_runs},
    {.base = NULL},
};
/* clang-format on */
