/* Drafts and copies take updates before all of the index is checked, which must not show. */
#include "support.h"

#include "plan/plan.h"

#include <stdatomic.h>

enum { CELLS = 1000, UPDATES = 1 << 20 };

static struct {
    sc_kernels kernels;
    size_t (*rows)(const sc_batch *batch);
    atomic_size_t applied;
} spy;

static size_t count_rows(const sc_batch *batch)
{
    spy.applied += batch->count;
    return spy.rows(batch);
}

static void assert_all(const int32_t *cells, int64_t count, int32_t value)
{
    for (int64_t i = 0; i < count; i++)
        assert_int_equal(cells[i], value);
}

/* As a float32, a small integer's bits are a denormal, and those add up just as it does. */
static void count_into(sc_dtype dtype, int64_t lanes, unsigned workers)
{
    sc_runtime *runtime = new_runtime(workers, NULL);
    spy.kernels = *runtime->machine.kernels;
    spy.rows = spy.kernels.of[dtype].reduce[SC_REDUCE_ADD].rows;
    spy.kernels.of[dtype].reduce[SC_REDUCE_ADD].rows = count_rows;
    runtime->machine.kernels = &spy.kernels;

    int64_t each = UPDATES / lanes / CELLS * CELLS, count = lanes * each;
    sc_layout self = DENSE(dtype, lanes, CELLS), src = DENSE(dtype, lanes, each);
    sc_layout positions = DENSE(SC_INT32, lanes, each);
    sc_plan *plan =
        plan_of(runtime, "Scatter",
                (sc_request){.inputs = {&self, &positions, &src},
                             ARGS({"dim", SC_INT(1)}, {"reduce", SC_INT(SC_REDUCE_ADD)}),
                             .inplace = true});
    int32_t *cells = calloc(lanes * CELLS, sizeof *cells);
    int32_t *index = allocate(count * sizeof *index), *ones = allocate(count * sizeof *ones);
    for (int64_t i = 0; i < count; i++) {
        index[i] = (int32_t)(i % CELLS);
        ones[i] = 1;
    }
    sc_binding binding = {.inputs = {cells, index, ones}, .output = cells};

    sc_error error;
    spy.applied = 0;
    index[count - 1] = CELLS;
    assert_error(execute(plan, binding, &error), &error, SC_ERR_INVALID, "index", "is 1000, but");
    assert_true(spy.applied > 0);
    assert_all(cells, lanes * CELLS, 0);

    index[count - 1] = CELLS - 1;
    assert_int_equal(execute(plan, binding, NULL), SC_OK);
    assert_all(cells, lanes * CELLS, (int32_t)(each / CELLS));

    free(cells);
    free(index);
    free(ones);
    sc_plan_destroy(plan);
    sc_runtime_destroy(runtime);
}

static void a_bad_last_index_changes_no_cell(void **state)
{
    (void)state;
    for (unsigned workers = 1; workers <= 3; workers++) {
        count_into(SC_INT32, 1, workers);
        count_into(SC_FLOAT32, 1, workers);
        count_into(SC_FLOAT32, 64, workers);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_bad_last_index_changes_no_cell)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
