/*
 * The row operators and the optimisers against the naive reference, bit for bit, on every
 * instruction set and several worker counts. SCATTER_TEST_SEED=N draws other calls.
 */
#include "random_call.h"

#include "engine/mode.h"
#include "ops/indexed.h"
#include "plan/plan.h"

enum { OUT = SC_MAX_INPUTS, TENSORS, MOST_RUNTIMES = 9 };

typedef struct bench {
    rng source;
    sc_runtime *runtimes[MOST_RUNTIMES];
    int runtime_count, refusals, successes;
    int lanes, binned; /* plans that left messages unsorted */
} bench;

typedef struct tensor {
    sc_layout layout;
    unsigned char *data; /* NULL if it is left out */
} tensor;

typedef struct row_call {
    const sc_op *op;
    tensor tensors[TENSORS]; /* the inputs, and the output unless it is in place */
    ref_call reference;
    sc_arg args[SC_MAX_ATTRS];
    size_t arg_count;
    bool wild;
} row_call;

/* Making a call */

static tensor *tensor_named(row_call *call, const char *name)
{
    size_t i = 0;
    while (i < call->op->input_count && strcmp(call->op->inputs[i].name, name) != 0)
        i++;
    return &call->tensors[i < call->op->input_count ? i : OUT];
}

static ref_tensor add_tensor(rng *source, row_call *call, const char *name, sc_layout layout)
{
    sc_dtype part = sc_dtypes[layout.dtype].part;
    size_t size = sc_dtype_size(part), reach = sc_layout_reach(&layout);
    tensor *made = tensor_named(call, name);
    *made = (tensor){layout, allocate(reach)};
    for (size_t at = 0; at < reach; at += size)
        memcpy(made->data + at, &(uint64_t){random_part(source, part, call->wild)}, size);
    return as_reference(&layout, made->data);
}

static sc_layout any_view(rng *source, sc_layout shape, sc_dtype dtype, bool may_broadcast)
{
    sc_layout layout = dense_layout(dtype, shape.rank, shape.shape);
    if (one_in(source, 4))
        scramble_strides(source, &layout, may_broadcast);
    return layout;
}

static sc_layout any_vector(rng *source, int64_t length, sc_dtype dtype)
{
    return (sc_layout){dtype, 1, {length}, {one_in(source, 5) ? 2 : 1}};
}

static void set_integer(const tensor *index, int64_t position, int64_t value)
{
    size_t size = sc_dtype_size(index->layout.dtype);
    if (!index->data)
        abort();
    memcpy(index->data + offset_of(&index->layout, position) * size, &value, size);
}

static ref_tensor add_index(rng *source, row_call *call, const char *name, sc_layout shape,
                            int64_t size, sc_bounds bounds)
{
    shape.dtype = size > INT8_MAX || bounds == SC_BOUNDS_WRAP
                      ? (sc_dtype)(SC_INT32 + one_in(source, 2))
                      : any_index_dtype(source);
    ref_tensor index = add_tensor(source, call, name, shape);
    int64_t count = sc_layout_elements(&shape), spread = random_between(source, 0, 3);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = spread == 0 ? i * size / count : random_between(source, 0, size - 1);
        value >>= spread == 1 ? random_between(source, 0, 8) : 0;
        if (bounds != SC_BOUNDS_STRICT && one_in(source, 6))
            value += bounds == SC_BOUNDS_WRAP || one_in(source, 2) ? -size : size;
        set_integer(tensor_named(call, name), i, value);
    }
    if (count > 0 && one_in(source, 20))
        set_integer(tensor_named(call, name), random_between(source, 0, count - 1), size);
    return index;
}

static void add_arg(row_call *call, const char *name, sc_value value)
{
    call->args[call->arg_count++] = (sc_arg){name, value};
}

/* Of every size that the kernels tell apart, and now and then longer than a buffer. */
static sc_layout any_rows(rng *source, int *axis, bool leading)
{
    sc_layout shape = {.rank = (int)random_between(source, 1, 3)};
    *axis = leading || one_in(source, 2) ? 0 : (int)random_between(source, 0, shape.rank - 1);
    for (int i = 0; i < shape.rank; i++)
        shape.shape[i] = one_in(source, 60) ? 0 : random_between(source, 1, 4);
    if (shape.rank == 2)
        shape.shape[1 - *axis] = one_in(source, 40)
                                     ? SC_BUFFER / 4 + 3
                                     : random_between(source, 1, 2 << random_between(source, 0, 9));
    return shape;
}

static int64_t any_count(rng *source, sc_layout shape, int axis)
{
    shape.shape[axis] = 1;
    int64_t most = sc_clamp(4000 / (sc_layout_elements(&shape) + 1), 3, 1500);
    return one_in(source, 30) ? 0 : random_between(source, 1, most >> random_between(source, 0, 3));
}

static sc_bounds add_bounds(rng *source, row_call *call)
{
    sc_bounds bounds = (sc_bounds)random_between(source, SC_BOUNDS_STRICT, SC_BOUNDS_CLIP);
    add_arg(call, "bounds", (sc_value)SC_INT(bounds));
    call->reference.bounds = sc_bounds_choices[bounds].name;
    return bounds;
}

/* Adds the values, and perhaps their index and weights. Returns how many messages there are. */
static int64_t add_messages(rng *source, row_call *call, sc_layout shape, int axis, sc_dtype dtype,
                            sc_bounds bounds)
{
    bool steps = call->op->inputs[0].flags & SC_PORT_WRITTEN;
    int64_t count = shape.shape[axis] = any_count(source, shape, axis);
    if (!one_in(source, 3)) {
        shape.shape[axis] = any_count(source, shape, axis);
        call->reference.src_index =
            add_index(source, call, steps ? "grad_index" : "src_index",
                      any_vector(source, count, SC_INT64), shape.shape[axis], bounds);
    }
    sc_layout weights = any_vector(source, count, dtype);
    if (!steps && axis == 0 && shape.rank > 1 && one_in(source, 3)) /* one for each head */
        weights = any_view(source, (sc_layout){.rank = 2, {count, shape.shape[1]}}, dtype, true);
    if (one_in(source, 2) && !(SC_DTYPE_BIT(dtype) & SC_FLOAT8_DTYPES))
        call->reference.weights = add_tensor(source, call, "weights", weights);
    call->reference.src =
        add_tensor(source, call, steps ? "grad" : "src", any_view(source, shape, dtype, true));
    return count;
}

static row_call begin(bench *test, const char *op)
{
    return (row_call){.op = sc_op_find(test->runtimes[0], op),
                      .reference.op = op,
                      .wild = one_in(&test->source, 4)};
}

static void add_dim(rng *source, row_call *call, int axis, int rank)
{
    call->reference.dim = one_in(source, 3) ? axis - rank : axis;
    add_arg(call, "dim", (sc_value)SC_INT(call->reference.dim));
}

static void add_reduce(row_call *call, sc_reduce reduce)
{
    add_arg(call, "reduce", (sc_value)SC_INT(reduce));
    call->reference.reduce = sc_reduce_choices[reduce].name;
}

static row_call index_select(bench *test, sc_dtype dtype)
{
    rng *source = &test->source;
    row_call call = begin(test, "IndexSelect");
    int axis;
    sc_layout shape = any_rows(source, &axis, false), out = {0};
    sc_layout index = {.rank = (int)random_between(source, 0, 2),
                       .shape = {3, any_count(source, shape, axis) / 3}};
    shape.shape[axis] = any_count(source, shape, axis);
    add_dim(source, &call, axis, shape.rank);
    call.reference.self = add_tensor(source, &call, "self", any_view(source, shape, dtype, true));
    call.reference.index =
        add_index(source, &call, "index", any_view(source, index, SC_INT64, true),
                  shape.shape[axis], add_bounds(source, &call));
    for (int i = 0; i < shape.rank; i++)
        for (int k = 0; k < (i == axis ? index.rank : 1); k++)
            out.shape[out.rank++] = i == axis ? index.shape[k] : shape.shape[i];
    add_tensor(source, &call, "out", any_view(source, out, dtype, false));
    return call;
}

static row_call index_reduce(bench *test, sc_dtype dtype, sc_reduce reduce)
{
    rng *source = &test->source;
    row_call call = begin(test, "IndexReduce");
    int axis;
    sc_layout shape = any_rows(source, &axis, false);
    sc_bounds bounds = add_bounds(source, &call);
    int64_t count = add_messages(source, &call, shape, axis, dtype, bounds);
    bool inplace = one_in(source, 2);
    shape.shape[axis] = any_count(source, shape, axis);
    call.reference.self =
        add_tensor(source, &call, "self", any_view(source, shape, dtype, !inplace));
    call.reference.index = add_index(source, &call, "index", any_vector(source, count, SC_INT64),
                                     shape.shape[axis], bounds);
    if (!inplace)
        add_tensor(source, &call, "out", any_view(source, shape, dtype, false));
    call.reference.include_self = one_in(source, 2);
    add_arg(&call, "include_self", (sc_value)SC_BOOLEAN(call.reference.include_self));
    add_dim(source, &call, axis, shape.rank);
    add_reduce(&call, reduce);
    return call;
}

static row_call segment_reduce(bench *test, sc_dtype dtype, sc_reduce reduce)
{
    rng *source = &test->source;
    row_call call = begin(test, "SegmentReduce");
    int axis;
    sc_layout shape = any_rows(source, &axis, true);
    int64_t count = add_messages(source, &call, shape, 0, dtype, add_bounds(source, &call));
    int64_t segments = shape.shape[0] = any_count(source, shape, 0);
    sc_dtype integers = count < INT8_MAX ? any_index_dtype(source) : SC_INT64;
    call.reference.index =
        add_tensor(source, &call, "offsets", any_vector(source, segments + 1, integers));
    for (int64_t s = 0, offset = 0; s <= segments; s++) {
        offset = sc_min(count, offset + random_between(source, 0, 2 * count / (segments + 1) + 1));
        set_integer(tensor_named(&call, "offsets"), s, offset);
    }
    if (one_in(source, 12))
        set_integer(tensor_named(&call, "offsets"), random_between(source, 0, segments),
                    random_between(source, -1, count + 1));
    add_tensor(source, &call, "out", any_view(source, shape, dtype, false));
    add_reduce(&call, reduce);
    return call;
}

/* With gaps between the rows. `squares` are not negative. */
static ref_tensor add_table(rng *source, row_call *call, const char *name, sc_layout shape,
                            sc_dtype dtype, bool squares)
{
    sc_layout layout = dense_layout(dtype, shape.rank, shape.shape);
    layout.strides[0] += one_in(source, 4);
    ref_tensor table = add_tensor(source, call, name, layout);
    size_t size = sc_dtype_size(dtype);
    for (int64_t at = (int64_t)size - 1; squares && at < sc_layout_reach(&layout);
         at += (int64_t)size)
        tensor_named(call, name)->data[at] &= 0x7f;
    return table;
}

static void add_number(row_call *call, const char *name, double *field, double value)
{
    *field = value;
    add_arg(call, name, (sc_value)SC_FLOAT(value));
}

static row_call optimiser(bench *test, const char *op, sc_dtype dtype)
{
    rng *source = &test->source;
    row_call call = begin(test, op);
    ref_call *reference = &call.reference;
    int axis;
    sc_layout shape = any_rows(source, &axis, true);
    sc_dtype wide = dtype == SC_FLOAT64 ? dtype : SC_FLOAT32;
    sc_bounds bounds = add_bounds(source, &call);
    int64_t count = add_messages(source, &call, shape, 0, one_in(source, 2) ? dtype : wide, bounds);
    call.wild = one_in(source, 3); /* Wild gradients are mostly refused, whatever the table. */
    shape.shape[0] = any_count(source, shape, 0);
    reference->self = add_table(source, &call, "table", shape, dtype, false);
    reference->index = add_index(source, &call, "index", any_vector(source, count, SC_INT64),
                                 shape.shape[0], bounds);
    add_number(&call, "lr", &reference->lr, 0.3);
    if (strcmp(op, "SparseSgd") != 0)
        add_number(&call, "eps", &reference->eps, 1e-3);
    if (strcmp(op, "SparseAdagrad") == 0) {
        shape.rank = one_in(source, 2) ? 1 : shape.rank;
        reference->states[0] = add_table(source, &call, "state", shape, wide, true);
    } else if (strcmp(op, "SparseAdam") == 0) {
        call.wild = false; /* The check for overflow relies on moments that belong together. */
        reference->states[0] = add_table(source, &call, "m", shape, wide, false);
        reference->states[1] = add_table(source, &call, "v", shape, wide, true);
        reference->states[2] = add_tensor(source, &call, "step", DENSE(SC_INT64, 1));
        set_integer(tensor_named(&call, "step"), 0, random_between(source, -1, 60));
        add_number(&call, "beta1", &reference->beta1, 0.8);
        add_number(&call, "beta2", &reference->beta2, 0.99);
    }
    return call;
}

/* Running it */

/* Plays a reader, who marks the bytes that are about to change, and finds them unchanged. */
typedef struct watcher {
    const tensor *before;
    unsigned char *data, *announced;
} watcher;

static void mark(void *context, uint64_t offset, uint64_t size)
{
    const watcher *reader = context;
    assert_true(size > 0 && offset + size <= (uint64_t)sc_layout_reach(&reader->before->layout));
    assert_memory_equal(reader->data + offset, reader->before->data + offset, size);
    memset(reader->announced + offset, 1, size);
}

/* `cells` is NULL if the tensor must be as it was. */
static void check_tensor(const row_call *call, const watcher *reader, const unsigned char *cells)
{
    const sc_layout *layout = &reader->before->layout;
    sc_dtype part = sc_dtypes[layout->dtype].part;
    size_t reach = sc_layout_reach(layout), size = sc_dtype_size(layout->dtype);
    unsigned char *expected = memcpy(allocate(reach), reader->before->data, reach);
    for (int64_t i = 0; cells && i < sc_layout_elements(layout); i++)
        memcpy(expected + offset_of(layout, i) * size, cells + i * size, size);
    for (size_t at = 0; at < reach; at++) {
        size_t cell = at - at % sc_dtype_size(part);
        bool both_nan = reader->data[at] != expected[at] && cells &&
                        is_nan(part, expected + cell) && is_nan(part, reader->data + cell);
        if (reader->data[at] != expected[at] && !both_nan)
            fail_msg("%s %s of %s %s: byte %zu differs", call->op->name,
                     call->reference.reduce ? call->reference.reduce : "",
                     sc_dtype_name(layout->dtype),
                     sc_shape_text_of(layout->rank, layout->shape).text, at);
        if (reader->data[at] != reader->before->data[at] && !reader->announced[at])
            fail_msg("%s wrote byte %zu unannounced", call->op->name, at);
    }
    free(expected);
}

static void run(const row_call *call, const ref_result *expected, const sc_plan *plan, void *cache,
                bool cache_valid, bool watched)
{
    watcher readers[TENSORS] = {0};
    int output = call->tensors[OUT].data ? OUT : 0;
    sc_binding binding = {
        .will_write = watched ? mark : NULL, .cache = cache, .cache_valid = cache_valid};
    for (int i = 0; i < TENSORS; i++) {
        const tensor *given = &call->tensors[i];
        size_t reach = given->data ? sc_layout_reach(&given->layout) : 0;
        if (given->data)
            readers[i] = (watcher){given, memcpy(allocate(reach), given->data, reach),
                                   memset(allocate(reach), !watched, reach)};
        if (i < OUT) {
            binding.inputs[i] = readers[i].data;
            binding.written_contexts[i] = &readers[i];
        }
    }
    binding.output = readers[output].data;
    binding.written_contexts[0] = &readers[output];
    assert_int_equal(execute(plan, binding, NULL), expected->data ? SC_OK : SC_ERR_INVALID);
    for (int i = 0; i < TENSORS; i++) {
        const void *state = i >= 3 && i < 6 ? expected->states[i - 3] : NULL;
        if (readers[i].data)
            check_tensor(call, &readers[i], i == output ? expected->data : state);
        free(readers[i].data);
        free(readers[i].announced);
    }
}

static void check_call(bench *test, row_call call)
{
    ref_result expected;
    bool refused = ref_run(&call.reference, &expected) != NULL;
    test->refusals += refused;
    test->successes += !refused;
    sc_request request = {
        .args = call.args, .arg_count = call.arg_count, .inplace = !call.tensors[OUT].data};
    for (int i = 0; i < OUT; i++)
        request.inputs[i] = call.tensors[i].data ? &call.tensors[i].layout : NULL;
    request.disposable_output = !refused && one_in(&test->source, 2);
    request.output = request.inplace ? NULL : &call.tensors[OUT].layout;

    for (int i = 0; i < test->runtime_count; i++) {
        sc_plan *plan = plan_of(test->runtimes[i], call.op->name, request);
        bool has_messages = call.reference.src_index.dtype || call.reference.weights.dtype;
        test->lanes += has_messages && strcmp(plan->info.mode, "lanes") == 0;
        test->binned += has_messages && strcmp(plan->info.mode, "binned") == 0;
        void *cache = one_in(&test->source, 2) ? allocate(plan->info.cache_size) : NULL;
        run(&call, &expected, plan, cache, false, one_in(&test->source, 2));
        if (cache && !refused)
            run(&call, &expected, plan, cache, true, true);
        free(cache);
        sc_plan_destroy(plan);
    }
    for (int i = 0; i < TENSORS; i++)
        free(call.tensors[i].data);
    free(expected.data);
}

static void assert_both_outcomes_were_seen(bench *test)
{
    assert_true(test->refusals > 0 && test->successes > 2 * test->refusals);
    test->refusals = test->successes = 0;
}

static void selections_agree(void **state)
{
    for (int round = 0; round < 8 * SC_DTYPE_COUNT; round++)
        check_call(*state, index_select(*state, round % SC_DTYPE_COUNT));
    assert_both_outcomes_were_seen(*state);
}

static void reductions_agree(void **state)
{
    for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++) {
        int rounds = dtype == SC_FLOAT32 ? 48 : sc_dtypes[dtype].kind == SC_KIND_FLOAT ? 12 : 3;
        for (sc_reduce reduce = 0; reduce < SC_REDUCE_COUNT; reduce++) {
            for (int round = 0; round < rounds && is_defined(dtype, reduce); round++) {
                check_call(*state, index_reduce(*state, dtype, reduce));
                check_call(*state, segment_reduce(*state, dtype, reduce));
            }
        }
    }
    assert_both_outcomes_were_seen(*state);
}

static void unsorted_sums_agree(void **state)
{
    bench *test = *state;
    test->lanes = test->binned = 0;
    for (int round = 0; round < 120; round++)
        check_call(test, index_reduce(test, SC_FLOAT32, SC_REDUCE_ADD));
    assert_true(test->lanes > 0 && test->binned > 0);
    assert_both_outcomes_were_seen(test);
}

static void optimisers_agree(void **state)
{
    static const char *const ops[] = {"SparseSgd", "SparseAdagrad", "SparseAdam"};
    for (sc_dtype dtype = SC_FLOAT16; dtype <= SC_FLOAT64; dtype++)
        for (int round = 0; round < 90; round++)
            check_call(*state, optimiser(*state, ops[round % 3], dtype));
    assert_both_outcomes_were_seen(*state);
}

static uint64_t workspace_of(sc_runtime *runtime, const char *op, int64_t width)
{
    sc_layout rows = DENSE(SC_FLOAT32, 1000, width), index = DENSE(SC_INT64, 1 << 20);
    sc_layout weights = DENSE(SC_FLOAT32, 1 << 20);
    sc_request request = {.inputs = {&rows, &index, &rows, &index, &weights},
                          ARGS({"lr", SC_FLOAT(1)})};
    request.arg_count = strcmp(op, "SparseSgd") == 0;
    if (strcmp(op, "SegmentReduce") == 0)
        request = (sc_request){.inputs = {&rows, &index, &index, &weights}};
    sc_plan *plan = plan_of(runtime, op, request);
    uint64_t size = plan->info.workspace_size;
    sc_plan_destroy(plan);
    return size;
}

static void the_workspace_never_holds_the_messages(void **state)
{
    static const char *const ops[] = {"IndexReduce", "SegmentReduce", "SparseSgd"};
    const bench *test = *state;
    for (size_t i = 0; i < SC_COUNT_OF(ops); i++)
        assert_in_range(workspace_of(test->runtimes[2], ops[i], 4096), 1, 42 << 20);
}

static int start(void **state)
{
    static const char *const isas[] = {"portable", "avx2", "avx512"};
    static const unsigned workers[] = {1, 2, 5};
    const char *seed = getenv("SCATTER_TEST_SEED");
    bench *test = *state = memset(allocate(sizeof *test), 0, sizeof *test);
    test->source.state = seed ? strtoull(seed, NULL, 10) : 1;
    for (int i = 0; i < MOST_RUNTIMES; i++) {
        sc_runtime_options options = {
            .size = sizeof options, .workers = workers[i % 3], .isa = isas[i / 3]};
        if (sc_runtime_create(&options, &test->runtimes[i], NULL) != SC_OK)
            break; /* This processor lacks the instruction set. */
        sc_machine *machine = &test->runtimes[test->runtime_count++]->machine;
        machine->grain = 128;
        machine->core_cache = 256 << 3 * (i / 3);
    }
    return test->runtime_count < 3;
}

static int stop(void **state)
{
    bench *test = *state;
    for (int i = 0; i < test->runtime_count; i++)
        sc_runtime_destroy(test->runtimes[i]);
    free(test);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(selections_agree),
        cmocka_unit_test(reductions_agree),
        cmocka_unit_test(unsorted_sums_agree),
        cmocka_unit_test(optimisers_agree),
        cmocka_unit_test(the_workspace_never_holds_the_messages),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
