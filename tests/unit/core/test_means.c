/* Means of more updates than a float32 sum can take, in every operator, mode and dtype. */
#include "random_call.h"

#include "base/half.h"
#include "engine/mean.h"
#include "plan/plan.h"

static const sc_dtype summed_in_float32[] = {SC_FLOAT32, SC_FLOAT16, SC_BFLOAT16, SC_COMPLEX64};

static void *one_of(sc_dtype dtype)
{
    float parts[] = {1, 1};
    uint16_t half = dtype == SC_FLOAT16 ? sc_float16_narrow(1) : sc_bfloat16_narrow(1);
    return memcpy(allocate(sizeof parts), sc_dtype_size(dtype) == 2 ? (void *)&half : parts,
                  sc_dtype_size(dtype));
}

static void assert_gives_one(sc_runtime *runtime, const char *op, sc_request request,
                             sc_binding binding)
{
    sc_dtype dtype = request.inputs[0]->dtype;
    sc_plan *plan = plan_of(runtime, op, request);
    binding.output = memset(allocate(8), 0, 8);
    assert_int_equal(execute(plan, binding, NULL), SC_OK);
    assert_memory_equal(binding.output, binding.inputs[0], sc_dtype_size(dtype));
    free(binding.output);
    sc_plan_destroy(plan);
}

/* All of the operands are broadcast, so they take no memory. */
static void the_mean_of_twenty_million_ones_is_one(void **runtime)
{
    enum { COUNT = 20 * 1000 * 1000 };
    const int32_t zero = 0, ends[] = {0, COUNT};
    const sc_layout index = {SC_INT32, 1, {COUNT}, {0}}, offsets = DENSE(SC_INT32, 2);
    for (size_t i = 0; i < SC_COUNT_OF(summed_in_float32); i++) {
        sc_dtype dtype = summed_in_float32[i];
        const sc_layout self = DENSE(dtype, 1), ones = {dtype, 1, {COUNT}, {0}};
        void *one = one_of(dtype);
        assert_gives_one(*runtime, "Scatter",
                         (sc_request){.inputs = {&self, &index, &ones},
                                      ARGS({"dim", SC_INT(0)}, {"reduce", SC_STRING("mean")})},
                         (sc_binding){.inputs = {one, &zero, one}});
        if (dtype == SC_FLOAT32)
            assert_gives_one(
                *runtime, "SegmentReduce",
                (sc_request){.inputs = {&ones, &offsets}, ARGS({"reduce", SC_STRING("mean")})},
                (sc_binding){.inputs = {one, ends}});
        free(one);
    }
}

/* Against the reference */

typedef struct long_call {
    const char *op, *mode;
    int64_t rows, width; /* of the target */
    int64_t workers;
    int64_t shared_cache, narrow_keys;
    enum { PLAIN, WITH_SOURCES, SORTED } kind;
} long_call;

enum { MESSAGES = 3 * SC_MEAN_RUN + 1000, MIB = 1 << 20 };

static const long_call calls[] = {
    {"IndexReduce", "lanes", 4, 1, 1, 8 * MIB, SC_SKIP, PLAIN},
    {"IndexReduce", "lanes", 4, 3, 1, 8 * MIB, SC_SKIP, PLAIN},
    {"IndexReduce", "lanes", 4, 2, 3, 8 * MIB, SC_SKIP, SORTED},    /* which runs as ascending */
    {"IndexReduce", "binned", 4000, 2, 2, 8 * MIB, SC_SKIP, PLAIN}, /* by range */
    {"IndexReduce", "binned", 4000, 1, 5, 1024, SC_SKIP, PLAIN},    /* by hash */
    {"IndexReduce", "sorted", 12, 2, 3, 8 * MIB, 8, PLAIN},
    {"IndexReduce", "sorted", 4, 2, 3, 8 * MIB, SC_SKIP, WITH_SOURCES},
    {"SegmentReduce", "segments", 4, 2, 3, 8 * MIB, SC_SKIP, WITH_SOURCES},
};

static void *random_cells(rng *source, const sc_layout *layout)
{
    sc_dtype part = sc_dtypes[layout->dtype].part;
    size_t size = sc_dtype_size(part), reach = sc_layout_reach(layout);
    char *cells = allocate(reach);
    for (size_t at = 0; at < reach; at += size)
        memcpy(cells + at, &(uint64_t){random_part(source, part, false)}, size);
    return cells;
}

/* Row 0 gets one run exactly, row 1 two runs and one update, and the other rows the rest. */
static int64_t *draw_index(rng *source, const long_call *call)
{
    int64_t *index = allocate(MESSAGES * sizeof *index);
    if (strcmp(call->op, "SegmentReduce") == 0)
        return memcpy(index, (int64_t[]){0, SC_MEAN_RUN, 3 * SC_MEAN_RUN + 1, MESSAGES, MESSAGES},
                      5 * sizeof *index);
    for (int64_t i = 0; i < MESSAGES; i++) {
        int64_t place = call->kind == SORTED ? i : random_between(source, 0, i);
        index[i] = place < i ? index[place] : 0;
        index[place] = i < SC_MEAN_RUN        ? 0
                       : i <= 3 * SC_MEAN_RUN ? 1
                                              : 2 + (i - 3 * SC_MEAN_RUN) * (call->rows - 2) / 1000;
    }
    return index;
}

static void assert_agrees(const sc_plan *plan, sc_binding binding, const ref_call *reference)
{
    ref_result expected;
    assert_null(ref_run(reference, &expected));
    binding.output = allocate(expected.bytes);
    assert_int_equal(execute(plan, binding, NULL), SC_OK);
    assert_memory_equal(binding.output, expected.data, expected.bytes);
    free(binding.output);
    free(expected.data);
}

static void check_call(rng *source, const long_call *call, sc_dtype dtype, bool include_self)
{
    bool by_offsets = strcmp(call->op, "SegmentReduce") == 0;
    const sc_layout self = DENSE(dtype, call->rows, call->width);
    const sc_layout src = DENSE(dtype, MESSAGES, call->width), sources = DENSE(SC_INT32, MESSAGES);
    const sc_layout index = DENSE(SC_INT64, by_offsets ? call->rows + 1 : MESSAGES);
    const sc_layout *picks = call->kind == WITH_SOURCES ? &sources : NULL;
    void *cells = random_cells(source, &self), *values = random_cells(source, &src);
    int64_t *keys = draw_index(source, call);
    int32_t *backwards = allocate(MESSAGES * sizeof *backwards);
    for (int32_t i = 0; i < MESSAGES; i++)
        backwards[i] = MESSAGES - 1 - i;

    sc_runtime *runtime = new_runtime((unsigned)call->workers, NULL);
    runtime->machine.core_cache = 1024;
    runtime->machine.shared_cache = call->shared_cache;
    runtime->machine.narrow_keys = call->narrow_keys;
    sc_arg args[] = {{"reduce", SC_STRING("mean")}, {"include_self", SC_BOOLEAN(include_self)}};
    sc_request request = {.inputs = {&self, &index, &src, picks}, .args = args, .arg_count = 2};
    sc_binding binding = {.inputs = {cells, keys, values, picks ? backwards : NULL}};
    if (by_offsets) {
        request = (sc_request){.inputs = {&src, &index, picks}, .args = args, .arg_count = 1};
        binding = (sc_binding){.inputs = {values, keys, backwards}};
    }
    sc_plan *plan = plan_of(runtime, call->op, request);
    assert_string_equal(plan->info.mode, call->mode);
    assert_agrees(plan, binding,
                  &(ref_call){.op = call->op,
                              .self = as_reference(&self, cells),
                              .index = as_reference(&index, keys),
                              .src = as_reference(&src, values),
                              .src_index = picks ? as_reference(picks, backwards) : (ref_tensor){0},
                              .reduce = "mean",
                              .bounds = "strict",
                              .include_self = include_self});
    sc_plan_destroy(plan);
    sc_runtime_destroy(runtime);
    free(cells);
    free(values);
    free(keys);
    free(backwards);
}

static void runs_end_in_the_same_places_in_every_mode(void **state)
{
    (void)state;
    rng source = {1};
    for (size_t i = 0; i < SC_COUNT_OF(calls); i++) {
        check_call(&source, &calls[i], SC_FLOAT32, true);
        check_call(&source, &calls[i], SC_FLOAT32, false);
        check_call(&source, &calls[i], summed_in_float32[1 + i % 3], i % 2);
    }
}

static void runs_end_in_the_same_places_in_tiles(void **state)
{
    (void)state;
    enum { STEPS = SC_MEAN_RUN + 100, WIDTH = 96 };
    rng source = {2};
    const sc_layout self = DENSE(SC_FLOAT32, 2, WIDTH);
    /* The rows of the index and of the values overlap, which saves memory. */
    const sc_layout index = {SC_UINT8, 2, {STEPS, WIDTH}, {2, 1}};
    const sc_layout src = {SC_FLOAT32, 2, {STEPS, WIDTH}, {2, 1}};
    void *cells = random_cells(&source, &self), *values = random_cells(&source, &src);
    uint8_t *keys = allocate(sc_layout_reach(&index));
    for (int64_t i = 0; i < sc_layout_reach(&index); i++)
        keys[i] = one_in(&source, 2000);
    sc_runtime *runtime = new_runtime(2, NULL);
    sc_plan *plan = plan_of(runtime, "Scatter",
                            (sc_request){.inputs = {&self, &index, &src},
                                         ARGS({"dim", SC_INT(0)}, {"reduce", SC_STRING("mean")})});
    assert_string_equal(plan->info.mode, "tiles");
    assert_agrees(plan, (sc_binding){.inputs = {cells, keys, values}},
                  &(ref_call){.op = "Scatter",
                              .self = as_reference(&self, cells),
                              .index = as_reference(&index, keys),
                              .src = as_reference(&src, values),
                              .reduce = "mean",
                              .bounds = "strict",
                              .include_self = true});
    sc_plan_destroy(plan);
    sc_runtime_destroy(runtime);
    free(cells);
    free(values);
    free(keys);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_mean_of_twenty_million_ones_is_one),
        cmocka_unit_test(runs_end_in_the_same_places_in_every_mode),
        cmocka_unit_test(runs_end_in_the_same_places_in_tiles),
    };
    return cmocka_run_group_tests(tests, start_runtime, stop_runtime);
}
