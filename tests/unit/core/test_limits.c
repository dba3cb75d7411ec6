/*
 * The limits of the modes that small data does not reach. Each case counts into a target that is
 * read-only but for the pages that it may change, so even rewriting another cell is a fault.
 */
#include "support.h"

#include "plan/plan.h"

#include <sys/mman.h>
#include <unistd.h>

typedef struct counting {
    const char *what;
    int64_t rows, step, columns; /* of the target */
    int64_t named, updates;      /* only the first `named` rows get any; if watched, whole pages */
    sc_dtype dtype;
    bool watched, cached;
} counting;

static const counting cases[] = {
    {"a draft beside a reader", 50000, 1, 1, 1024, 1 << 20, SC_FLOAT32, .watched = true},
    {"copies beside a reader", 20000, 1, 1, 1024, 1 << 20, SC_INT32, .watched = true},
    {"no draft of a target with gaps", 1000, 1000, 1, 1000, 600000, SC_FLOAT32, .cached = false},
    {"no copies of a target with gaps", 2, 1 << 17, 1, 2, 1 << 23, SC_UINT8, .cached = false},
    {"a whole chunk in one bin", 1 << 21, 1, 1, 40, 1 << 20, SC_FLOAT32, .cached = true},
    {"places fit 16 bits", 1 << 21, 1, 1, 1 << 21, 1 << 21, SC_INT32, .cached = false},
    {"a sparse index, kept", 3 << 20, 1, 1, 3 << 20, 1 << 18, SC_UINT8, .cached = true},
    {"offsets past 32 bits", 600, 1 << 23, 3, 600, 1 << 18, SC_UINT8, .cached = false},
};

static void unprotect(void *target, uint64_t offset, uint64_t size)
{
    uint64_t lead = offset % getpagesize();
    assert_int_equal(mprotect((char *)target + offset - lead, lead + size, PROT_READ | PROT_WRITE),
                     0);
}

static void expect_named_rows_only(void *context, uint64_t offset, uint64_t size)
{
    const counting *test = context;
    assert_true(offset + size <= test->named * test->step * sc_dtype_size(test->dtype));
}

static unsigned char *map_target(const counting *test, size_t reach)
{
    size_t size = sc_dtype_size(test->dtype);
    void *target = mmap(NULL, reach, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(target, MAP_FAILED);
    if (test->step == test->columns)
        unprotect(target, 0, test->named * test->step * size);
    else
        for (int64_t row = 0; row < test->named; row++)
            unprotect(target, row * test->step * size, test->columns * size);
    return target;
}

/* Only each value's lowest byte is set: as a float32 that is a denormal, which adds up alike. */
static void count(sc_runtime *runtime, const counting *test)
{
    size_t size = sc_dtype_size(test->dtype);
    sc_layout input = {test->dtype, 2, {test->rows, test->columns}, {test->step, 1}};
    sc_layout indices = DENSE(SC_INT32, test->updates, 1);
    sc_layout updates = DENSE(test->dtype, test->updates, test->columns);
    sc_plan *plan = plan_of(runtime, "ScatterNd",
                            (sc_request){.inputs = {&input, &indices, &updates},
                                         ARGS({"reduce", SC_INT(SC_REDUCE_ADD)}),
                                         .inplace = true});
    print_message("%s: %s\n", test->what, plan->info.mode);

    rng source = {1};
    int32_t *index = allocate(test->updates * sizeof *index);
    unsigned char *values = calloc(sc_layout_bytes(&updates), 1), *sums = calloc(test->rows, 1);
    for (int64_t i = 0; i < test->updates; i++) {
        index[i] = (int32_t)random_between(&source, 0, test->named - 1);
        sums[index[i]] += i % 7;
        for (int64_t column = 0; column < test->columns; column++)
            values[(i * test->columns + column) * size] = i % 7;
    }

    unsigned char *target = map_target(test, sc_layout_reach(&input));
    sc_binding binding = {.inputs = {target, index, values},
                          .output = target,
                          .cache = test->cached ? allocate(plan->info.cache_size) : NULL,
                          .will_write = test->watched ? expect_named_rows_only : NULL,
                          .written_contexts = {(void *)test}};
    assert_int_equal(execute(plan, binding, NULL), SC_OK);
    for (int64_t row = 0; row < test->rows; row++)
        for (int64_t column = 0; column < test->columns; column++)
            assert_int_equal(target[(row * test->step + column) * size], sums[row]);

    munmap(target, sc_layout_reach(&input));
    free(binding.cache);
    free(sums);
    free(values);
    free(index);
    sc_plan_destroy(plan);
}

static void counts_are_right_and_nothing_else_is_written(void **state)
{
    (void)state;
    sc_runtime *runtime = new_runtime(2, NULL);
    runtime->machine.core_cache = 2 << 20; /* the most that is ever detected */
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++)
        count(runtime, &cases[i]);
    sc_runtime_destroy(runtime);
}

/* An overflow shows under UndefinedBehaviorSanitizer. */
static void the_widest_targets_are_planned(void **state)
{
    (void)state;
    const sc_layout inputs[] = {{SC_FLOAT32, 2, {2, 2}, {INT64_C(1) << 60, 1}},
                                {SC_UINT8, 1, {INT64_MAX}, {1}}};
    sc_runtime *runtime = new_runtime(1, NULL);
    for (const sc_layout *input = inputs; input < inputs + SC_COUNT_OF(inputs); input++) {
        sc_layout indices = DENSE(SC_INT64, 1 << 20, 1);
        sc_layout updates = dense_layout(input->dtype, input->rank, (int64_t[]){1 << 20, 2});
        sc_plan *plan = plan_of(runtime, "ScatterNd",
                                (sc_request){.inputs = {input, &indices, &updates},
                                             ARGS({"bounds", SC_INT(SC_BOUNDS_SKIP)}),
                                             .inplace = true});
        assert_in_range(plan->info.workspace_size, 1 << 20, 64 << 20);
        sc_plan_destroy(plan);
    }
    sc_runtime_destroy(runtime);
}

static void cores_do_not_share_the_lines_of_a_tiny_target(void **state)
{
    (void)state;
    sc_runtime *runtime = new_runtime(8, NULL);
    for (int64_t columns = 1; columns <= 4; columns++) {
        sc_layout input = DENSE(SC_FLOAT32, 8, columns), indices = DENSE(SC_INT32, 1 << 20, 1);
        sc_layout updates = DENSE(SC_FLOAT32, 1 << 20, columns);
        sc_plan *plan = plan_of(runtime, "ScatterNd",
                                (sc_request){.inputs = {&input, &indices, &updates},
                                             ARGS({"reduce", SC_INT(SC_REDUCE_ADD)})});
        assert_string_equal(plan->info.mode, "lanes");
        sc_plan_destroy(plan);
    }
    sc_runtime_destroy(runtime);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_right_and_nothing_else_is_written),
        cmocka_unit_test(the_widest_targets_are_planned),
        cmocka_unit_test(cores_do_not_share_the_lines_of_a_tiny_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
