/* SparseSgd, SparseAdagrad and SparseAdam. */
#include "base/layout.h"
#include "engine/step.h"
#include "ops/indexed.h"
#include "ops/messages.h"
#include "ops/registry.h"
#include "plan/plan.h"

#include <float.h>
#include <inttypes.h>

#define STATE_DTYPES (SC_DTYPE_BIT(SC_FLOAT32) | SC_DTYPE_BIT(SC_FLOAT64))
#define TABLE_DTYPES (STATE_DTYPES | SC_DTYPE_BIT(SC_FLOAT16) | SC_DTYPE_BIT(SC_BFLOAT16))

/* Every optimiser's inputs are these three, its state, and the two optional ones. */
enum {
    TABLE = SC_IN_TARGET,
    INDEX = SC_IN_INDEX,
    GRAD = SC_IN_VALUES,
    FIRST_STATE,
    ADAM_STEP = FIRST_STATE + 2
};

/* Every optimiser's attributes are the first few of these. Adagrad's last is its own. */
enum { LR, BOUNDS, MISSING, PADDING, WRITES, EPS, BETA1, BETA2, ROWWISE = BETA1 };

/* clang-format off */
#define PORTS(...) {{"table", TABLE_DTYPES, SC_PORT_WRITTEN}, \
    {"index", SC_INTEGER_DTYPES, SC_PORT_CACHED}, {"grad", TABLE_DTYPES, 0}, \
    __VA_ARGS__ SC_SOURCES_PORT("grad_index"), SC_WEIGHTS_PORT(TABLE_DTYPES)}
/* A daemon fills in a state that is left out, from the table's parts. */
#define STATE(name, dtypes) {name, dtypes, SC_PORT_WRITTEN | SC_PORT_OPTIONAL}
#define NUMBER(name, fallback) {name, SC_VALUE_FLOAT, SC_FLOAT(fallback), NULL}
#define ATTRS {"lr", SC_VALUE_FLOAT, {SC_VALUE_NONE, {0}}, NULL}, SC_ATTR_BOUNDS, SC_ATTR_MISSING, \
    SC_ATTR_PADDING, {"writes", SC_VALUE_INT, SC_UNSET, NULL}

static const sc_port sgd_inputs[] = PORTS();
static const sc_port adagrad_inputs[] = PORTS(STATE("state", STATE_DTYPES),);
static const sc_port adam_inputs[] =
    PORTS(STATE("m", STATE_DTYPES), STATE("v", STATE_DTYPES), STATE("step", SC_DTYPE_BIT(SC_INT64)),);

static const sc_attr sgd_attrs[] = {ATTRS};
static const sc_attr adagrad_attrs[] = {ATTRS, NUMBER("eps", 1e-10),
                                        {"rowwise", SC_VALUE_BOOL, SC_BOOLEAN(false), NULL}};
static const sc_attr adam_attrs[] = {ATTRS, NUMBER("eps", 1e-8),
                                     NUMBER("beta1", 0.9), NUMBER("beta2", 0.999)};
/* clang-format on */

static sc_optimiser optimiser_of(const sc_signature *signature)
{
    if (signature->op != &sc_sparse_adagrad_op)
        return signature->op == &sc_sparse_adam_op ? SC_ADAM : SC_SGD;
    bool by_row = signature->inputs[FIRST_STATE].rank == 1 || signature->attrs[ROWWISE].as.boolean;
    return by_row && signature->inputs[TABLE].rank > 1 ? SC_ROW_ADAGRAD : SC_ADAGRAD;
}

static const int state_counts[SC_OPTIMISERS] = {
    [SC_ADAGRAD] = 1, [SC_ROW_ADAGRAD] = 1, [SC_ADAM] = 2};

static sc_dtype wide_dtype(const sc_signature *signature)
{
    sc_dtype dtype = signature->inputs[TABLE].dtype;
    return sc_is_half(dtype) ? SC_FLOAT32 : dtype;
}

/* Phase one */

static sc_status verify_numbers(const sc_signature *signature, sc_error *error)
{
    double most = wide_dtype(signature) == SC_FLOAT32 ? FLT_MAX : DBL_MAX;
    const struct {
        double least, most;
        const char *rule;
    } ranges[] = {
        [LR] = {-most, most, "finite in the type that the step is computed in"},
        [EPS] = {0, most, "finite, and 0 or more"},
        [BETA1] = {0, 1 - DBL_EPSILON / 2, "in [0, 1)"},
        [BETA2] = {0, 1 - DBL_EPSILON / 2, "in [0, 1)"},
    };
    for (size_t i = 0; i < signature->op->attr_count; i++) {
        const char *name = signature->op->attrs[i].name;
        double value = signature->attrs[i].as.real;
        if (signature->attrs[i].kind == SC_VALUE_FLOAT &&
            !(value >= ranges[i].least && value <= ranges[i].most))
            return SC_FAIL(error, SC_ERR_INVALID, name, "%s is %g, but it must be %s", name, value,
                           ranges[i].rule);
    }
    return SC_OK;
}

static sc_status verify_contiguous_rows(const sc_signature *signature, int input, sc_error *error)
{
    const char *name = signature->op->inputs[input].name;
    const sc_layout *layout = &signature->inputs[input];
    sc_layout row = *layout;
    row.shape[0] = sc_min(row.shape[0], 1);
    if (sc_layout_is_dense(&row))
        return SC_OK;
    return SC_FAIL(error, SC_ERR_INVALID, name,
                   "%s has strides %s, but each of its rows must be contiguous", name,
                   sc_shape_text_of(layout->rank, layout->strides).text);
}

static sc_status verify_state(const sc_signature *signature, int input, sc_error *error)
{
    const char *name = signature->op->inputs[input].name;
    const sc_layout *state = &signature->inputs[input], *table = &signature->inputs[TABLE];
    if (state->dtype != wide_dtype(signature))
        return SC_FAIL(error, SC_ERR_INVALID, name, "%s has dtype %s, but a table of %s needs %s",
                       name, sc_dtype_name(state->dtype), sc_dtype_name(table->dtype),
                       sc_dtype_name(wide_dtype(signature)));
    bool by_row = optimiser_of(signature) == SC_ROW_ADAGRAD;
    if (by_row && state->rank != 1)
        return SC_FAIL(error, SC_ERR_INVALID, name,
                       "%s has shape %s, but with rowwise it must have one element a row", name,
                       sc_shape_text_of(state->rank, state->shape).text);
    if (by_row ? state->shape[0] != table->shape[0] : !sc_layout_same_shape(state, table))
        return SC_FAIL(error, SC_ERR_INVALID, name,
                       "%s has shape %s, but it must have the shape of table, %s%s", name,
                       sc_shape_text_of(state->rank, state->shape).text,
                       sc_shape_text_of(table->rank, table->shape).text,
                       signature->op == &sc_sparse_adagrad_op ? ", or one element a row" : "");
    return verify_contiguous_rows(signature, input, error);
}

static sc_status verify_grad(const sc_signature *signature, sc_error *error)
{
    sc_dtype grad = signature->inputs[GRAD].dtype, table = signature->inputs[TABLE].dtype;
    if (grad != table && grad != wide_dtype(signature))
        return SC_FAIL(error, SC_ERR_INVALID, "grad",
                       "grad has dtype %s, but it must have the dtype of table, %s%s",
                       sc_dtype_name(grad), sc_dtype_name(table),
                       sc_is_half(table) ? ", or float32" : "");
    return sc_verify_messages(signature, false, 0, error);
}

static sc_status verify_given(const sc_signature *signature, sc_error *error)
{
    const sc_port *ports = signature->op->inputs;
    for (int i = FIRST_STATE; ports[i].flags & SC_PORT_WRITTEN; i++)
        if (signature->absent >> i & 1)
            return SC_FAIL(error, SC_ERR_MISSING, ports[i].name,
                           "%s is required, unless the table is a whole stored tensor and no state "
                           "is named",
                           ports[i].name);
    return sc_verify_unpadded(signature, PADDING, error);
}

static sc_status verify(const sc_signature *signature, sc_error *error)
{
    sc_status status = verify_given(signature, error);
    if (status == SC_OK)
        status = sc_verify_row_axis(signature, 0, error);
    if (status == SC_OK)
        status = verify_contiguous_rows(signature, TABLE, error);
    if (status == SC_OK)
        status = verify_grad(signature, error);
    for (int i = 0; status == SC_OK && i < state_counts[optimiser_of(signature)]; i++)
        status = verify_state(signature, FIRST_STATE + i, error);
    if (status != SC_OK)
        return status;
    if (optimiser_of(signature) == SC_ADAM &&
        sc_layout_elements(&signature->inputs[ADAM_STEP]) != 1)
        return SC_FAIL(error, SC_ERR_INVALID, "step",
                       "step has %" PRId64 " elements, but it must have one",
                       sc_layout_elements(&signature->inputs[ADAM_STEP]));
    return verify_numbers(signature, error);
}

static sc_status tile(const sc_signature *signature, sc_tiling *tiling, sc_error *error)
{
    (void)error;
    sc_stepper *stepper = tiling->state;
    stepper->optimiser = optimiser_of(signature);
    stepper->first_state = FIRST_STATE;
    stepper->rounds_randomly = signature->attrs[WRITES].kind == SC_VALUE_INT;
    stepper->writes = stepper->rounds_randomly ? signature->attrs[WRITES].as.integer : 0;
    stepper->states = state_counts[stepper->optimiser];
    sc_form form = {.reduce = SC_REDUCE_ADD,
                    .bounds = signature->attrs[BOUNDS].as.integer,
                    .passes = 2 * (1 + stepper->states)};
    sc_layout sums = sc_layout_densified(signature->output);
    sc_lower_messages(&form, signature, &sums, 0);
    sc_program_tile(signature, &form, tiling);
    sc_stepper_tile(stepper, tiling);
    return SC_OK;
}

/* Phase two */

/* By repeated squaring, since the last bit of pow differs from one C library to another. */
static double power(double base, int64_t exponent)
{
    double result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2)
            result *= base;
        base *= base;
    }
    return result;
}

/* Corrects the rate of the coming step for the bias of moments that started from 0. */
static sc_status find_adam_rates(const sc_compute *compute, sc_rates *rates, sc_error *error)
{
    const sc_value *attrs = compute->signature->attrs;
    int64_t step = *(const int64_t *)compute->written[ADAM_STEP];
    if (step < 0 || step == INT64_MAX)
        return SC_FAIL(error, SC_ERR_INVALID, "step",
                       "step is %" PRId64 ", but it must be in [0, 2^63 - 2]", step);
    double beta1 = attrs[BETA1].as.real, beta2 = attrs[BETA2].as.real;
    rates->rate =
        rates->rate * __builtin_sqrt(1 - power(beta2, step + 1)) / (1 - power(beta1, step + 1));
    rates->gains[0] = 1 - beta1;
    rates->gains[1] = 1 - beta2;
    return SC_OK;
}

static void count_adam_step(const sc_compute *compute)
{
    sc_compute writing = sc_writing_to(compute, ADAM_STEP);
    sc_will_write_all(&writing, &compute->signature->inputs[ADAM_STEP]);
    ++*(int64_t *)compute->written[ADAM_STEP];
}

static sc_status take_step(const sc_compute *compute, sc_error *error)
{
    const sc_stepper *stepper = compute->tiling->state;
    const sc_value *attrs = compute->signature->attrs;
    sc_rates rates = {.rate = attrs[LR].as.real,
                      .eps = stepper->optimiser == SC_SGD ? 0 : attrs[EPS].as.real};
    sc_call call;
    sc_lane_table lane_table;
    sc_status status = sc_program_check(compute, &call, &lane_table, error);
    if (status == SC_OK && stepper->optimiser == SC_ADAM)
        status = find_adam_rates(compute, &rates, error);
    if (status == SC_OK && !sc_resumes(compute))
        status = sc_check_step(&call, &rates, error);
    if (status != SC_OK || sc_program_pauses(&call))
        return status;
    if (stepper->optimiser == SC_ADAM)
        count_adam_step(compute);
    sc_take_step(&call, &rates);
    return SC_OK;
}

/* clang-format off */
#define OPTIMISER(op_name, ports, attributes, text)                                                \
    {SC_BUILT_IN(op_name, SC_OP_INPLACE, ports, attributes), .summary = (text),                    \
     .output = {"out", TABLE_DTYPES, 0}, .state_size = sizeof(sc_stepper), .verify = verify,       \
     .infer_shape = sc_infer_like_target, .tiling = tile, .compute = take_step}

const sc_op sc_sparse_sgd_op = OPTIMISER("SparseSgd", sgd_inputs, sgd_attrs,
    "Each row of table that index names takes one step of gradient descent, in place.");
const sc_op sc_sparse_adagrad_op = OPTIMISER("SparseAdagrad", adagrad_inputs, adagrad_attrs,
    "Each row of table that index names takes one step of Adagrad, in place. A state with one "
    "element a row makes it row-wise.");
const sc_op sc_sparse_adam_op = OPTIMISER("SparseAdam", adam_inputs, adam_attrs,
    "Each row of table that index names takes one step of Adam, in place.");
/* clang-format on */
