/* IndexSelect, Contains, IndexReduce and SegmentReduce. */
#include "ops/framework.h"
#include "ops/indexed.h"
#include "ops/messages.h"
#include "ops/registry.h"

/* clang-format off */
#define ATTR_DIM {"dim", SC_VALUE_INT, SC_INT(0), NULL}
#define ATTR_REDUCE {"reduce", SC_VALUE_INT, SC_INT(SC_REDUCE_ADD), sc_reduce_choices}
#define WEIGHTS_PORT SC_WEIGHTS_PORT(SC_KNOWN_DTYPES & ~SC_FLOAT8_DTYPES)
/* clang-format on */

enum { DIM }; /* the first attribute of those that have it */

static int axis_of(const sc_signature *signature)
{
    int64_t dim = signature->attrs[DIM].as.integer;
    return (int)(dim < 0 ? dim + signature->inputs[0].rank : dim);
}

/* The last attribute of each is padding_id. */
static sc_status verify_rows(const sc_signature *signature, int64_t dim, sc_error *error)
{
    sc_status status = sc_verify_row_axis(signature, dim, error);
    int padding = (int)signature->op->attr_count - 1;
    return status == SC_OK ? sc_verify_unpadded(signature, padding, error) : status;
}

static sc_status verify_dim(const sc_signature *signature, sc_error *error)
{
    return verify_rows(signature, signature->attrs[DIM].as.integer, error);
}

/* IndexSelect */

static const sc_port select_inputs[] = {
    [SC_IN_TARGET] = {"self", SC_KNOWN_DTYPES, 0},
    [SC_IN_INDEX] = {"index", SC_INTEGER_DTYPES, SC_PORT_CACHED},
};

enum { SELECT_BOUNDS = 1, SELECT_MISSING, SELECT_PADDING };
static const sc_attr select_attrs[] = {ATTR_DIM, SC_ATTR_BOUNDS, SC_ATTR_MISSING, SC_ATTR_PADDING};

static sc_status infer_selected(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    const sc_layout *self = &signature->inputs[SC_IN_TARGET];
    const sc_layout *index = &signature->inputs[SC_IN_INDEX];
    if (self->rank - 1 + index->rank > SC_MAX_RANK)
        return SC_FAIL(error, SC_ERR_INVALID, "index",
                       "index has rank %d, so the result would have %d, but the most is %d",
                       index->rank, self->rank - 1 + index->rank, SC_MAX_RANK);
    return sc_infer_slices(self, index, (sc_slicing){.axis = axis_of(signature)}, output, error);
}

static sc_status tile_select(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_form form = {.gathers = true, .bounds = signature->attrs[SELECT_BOUNDS].as.integer};
    sc_lower_slices(&form, &signature->inputs[SC_IN_TARGET], &signature->inputs[SC_IN_INDEX],
                    (sc_slicing){.axis = axis_of(signature)}, signature->output);
    sc_program_tile(signature, &form, tiling);
    return SC_OK;
}

const sc_op sc_index_select_op = {
    SC_ENGINE_OP("IndexSelect", 0, select_inputs, select_attrs),
    .summary = "The rows of self along dim that index names.",
    .verify = verify_dim,
    .infer_shape = infer_selected,
    .tiling = tile_select,
};

/* Contains: selects from one true that is broadcast, where a skipped index gives false. */

static const sc_port contains_inputs[] = {SC_TENSOR_PORT("table"), SC_INDEX_PORT("index")};
static const sc_attr contains_attrs[] = {SC_ATTR_PADDING};

static sc_status translate_contains(const sc_signature *given, sc_translation *call,
                                    sc_error *error)
{
    call->inputs[SC_IN_TARGET] = (sc_layout){SC_BOOL, 1, {given->inputs[0].shape[0]}, {0}};
    call->sources[SC_IN_TARGET] = SC_FROM_PREPARE;
    call->attrs[DIM] = (sc_value)SC_INT(0);
    call->attrs[SELECT_BOUNDS] = (sc_value)SC_INT(SC_BOUNDS_SKIP);
    call->attrs[SELECT_PADDING] = given->attrs[0];
    return sc_verify_row_axis(given, 0, error);
}

static sc_status prepare_true(const sc_compute *given, const sc_compute *call, void *prepared,
                              sc_error *error)
{
    (void)given, (void)error;
    if (call->signature->inputs[SC_IN_TARGET].shape[0] > 0)
        *(bool *)prepared = true;
    return SC_OK;
}

const sc_framework sc_contains_op = {
    SC_FRAMEWORK_OP("Contains", 0, contains_inputs, contains_attrs,
                    "For each element of index, whether table has that row."),
    &sc_index_select_op, translate_contains, .prepare = prepare_true};

/* IndexReduce */

enum { INDEX_SOURCES = SC_IN_VALUES + 1, INDEX_WEIGHTS };
static const sc_port index_inputs[] = {
    [SC_IN_TARGET] = {"self", SC_KNOWN_DTYPES, 0},
    [SC_IN_INDEX] = {"index", SC_INTEGER_DTYPES, SC_PORT_CACHED},
    [SC_IN_VALUES] = {"src", SC_KNOWN_DTYPES, 0},
    [INDEX_SOURCES] = SC_SOURCES_PORT("src_index"),
    [INDEX_WEIGHTS] = WEIGHTS_PORT,
};

enum { INDEX_REDUCE = 1, INDEX_INCLUDE_SELF, INDEX_BOUNDS };
static const sc_attr index_attrs[] = {ATTR_DIM,       ATTR_REDUCE,     SC_ATTR_INCLUDE_SELF,
                                      SC_ATTR_BOUNDS, SC_ATTR_MISSING, SC_ATTR_PADDING};

static sc_status verify_index(const sc_signature *signature, sc_error *error)
{
    sc_status status = verify_dim(signature, error);
    if (status == SC_OK)
        status = sc_verify_reduction(signature, signature->attrs[INDEX_REDUCE].as.integer, error);
    if (status == SC_OK)
        status = sc_verify_messages(signature, false, axis_of(signature), error);
    return status;
}

static sc_status tile_index(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_form form = {.reduce = signature->attrs[INDEX_REDUCE].as.integer,
                    .include_self = signature->attrs[INDEX_INCLUDE_SELF].as.boolean,
                    .bounds = signature->attrs[INDEX_BOUNDS].as.integer,
                    .passes = 2};
    if (signature->absent == (1U << INDEX_SOURCES | 1U << INDEX_WEIGHTS)) /* a plain scatter */
        sc_lower_slices(&form, signature->output, &signature->inputs[SC_IN_INDEX],
                        (sc_slicing){.axis = axis_of(signature)}, &signature->inputs[SC_IN_VALUES]);
    else
        sc_lower_messages(&form, signature, signature->output, axis_of(signature));
    sc_program_tile(signature, &form, tiling);
    return SC_OK;
}

const sc_op sc_index_reduce_op = {
    SC_ENGINE_OP("IndexReduce", SC_OP_INPLACE, index_inputs, index_attrs),
    .summary = "A copy of self in which, for each e in order, row index[e] takes message e: row "
               "src_index[e] of src, or else row e, times weights[e] if given. Weights of "
               "[messages, heads] scale each head of a src of [rows, heads, ...].",
    .verify = verify_index,
    .infer_shape = sc_infer_like_target,
    .tiling = tile_index,
};

/* SegmentReduce */

enum {
    SEGMENT_VALUES = SC_IN_TARGET,
    SEGMENT_OFFSETS = SC_IN_INDEX,
    SEGMENT_SOURCES,
    SEGMENT_WEIGHTS
};
static const sc_port segment_inputs[] = {
    [SEGMENT_VALUES] = {"src", SC_KNOWN_DTYPES, 0},
    [SEGMENT_OFFSETS] = {"offsets", SC_INTEGER_DTYPES, SC_PORT_CACHED},
    [SEGMENT_SOURCES] = SC_SOURCES_PORT("src_index"),
    [SEGMENT_WEIGHTS] = WEIGHTS_PORT,
};

enum { SEGMENT_REDUCE, SEGMENT_BOUNDS };
static const sc_attr segment_attrs[] = {ATTR_REDUCE, SC_ATTR_BOUNDS, SC_ATTR_MISSING,
                                        SC_ATTR_PADDING};

static sc_status verify_segments(const sc_signature *signature, sc_error *error)
{
    sc_status status = verify_rows(signature, 0, error);
    if (status == SC_OK)
        status = sc_verify_defined(signature->attrs[SEGMENT_REDUCE].as.integer,
                                   signature->inputs[SEGMENT_VALUES].dtype, error);
    if (status == SC_OK)
        status = sc_verify_messages(signature, true, 0, error);
    if (status == SC_OK && signature->inputs[SEGMENT_OFFSETS].shape[0] == 0)
        return SC_FAIL(error, SC_ERR_INVALID, "offsets",
                       "offsets is empty, but it needs one element more than there are segments");
    return status;
}

static sc_status infer_segments(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[SEGMENT_VALUES];
    output->shape[0] = signature->inputs[SEGMENT_OFFSETS].shape[0] - 1;
    return SC_OK;
}

static sc_status tile_segments(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_form form = {.reduce = signature->attrs[SEGMENT_REDUCE].as.integer,
                    .bounds = signature->attrs[SEGMENT_BOUNDS].as.integer,
                    .by_offsets = true,
                    .passes = 1};
    sc_lower_messages(&form, signature, signature->output, 0);
    sc_program_tile(signature, &form, tiling);
    return SC_OK;
}

const sc_op sc_segment_reduce_op = {
    SC_ENGINE_OP("SegmentReduce", 0, segment_inputs, segment_attrs),
    .summary = "Row i reduces the messages from offsets[i] up to offsets[i + 1]. Message e is row "
               "src_index[e] of src, or else row e, times weights[e] if given. Weights of "
               "[messages, heads] scale each head of a src of [rows, heads, ...].",
    .verify = verify_segments,
    .infer_shape = infer_segments,
    .tiling = tile_segments,
};
