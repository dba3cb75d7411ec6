/* What the library does for an operator that is not its own. */
#include "support.h"

enum { LIMIT, LABEL, OFFSETS };

static sc_status infer_shape(const sc_signature *signature, sc_layout *output, sc_error *error)
{
    (void)error;
    *output = signature->inputs[0];
    return SC_OK;
}

/* Reverses its input and adds an offset, and spoils the output before it notices a fault. */
static sc_status compute(const sc_compute *call, sc_error *error)
{
    const sc_value *attrs = call->signature->attrs;
    const int32_t *input = call->inputs[0];
    int32_t *output = call->output;
    int64_t count = sc_layout_elements(call->signature->output);
    assert_true(sc_layout_is_dense(&call->signature->inputs[0]));
    memset(call->workspace, 0, call->tiling->workspace_size);
    for (int64_t i = 0; i < count; i++) {
        output[i] = input[count - 1 - i] + (int32_t)attrs[OFFSETS].as.ints.items[1];
        if (output[i] > attrs[LIMIT].as.real)
            return SC_FAIL(error, SC_ERR_INVALID, "x", "%s is too large", attrs[LABEL].as.string);
    }
    return SC_OK;
}

static const sc_port inputs[] = {{"x", SC_DTYPE_BIT(SC_INT32), 0}};
static const sc_attr attrs[] = {
    {"limit", SC_VALUE_FLOAT, SC_FLOAT(1e9), NULL},
    {"label", SC_VALUE_STRING, SC_STRING("it"), NULL},
    {"offsets", SC_VALUE_INTS, {SC_VALUE_INTS, {.ints = {(const int64_t[]){0, 0}, 2}}}, NULL},
};
static const sc_op reverse = {.abi_version = SC_OP_ABI_VERSION,
                              .flags = SC_OP_INPLACE,
                              .name = "Reverse",
                              .inputs = inputs,
                              .input_count = SC_COUNT_OF(inputs),
                              .output = {"y", SC_DTYPE_BIT(SC_INT32), 0},
                              .attrs = attrs,
                              .attr_count = SC_COUNT_OF(attrs),
                              .infer_shape = infer_shape,
                              .compute = compute};

static int start(void **state)
{
    start_runtime(state);
    return sc_op_register(*state, &reverse, 1000, NULL) != SC_OK;
}

static void views_and_overlap_are_handled_for_it(void **state)
{
    sc_layout every_other = {SC_INT32, 1, {3}, {2}}, dense = DENSE(SC_INT32, 3);
    int32_t cells[] = {1, 2, 3, 4, 5};
    sc_plan *plan =
        plan_of(*state, "reverse", (sc_request){.inputs = {&every_other}, .inplace = true});
    assert_true(sc_plan_describe(plan)->workspace_size >= 1000);
    assert_int_equal(execute(plan, (sc_binding){.inputs = {cells}, .output = cells}, NULL), SC_OK);
    assert_memory_equal(cells, ((int32_t[]){5, 2, 3, 4, 1}), sizeof cells);
    sc_plan_destroy(plan);

    plan = plan_of(*state, "reverse",
                   (sc_request){.inputs = {&dense}, .overlaps = 1, .disposable_output = true});
    assert_int_equal(execute(plan, (sc_binding){.inputs = {cells}, .output = cells + 1}, NULL),
                     SC_OK);
    assert_memory_equal(cells, ((int32_t[]){5, 3, 2, 5, 1}), sizeof cells);
    sc_plan_destroy(plan);
}

static void its_failure_changes_nothing_and_its_attributes_are_copied(void **state)
{
    sc_layout dense = DENSE(SC_INT32, 3);
    char label[] = "the sum";
    int64_t offsets[] = {0, 10};
    sc_plan *plan =
        plan_of(*state, "Reverse",
                (sc_request){.inputs = {&dense},
                             ARGS({"limit", SC_INT(12)}, {"label", SC_STRING(label)},
                                  {"offsets", {SC_VALUE_INTS, {.ints = {offsets, 2}}}})});
    memset(label, 0, sizeof label);
    memset(offsets, 0, sizeof offsets);

    int32_t cells[] = {3, 2, 1}, out[3] = {0};
    sc_error error;
    assert_error(execute(plan, (sc_binding){.inputs = {cells}, .output = out}, &error), &error,
                 SC_ERR_INVALID, "x", "Reverse: the sum is too large");
    assert_memory_equal(out, (int32_t[3]){0}, sizeof out);
    sc_plan_destroy(plan);
}

static void assert_not_registered(sc_runtime *runtime, const sc_op *op, const char *field,
                                  const char *message)
{
    sc_error error;
    assert_error(sc_op_register(runtime, op, 0, &error), &error, SC_ERR_INVALID, field, message);
}

static void flawed_definitions_are_refused(void **state)
{
    sc_op op = reverse;
    op.name = "scatter_nd";
    assert_not_registered(*state, &op, "", "\"ScatterNd\" is already registered");
    op.name = "a/b";
    assert_not_registered(*state, &op, "", "letters, digits and underscores");
    op.name = "Other";
    op.inputs = (sc_port[]){{"stream", SC_ALL_DTYPES, 0}};
    assert_not_registered(*state, &op, "stream", "reserved");
    op.inputs = (sc_port[]){{"limit", SC_ALL_DTYPES, 0}};
    assert_not_registered(*state, &op, "limit", "used twice");
    op.inputs = (sc_port[]){{"x", SC_ALL_DTYPES, SC_PORT_OPTIONAL}};
    assert_not_registered(*state, &op, "", "an optional input is neither the first");
    op.compute = NULL;
    assert_not_registered(*state, &op, "", "needs infer_shape and compute");
    op.abi_version = 1;
    assert_not_registered(*state, &op, "", "ABI version 1, but this release takes version 2");

    size_t last = 0;
    while (sc_op_at(*state, last + 1))
        last++;
    assert_ptr_equal(sc_op_at(*state, last), &reverse);
}

/* A plug-in's name has no dot, so a framework's operator can never take it away. */
static void it_may_be_named_after_a_frameworks_operator(void **state)
{
    static const char *const names[] = {"GatherV2", "TensorScatter", "onnx_Gather"};
    static sc_op ops[SC_COUNT_OF(names)];
    for (size_t i = 0; i < SC_COUNT_OF(names); i++) {
        ops[i] = reverse;
        ops[i].name = names[i];
        assert_int_equal(sc_op_register(*state, &ops[i], 0, NULL), SC_OK);
        assert_ptr_equal(sc_op_find(*state, names[i]), &ops[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_and_overlap_are_handled_for_it),
        cmocka_unit_test(its_failure_changes_nothing_and_its_attributes_are_copied),
        cmocka_unit_test(flawed_definitions_are_refused),
        cmocka_unit_test(it_may_be_named_after_a_frameworks_operator),
    };
    return cmocka_run_group_tests(tests, start, stop_runtime);
}
