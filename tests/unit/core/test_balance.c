/*
 * Balance at more workers than the machine has cores, counted instead of timed. Tasks run one at a
 * time, each on the worker that would be free first, and the kernels count the items that they see.
 */
#include "support.h"

#include "ops/registry.h"
#include "plan/plan.h"

#include <math.h>

enum { MOST_WORKERS = 64 };

static struct {
    sc_kernels real, counting;
    int64_t items; /* indices checked, and elements moved or reduced */
    int64_t path;  /* of those, on the busiest worker of each loop, or outside any loop */
    int64_t in_loops;
} tally;

static bool count_resolve(uint32_t *keys, const void *tuples, size_t count, const sc_key_rule *rule)
{
    tally.items += (int64_t)count;
    return tally.real.of[SC_INT32].resolve(keys, tuples, count, rule);
}

static void count_row(void *cells, const void *values, size_t count)
{
    tally.items += (int64_t)count;
    tally.real.of[SC_FLOAT32].reduce[SC_REDUCE_ADD].row(cells, values, count);
}

static void count_keyed(const sc_window *window, const sc_updates *updates)
{
    tally.items += (int64_t)updates->count;
    tally.real.of[SC_FLOAT32].reduce[SC_REDUCE_ADD].keyed(window, updates);
}

static void simulate_loop(const sc_compute *compute, size_t count, sc_task_fn *task, void *argument)
{
    int64_t load[MOST_WORKERS] = {0}, heaviest = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned idlest = 0;
        for (unsigned slot = 1; slot < compute->tiling->cores && slot < count; slot++)
            idlest = load[slot] < load[idlest] ? slot : idlest;
        int64_t before = tally.items;
        task(argument, i, idlest);
        load[idlest] += tally.items - before;
        tally.in_loops += tally.items - before;
        heaviest = sc_max(heaviest, load[idlest]);
    }
    tally.path += heaviest;
}

static sc_status compute_simulated(const sc_compute *compute, sc_error *error)
{
    sc_compute simulated = *compute;
    simulated.parallel_for = simulate_loop;
    return sc_scatter_op.compute(&simulated, error);
}

typedef struct workload {
    const char *name;
    int64_t self[2], index[2];
    int dim;
    sc_reduce reduce;
    bool by_row, zipf;
} workload;

static const workload workloads[] = {
    {"histogram", {65536, 1}, {1 << 21, 1}, 0, SC_REDUCE_ADD, false, false},
    {"histogram max", {256, 1}, {1 << 21, 1}, 0, SC_REDUCE_MAX, false, true},
    {"random", {1 << 21, 1}, {1 << 21, 1}, 0, SC_REDUCE_ADD, false, false},
    {"random mean", {1 << 20, 1}, {1 << 21, 1}, 0, SC_REDUCE_MEAN, false, false},
    {"three lanes", {3, 1 << 16}, {3, 1 << 20}, 1, SC_REDUCE_ADD, false, false},
    {"last axis", {2048, 512}, {2048, 1024}, 1, SC_REDUCE_ADD, false, false},
    {"columns", {1024, 1200}, {2048, 1200}, 0, SC_REDUCE_ADD, false, false},
    {"short rows", {100000, 3}, {1 << 20, 3}, 0, SC_REDUCE_ADD, true, false},
    {"graph", {10000, 64}, {100000, 64}, 0, SC_REDUCE_ADD, true, false},
    {"graph mean", {10000, 64}, {100000, 64}, 0, SC_REDUCE_MEAN, true, false},
    {"Zipf rows", {20000, 256}, {30000, 256}, 0, SC_REDUCE_ADD, true, true},
    {"Zipf rows mean", {20000, 256}, {30000, 256}, 0, SC_REDUCE_MEAN, true, true},
    {"one wide row", {1, 1 << 18}, {32, 1 << 18}, 0, SC_REDUCE_ADD, true, false},
};

static int32_t *draw_index(const workload *load, int64_t count)
{
    rng source = {1};
    int64_t size = load->self[load->dim];
    int32_t *index = allocate(count * sizeof *index);
    for (int64_t i = 0; i < count; i++) {
        double uniform = (double)(random_bits(&source) >> 11) * 0x1p-53;
        index[i] = (int32_t)(load->zipf ? pow((double)size, uniform) - 1 : (double)size * uniform);
    }
    return index;
}

static void run_counted(const workload *load, unsigned workers)
{
    sc_layout self = DENSE(SC_FLOAT32, load->self[0], load->self[1]);
    sc_layout index = DENSE(SC_INT32, load->index[0], load->index[1]);
    sc_layout src = DENSE(SC_FLOAT32, load->index[0], load->index[1]);
    if (load->by_row)
        index = (sc_layout){SC_INT32, 2, {load->index[0], load->index[1]}, {1, 0}};

    sc_runtime *runtime = new_runtime(1, NULL);
    tally.real = tally.counting = *runtime->machine.kernels;
    tally.counting.of[SC_INT32].resolve = count_resolve;
    tally.counting.of[SC_FLOAT32].reduce[load->reduce].row = count_row;
    tally.counting.of[SC_FLOAT32].reduce[load->reduce].keyed = count_keyed;
    tally.items = tally.path = tally.in_loops = 0;
    runtime->workers = workers;
    runtime->machine.kernels = &tally.counting;
    runtime->machine.core_cache = 512 << 10;
    runtime->machine.shared_cache = 8 << 20;

    sc_op simulated = sc_scatter_op;
    simulated.name = "Simulated";
    simulated.compute = compute_simulated;
    assert_int_equal(sc_op_register(runtime, &simulated, 0, NULL), SC_OK);
    sc_plan *plan =
        plan_of(runtime, simulated.name,
                (sc_request){.inputs = {&self, &index, &src},
                             ARGS({"dim", SC_INT(load->dim)}, {"reduce", SC_INT(load->reduce)}),
                             .inplace = true});
    void *cells = calloc(sc_layout_bytes(&self), 1), *values = calloc(sc_layout_bytes(&src), 1);
    int32_t *positions = draw_index(load, sc_layout_reach(&index) / 4);
    assert_int_equal(
        execute(plan, (sc_binding){.inputs = {cells, positions, values}, .output = cells}, NULL),
        SC_OK);
    tally.path += tally.items - tally.in_loops;
    assert_true(tally.items >= sc_layout_elements(&src));
    print_message("%-15s %2u workers, %-7s %9ld items, busiest %.2f times its share\n", load->name,
                  workers, plan->info.mode, (long)tally.items,
                  (double)tally.path * workers / (double)tally.items);

    free(cells);
    free(values);
    free(positions);
    sc_plan_destroy(plan);
    sc_runtime_destroy(runtime);
}

static void work_stays_balanced_and_does_not_grow(void **state)
{
    (void)state;
    for (const workload *load = workloads; load < workloads + SC_COUNT_OF(workloads); load++) {
        run_counted(load, 2);
        int64_t items_on_two = tally.items;
        for (unsigned workers = 16; workers <= MOST_WORKERS; workers *= 4) {
            run_counted(load, workers);
            assert_true(tally.items <= items_on_two + items_on_two / 100);
            assert_true(tally.path * workers <= tally.items * 3 / 2);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(work_stays_balanced_and_does_not_grow)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
