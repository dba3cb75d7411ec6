/* IndexSelect, IndexReduce and SegmentReduce. */
#include "engine/program.h"
#include "ops/indexed.h"
#include "ops/messages.h"
#include "ops/registry.h"
#include "rows/reduce.h"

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

static sc_status verify_dim(const sc_signature *signature, sc_error *error)
{
    return sc_verify_row_axis(signature, signature->attrs[DIM].as.integer, error);
}

/* IndexSelect */

static const sc_port select_inputs[] = {
    [SC_IN_TARGET] = {"self", SC_KNOWN_DTYPES, 0},
    [SC_IN_INDEX] = {"index", SC_INTEGER_DTYPES, SC_PORT_CACHED},
};

enum { SELECT_BOUNDS = 1 };
static const sc_attr select_attrs[] = {ATTR_DIM, SC_ATTR_BOUNDS};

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
    .abi_version = SC_OP_ABI_VERSION,
    .flags = SC_OP_DIRECT | SC_OP_YIELDS,
    .name = "IndexSelect",
    .summary = "The rows of self along dim that index names.",
    .inputs = select_inputs,
    .input_count = SC_COUNT_OF(select_inputs),
    .output = {"out", SC_KNOWN_DTYPES, 0},
    .attrs = select_attrs,
    .attr_count = SC_COUNT_OF(select_attrs),
    .state_size = sizeof(sc_program),
    .verify = verify_dim,
    .infer_shape = infer_selected,
    .tiling = tile_select,
    .compute = sc_program_run,
};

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
static const sc_attr index_attrs[] = {ATTR_DIM, ATTR_REDUCE, SC_ATTR_INCLUDE_SELF, SC_ATTR_BOUNDS};

static sc_roles index_roles(const sc_signature *signature)
{
    return sc_given_roles(signature, (sc_roles){SC_IN_TARGET, SC_IN_INDEX, SC_ABSENT, SC_IN_VALUES,
                                                INDEX_SOURCES, INDEX_WEIGHTS});
}

/* Whether the messages are just the rows of src, which makes the call an ordinary scatter. */
static bool is_scatter(const sc_signature *signature)
{
    sc_roles roles = index_roles(signature);
    return roles.sources == SC_ABSENT && roles.weights == SC_ABSENT;
}

static sc_status verify_index(const sc_signature *signature, sc_error *error)
{
    sc_status status = verify_dim(signature, error);
    if (status == SC_OK)
        status = sc_verify_reduction(signature, signature->attrs[INDEX_REDUCE].as.integer, error);
    if (status == SC_OK)
        status = sc_verify_messages(signature, index_roles(signature), axis_of(signature), error);
    return status;
}

static sc_status tile_index(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_form form = {.reduce = signature->attrs[INDEX_REDUCE].as.integer,
                    .include_self = signature->attrs[INDEX_INCLUDE_SELF].as.boolean,
                    .bounds = signature->attrs[INDEX_BOUNDS].as.integer};
    if (is_scatter(signature)) {
        sc_lower_slices(&form, signature->output, &signature->inputs[SC_IN_INDEX],
                        (sc_slicing){.axis = axis_of(signature)}, &signature->inputs[SC_IN_VALUES]);
        sc_program_tile(signature, &form, tiling);
        return SC_OK;
    }
    sc_messages *messages = tiling->state;
    *messages = (sc_messages){.roles = index_roles(signature),
                              .axis = axis_of(signature),
                              .reduce = form.reduce,
                              .resumes = form.include_self,
                              .bounds = form.bounds};
    sc_messages_tile(messages, signature, 2, tiling);
    return SC_OK;
}

static sc_status compute_index(const sc_compute *compute, sc_error *error)
{
    return (is_scatter(compute->signature) ? sc_program_run : sc_reduce_messages)(compute, error);
}

_Static_assert(sizeof(sc_program) >= sizeof(sc_messages), "IndexReduce's state is either");

const sc_op sc_index_reduce_op = {
    .abi_version = SC_OP_ABI_VERSION,
    .flags = SC_OP_INPLACE | SC_OP_DIRECT | SC_OP_YIELDS,
    .name = "IndexReduce",
    .summary = "A copy of self in which, for each e in order, row index[e] takes message e: row "
               "src_index[e] of src, or else row e, times weights[e] if given.",
    .inputs = index_inputs,
    .input_count = SC_COUNT_OF(index_inputs),
    .output = {"out", SC_KNOWN_DTYPES, 0},
    .attrs = index_attrs,
    .attr_count = SC_COUNT_OF(index_attrs),
    .state_size = sizeof(sc_program),
    .verify = verify_index,
    .infer_shape = sc_infer_like_target,
    .tiling = tile_index,
    .compute = compute_index,
};

/* SegmentReduce */

enum { SEGMENT_VALUES, SEGMENT_OFFSETS, SEGMENT_SOURCES, SEGMENT_WEIGHTS };
static const sc_port segment_inputs[] = {
    [SEGMENT_VALUES] = {"src", SC_KNOWN_DTYPES, 0},
    [SEGMENT_OFFSETS] = {"offsets", SC_INTEGER_DTYPES, SC_PORT_CACHED},
    [SEGMENT_SOURCES] = SC_SOURCES_PORT("src_index"),
    [SEGMENT_WEIGHTS] = WEIGHTS_PORT,
};

enum { SEGMENT_REDUCE, SEGMENT_BOUNDS };
static const sc_attr segment_attrs[] = {ATTR_REDUCE, SC_ATTR_BOUNDS};

static sc_roles segment_roles(const sc_signature *signature)
{
    return sc_given_roles(signature, (sc_roles){SC_ABSENT, SC_ABSENT, SEGMENT_OFFSETS,
                                                SEGMENT_VALUES, SEGMENT_SOURCES, SEGMENT_WEIGHTS});
}

static sc_status verify_segments(const sc_signature *signature, sc_error *error)
{
    sc_status status = sc_verify_row_axis(signature, 0, error);
    if (status == SC_OK)
        status = sc_verify_defined(signature->attrs[SEGMENT_REDUCE].as.integer,
                                   signature->inputs[SEGMENT_VALUES].dtype, error);
    if (status == SC_OK)
        status = sc_verify_messages(signature, segment_roles(signature), 0, error);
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
    sc_messages *messages = tiling->state;
    *messages = (sc_messages){.roles = segment_roles(signature),
                              .reduce = signature->attrs[SEGMENT_REDUCE].as.integer,
                              .bounds = signature->attrs[SEGMENT_BOUNDS].as.integer};
    sc_messages_tile(messages, signature, 1, tiling);
    return SC_OK;
}

const sc_op sc_segment_reduce_op = {
    .abi_version = SC_OP_ABI_VERSION,
    .flags = SC_OP_DIRECT | SC_OP_YIELDS,
    .name = "SegmentReduce",
    .summary = "Row i reduces the messages from offsets[i] up to offsets[i + 1]. Message e is row "
               "src_index[e] of src, or else row e, times weights[e] if given.",
    .inputs = segment_inputs,
    .input_count = SC_COUNT_OF(segment_inputs),
    .output = {"out", SC_KNOWN_DTYPES, 0},
    .attrs = segment_attrs,
    .attr_count = SC_COUNT_OF(segment_attrs),
    .state_size = sizeof(sc_messages),
    .verify = verify_segments,
    .infer_shape = infer_segments,
    .tiling = tile_segments,
    .compute = sc_reduce_messages,
};
