/* Promises that the differential test, with its small data and tiny machine, cannot show. */
#include "support.h"

#include <fenv.h>
#include <sys/mman.h>

/* Address space that faults when touched, apart from the pages that are opened. */
static char *reserve(size_t size)
{
    char *memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(memory != MAP_FAILED);
    return memory;
}

static void open_page(char *memory, int64_t offset)
{
    enum { LARGEST_PAGE = 65536 };
    assert_int_equal(
        mprotect(memory + offset - offset % LARGEST_PAGE, LARGEST_PAGE, PROT_READ | PROT_WRITE), 0);
}

static void count_bytes(void *context, uint64_t offset, uint64_t size)
{
    (void)offset;
    *(uint64_t *)context += size;
}

static void update_few_cells(sc_runtime *runtime, sc_dtype dtype, sc_reduce reduce, int64_t cells)
{
    size_t size = sc_dtype_size(dtype);
    char *table = reserve(cells * size);
    int64_t index[] = {cells - 1, 0, cells / 2, 0};
    for (size_t i = 0; i < SC_COUNT_OF(index); i++)
        open_page(table, index[i] * (int64_t)size);
    _Alignas(16) char values[4 * 16], gathered[4 * 16];
    memset(values, dtype == SC_BOOL ? 1 : 0x11, sizeof values);

    sc_layout self = DENSE(dtype, cells), positions = DENSE(SC_INT64, 3), src = DENSE(dtype, 3);
    sc_plan *plan =
        plan_of(runtime, "Scatter",
                (sc_request){.inputs = {&self, &positions, &src},
                             ARGS({"dim", SC_INT(0)}, {"reduce", SC_INT(reduce)},
                                  {"include_self", SC_BOOLEAN(reduce != SC_REDUCE_MEAN)}),
                             .inplace = true});
    uint64_t announced = 0;
    sc_binding binding = {.inputs = {table, index, values},
                          .output = table,
                          .will_write = count_bytes,
                          .written_contexts = {&announced}};
    assert_in_range(sc_plan_describe(plan)->workspace_size, 1, 2048);
    assert_int_equal(execute(plan, binding, NULL), SC_OK);
    assert_int_equal(announced, 3 * 64);
    sc_plan_destroy(plan);

    plan = plan_of(runtime, "Gather",
                   (sc_request){.inputs = {&self, &positions}, ARGS({"dim", SC_INT(0)})});
    assert_int_equal(
        execute(plan, (sc_binding){.inputs = {table, index}, .output = gathered}, NULL), SC_OK);
    assert_memory_equal(gathered, values, 3 * size);
    assert_memory_equal(table + (cells - 1) * size, values, size);
    sc_plan_destroy(plan);
    munmap(table, cells * size);
}

static void few_updates_touch_few_pages_of_a_vast_table(void **state)
{
    for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++) {
        if (SC_DTYPE_BIT(dtype) & SC_FLOAT8_DTYPES) {
            update_few_cells(*state, dtype, SC_REDUCE_NONE, INT64_C(1) << 26);
            continue;
        }
        update_few_cells(*state, dtype, SC_REDUCE_ADD, INT64_C(1) << 26);
        update_few_cells(*state, dtype, dtype == SC_BOOL ? SC_REDUCE_MAX : SC_REDUCE_MEAN,
                         INT64_C(1) << 26);
    }
}

static void offsets_past_32_bits_are_kept(void **state)
{
    update_few_cells(*state, SC_UINT8, SC_REDUCE_NONE, (INT64_C(1) << 32) + (1 << 20));
    update_few_cells(*state, SC_INT16, SC_REDUCE_ADD, (INT64_C(1) << 32) - (1 << 20));
}

static void the_callers_rounding_mode_is_ignored_and_kept(void **state)
{
    sc_layout one = DENSE(SC_FLOAT32, 1), position = DENSE(SC_INT32, 1, 1);
    sc_plan *plan = plan_of(*state, "ScatterNd",
                            (sc_request){.inputs = {&one, &position, &one},
                                         ARGS({"reduce", SC_STRING("sum")}),
                                         .inplace = true});
    float cell = 1, tiny = 0x1p-40F;
    fesetround(FE_UPWARD);
    sc_status status = execute(
        plan, (sc_binding){.inputs = {&cell, (int32_t[]){0}, &tiny}, .output = &cell}, NULL);
    volatile float sum = cell;
    sum += tiny;
    fesetround(FE_TONEAREST);
    assert_int_equal(status, SC_OK);
    assert_true(cell == 1 && sum > 1);
    sc_plan_destroy(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_updates_touch_few_pages_of_a_vast_table),
        cmocka_unit_test(offsets_past_32_bits_are_kept),
        cmocka_unit_test(the_callers_rounding_mode_is_ignored_and_kept),
    };
    return cmocka_run_group_tests(tests, start_runtime, stop_runtime);
}
