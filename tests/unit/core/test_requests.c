/* What the library refuses, and in which words. */
#include "support.h"

#include "ops/registry.h"

static const sc_layout self = {SC_FLOAT32, 2, {3, 4}, {4, 1}},
                       src = {SC_FLOAT32, 2, {2, 3}, {3, 1}};
static const sc_layout positions = {SC_INT64, 2, {2, 3}, {3, 1}};

static void assert_refused(sc_runtime *runtime, const char *op, sc_request request,
                           sc_status status, const char *field, const char *message)
{
    sc_plan *plan;
    sc_error error;
    request.size = sizeof request;
    assert_error(sc_plan_create(runtime, sc_op_find(runtime, op), &request, &plan, &error), &error,
                 status, field, message);
    assert_null(plan);
}

static void bad_attributes_are_named(void **state)
{
    static const struct {
        sc_arg arg;
        const char *message;
    } cases[] = {
        {{"axis", SC_INT(0)}, "Scatter: there is no attribute \"axis\"; did you mean \"dim\"?"},
        {{"dim", SC_INT(0)}, "dim is given twice"},
        {{"reduce", SC_INT(9)},
         "reduce is 9, but it must be one of none (0), add (1), mul (2), max (3), min (4), mean "
         "(5)"},
        {{"reduce", SC_FLOAT(1.5)}, "reduce is 1.5"},
        {{"bounds", SC_STRING("fold")}, "bounds is \"fold\", but it must be one of strict (0)"},
        {{"include_self", SC_STRING("no")}, "include_self is \"no\", but it must be true or false"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++)
        assert_refused(*state, "scatter",
                       (sc_request){.inputs = {&self, &positions, &src},
                                    ARGS({"dim", SC_INT(1)}, cases[i].arg)},
                       SC_ERR_INVALID, cases[i].arg.name, cases[i].message);
    assert_refused(*state, "Scatter", (sc_request){.inputs = {&self, &positions, &src}},
                   SC_ERR_INVALID, "dim", "dim is required");
}

static void bad_operands_are_named(void **state)
{
    static const sc_layout tall = {SC_INT32, 2, {4, 1}, {1, 1}}, flat = {SC_INT32, 1, {2}, {1}};
    static const sc_layout broadcast = {SC_FLOAT32, 2, {3, 4}, {0, 1}};
    static const struct {
        sc_request request;
        const char *field, *message;
    } cases[] = {
        {{.inputs = {&self, &src, &src}},
         "index",
         "float32, but it must be uint8, int8, int16, int32, int64, uint16, uint32 or uint64"},
        {{.inputs = {&self, &positions, &positions}},
         "src",
         "must have the dtype of self, float32"},
        {{.inputs = {&self, &flat, &src}}, "index", "index has rank 1"},
        {{.inputs = {&self, &tall, &src}}, "index", "size 4 along dim 0, but self has only 3"},
        {{.inputs = {&self, &positions, &src}, .output = &src}, "out", "but the result has [3, 4]"},
        {{.inputs = {&self, &positions, &src}, .output = &broadcast}, "out", "overlap itself"},
        {{.inputs = {&broadcast, &positions, &src}, .inplace = true}, "self", "overlap itself"},
        {{.inputs = {&self, &positions, &src}, .scalars = 2}, "index", "must be a tensor"},
    };
    sc_arg dim = {"dim", SC_INT(1)};
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++) {
        sc_request request = cases[i].request;
        request.args = &dim;
        request.arg_count = 1;
        assert_refused(*state, "Scatter", request, SC_ERR_INVALID, cases[i].field,
                       cases[i].message);
    }
    assert_refused(*state, "Scatter", (sc_request){.inputs = {&self, &src}}, SC_ERR_MISSING, "src",
                   "src is required");
    assert_refused(*state, "gather_nd", (sc_request){.inputs = {&self, &flat}, .inplace = true},
                   SC_ERR_INVALID, "inplace", "cannot work in place");
}

static void undefined_reductions_are_refused(void **state)
{
    sc_layout indices = DENSE(SC_INT32, 1, 1), truths = DENSE(SC_BOOL, 1);
    sc_layout pairs = DENSE(SC_COMPLEX64, 1);
    assert_refused(
        *state, "ScatterND",
        (sc_request){.inputs = {&truths, &indices, &truths}, ARGS({"reduce", SC_INT(5)})},
        SC_ERR_INVALID, "reduce", "reduce is mean, which is not defined for bool");
    assert_refused(
        *state, "ScatterND",
        (sc_request){.inputs = {&pairs, &indices, &pairs}, ARGS({"reduce", SC_STRING("amax")})},
        SC_ERR_INVALID, "reduce", "reduce is max, which is not defined for complex64");
}

static void sizes_that_overflow_are_refused(void **state)
{
    sc_layout cell = DENSE(SC_INT8, 1), table = DENSE(SC_INT8, 1, INT64_C(1) << 40);
    sc_layout many = {SC_INT32, 2, {INT64_C(1) << 60, 1}, {0, 0}};
    sc_layout updates = {SC_INT8, 1, {INT64_C(1) << 60}, {0}};
    assert_refused(*state, "GatherNd", (sc_request){.inputs = {&table, &many}}, SC_ERR_INVALID,
                   "out", "overflows 64 bits");
    table = DENSE(SC_INT8, INT64_C(1) << 40);
    assert_refused(*state, "ScatterNd", (sc_request){.inputs = {&table, &many, &updates}},
                   SC_ERR_INVALID, "", "overflows 64 bits");
    sc_plan *plan = plan_of(*state, "ScatterNd", (sc_request){.inputs = {&cell, &many, &updates}});
    assert_int_equal(sc_plan_describe(plan)->work, UINT64_C(1) << 60);
    sc_plan_destroy(plan);
}

static void bad_bindings_are_refused(void **state)
{
    _Alignas(64) static char memory[4096];
    char *self_data = memory, *index = memory + 64, *values = memory + 128, *out = memory + 192;
    char *spare = memory + 256;
    sc_plan *plan =
        plan_of(*state, "Scatter",
                (sc_request){.inputs = {&self, &positions, &src}, ARGS({"dim", SC_INT(1)})});
    uint64_t needed = sc_plan_describe(plan)->workspace_size;
    const struct {
        const void *index;
        void *output, *workspace;
        uint64_t size;
        sc_status status;
        const char *field, *message;
    } cases[] = {
        {index, out, spare, needed - 1, SC_ERR_INVALID, "workspace", "but the plan needs"},
        {index, out, NULL, needed, SC_ERR_INVALID, "workspace", "has 0 bytes"},
        {index, out, out + 47, needed, SC_ERR_INVALID, "workspace", "overlaps out"},
        {index, values + 20, spare, needed, SC_ERR_INVALID, "src", "did not declare"},
        {index + 4, out, spare, needed, SC_ERR_INVALID, "index", "not aligned to 8 bytes"},
        {NULL, out, spare, needed, SC_ERR_MISSING, "index", "is NULL"},
    };
    sc_error error;
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++) {
        sc_binding binding = {.size = sizeof binding,
                              .inputs = {self_data, cases[i].index, values},
                              .output = cases[i].output,
                              .workspace = cases[i].workspace,
                              .workspace_size = cases[i].size};
        assert_error(sc_execute(plan, &binding, &error), &error, cases[i].status, cases[i].field,
                     cases[i].message);
    }
    assert_error(sc_execute(plan, &(sc_binding){0}, &error), &error, SC_ERR_INVALID, "size",
                 "sizeof(sc_binding)");
    for (size_t size = sizeof(sc_binding) - 8; size <= sizeof(sc_binding) + 8; size += 16)
        assert_error(sc_execute(plan, &(sc_binding){.size = size}, &error), &error, SC_ERR_INVALID,
                     "size", "sizeof(sc_binding)");
    sc_plan_destroy(plan);
}

static void the_first_bad_index_is_named(void **state)
{
    float cells[12] = {0}, values[12] = {0};
    sc_error error;
    int64_t index[] = {0, 1, 2, 3, 0, 7};
    sc_binding binding = {.inputs = {cells, index, values}, .output = cells};
    sc_request request = {
        .inputs = {&self, &positions, &src}, ARGS({"dim", SC_INT(-1)}), .inplace = true};
    sc_plan *plan = plan_of(*state, "Scatter", request);
    assert_error(execute(plan, binding, &error), &error, SC_ERR_INVALID, "index",
                 "Scatter: index[1][2] is 7, but self has size 4 along dim 1");
    index[1] = -1;
    assert_error(execute(plan, binding, &error), &error, SC_ERR_INVALID, "index",
                 "index[0][1] is -1, but self has size 4 along dim 1; a negative index needs");
    sc_plan_destroy(plan);

    sc_layout tuples = DENSE(SC_INT64, 2, 2), updates = DENSE(SC_FLOAT32, 2);
    plan = plan_of(*state, "ScatterNd",
                   (sc_request){.inputs = {&self, &tuples, &updates}, .inplace = true});
    binding.inputs[1] = (int64_t[]){2, 3, 0, 4};
    assert_error(execute(plan, binding, &error), &error, SC_ERR_INVALID, "indices",
                 "ScatterNd: indices[1][1] is 4, but input has size 4 along dim 1");
    sc_plan_destroy(plan);
}

typedef struct ration {
    int allowed, live;
} ration;

static void *allocate_rationed(void *context, size_t size)
{
    ration *limit = context;
    if (limit->allowed-- == 0)
        return NULL;
    limit->live++;
    return malloc(size);
}

static void release_rationed(void *context, void *memory)
{
    ((ration *)context)->live--;
    free(memory);
}

static sc_status use_everything(ration *limit)
{
    sc_allocator allocator = {allocate_rationed, release_rationed, limit};
    sc_runtime_options options = {.size = sizeof options, .workers = 2, .allocator = &allocator};
    sc_request request = {
        .size = sizeof request, .inputs = {&self, &positions, &src}, ARGS({"dim", SC_INT(1)})};
    sc_op renamed = sc_scatter_op;
    renamed.name = "Renamed";
    sc_runtime *runtime;
    sc_plan *plan = NULL;
    sc_status status = sc_runtime_create(&options, &runtime, NULL);
    if (status == SC_OK)
        status = sc_op_register(runtime, &renamed, 0, NULL);
    if (status == SC_OK)
        status = sc_plan_create(runtime, &renamed, &request, &plan, NULL);
    if (status == SC_OK) {
        float cells[12] = {0}, out[12];
        int allowed = limit->allowed;
        status = execute(
            plan, (sc_binding){.inputs = {cells, (int64_t[6]){0}, cells}, .output = out}, NULL);
        assert_int_equal(limit->allowed, allowed); /* Phase two allocates nothing. */
    }
    sc_plan_destroy(plan);
    sc_runtime_destroy(runtime);
    return status;
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    for (int n = 0;; n++) {
        ration limit = {.allowed = n};
        sc_status status = use_everything(&limit);
        assert_int_equal(limit.live, 0);
        assert_int_equal(status, limit.allowed < 0 ? SC_ERR_RESOURCE : SC_OK);
        if (status == SC_OK) {
            assert_true(n > 2);
            return;
        }
    }
}

static void a_variable_forces_the_portable_kernels(void **state)
{
    (void)state;
    sc_runtime *runtime;
    sc_error error;
    setenv("SCATTER_ISA", "mmx", 1);
    assert_error(sc_runtime_create(NULL, &runtime, &error), &error, SC_ERR_INVALID, "isa",
                 "SCATTER_ISA is \"mmx\"");
    setenv("SCATTER_ISA", "portable", 1);
    assert_int_equal(sc_runtime_create(NULL, &runtime, &error), SC_OK);
    assert_string_equal(sc_runtime_isa(runtime), "portable");
    sc_runtime_destroy(runtime);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_attributes_are_named),
        cmocka_unit_test(bad_operands_are_named),
        cmocka_unit_test(undefined_reductions_are_refused),
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(bad_bindings_are_refused),
        cmocka_unit_test(the_first_bad_index_is_named),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(a_variable_forces_the_portable_kernels),
    };
    return cmocka_run_group_tests(tests, start_runtime, stop_runtime);
}
