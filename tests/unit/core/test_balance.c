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
    const sc_op *op;
    sc_kernels real, counting;
    int64_t items; /* indices, keys and cells that a kernel has read */
    int64_t path;  /* of those, on the busiest worker of each loop, or outside any loop */
    int64_t in_loops;
} tally;

/* Defines a stand-in for the kernel `member`, which counts `amount` and then calls it. */
#define COUNTING(type, name, member, amount, parameters, ...)                                      \
    static type name parameters                                                                    \
    {                                                                                              \
        tally.items += (int64_t)(amount);                                                          \
        RETURN_##type tally.real.member(__VA_ARGS__);                                              \
    }
#define RETURN_void
#define RETURN_bool return
#define RETURN_size_t return

#define CELLS_OF(rows, batch) ((rows) * (batch)->size / sizeof(float))
#define COUNTING_REDUCER(name, dtype, how)                                                         \
    static size_t name##_rows(const sc_batch *batch)                                               \
    {                                                                                              \
        size_t done = tally.real.of[dtype].reduce[how].rows(batch);                                \
        tally.items += (int64_t)CELLS_OF(done, batch);                                             \
        return done;                                                                               \
    }                                                                                              \
    COUNTING(void, name##_row, of[dtype].reduce[how].row, size / sizeof(float),                    \
             (char *cells, const char *values, size_t size), cells, values, size)

/* clang-format off */
COUNTING_REDUCER(add, SC_FLOAT32, SC_REDUCE_ADD)
COUNTING_REDUCER(mean, SC_FLOAT32, SC_REDUCE_MEAN)
COUNTING_REDUCER(max, SC_FLOAT32, SC_REDUCE_MAX)
COUNTING_REDUCER(deal, SC_UINT32, SC_REDUCE_NONE)
COUNTING(void, gather, gather, CELLS_OF(batch->count, batch), (const sc_batch *batch),
         batch)
COUNTING(bool, resolve, of[SC_INT32].resolve, count,
         (uint32_t *keys, const void *tuples, size_t count, const sc_key_rule *rule),
         keys, tuples, count, rule)
COUNTING(void, as_int64, of[SC_INT32].as_int64, count,
         (int64_t *to, int64_t to_step, const void *from, int64_t from_step, size_t count),
         to, to_step, from, from_step, count)
COUNTING(void, copy, of[SC_FLOAT32].copy, count,
         (void *to, int64_t to_step, const void *from, int64_t from_step, size_t count),
         to, to_step, from, from_step, count)
COUNTING(void, average, of[SC_FLOAT32].average, count,
         (void *cells, const int32_t *counts, int32_t none, int32_t extra, size_t count),
         cells, counts, none, extra, count)
COUNTING(void, divide, of[SC_FLOAT32].divide, count, (void *cells, int64_t divisor, size_t count),
         cells, divisor, count)
COUNTING(bool, bins_of, bins_of, count,
         (uint16_t *bins, const uint32_t *keys, sc_bin_map map, size_t count),
         bins, keys, map, count)
COUNTING(size_t, sift, sift, count,
         (uint32_t *sifted, uint16_t *places, const uint32_t *keys, size_t count, uint32_t least,
          uint32_t end),
         sifted, places, keys, count, least, end)
COUNTING(void, stream, stream, size / sizeof(float),
         (void *to, const void *from, size_t size, const void *next), to, from, size, next)
/* clang-format on */

static void fold(const sc_fold *all)
{
    tally.items += (all->starts[all->count] - all->starts[0]) * (int64_t)all->length;
    tally.real.of[SC_FLOAT32].fold[SC_REDUCE_ADD](all);
}

static void count_in(sc_reducer *reducer, sc_reducer counting)
{
    reducer->rows = counting.rows;
    reducer->row = counting.row;
}

static const sc_kernels *counting_kernels(const sc_kernels *real)
{
    sc_kernels *kernels = &tally.counting;
    sc_dtype_kernels *floats = &kernels->of[SC_FLOAT32], *indices = &kernels->of[SC_INT32];
    tally.real = tally.counting = *real;
    tally.items = tally.path = tally.in_loops = 0;
    count_in(&floats->reduce[SC_REDUCE_ADD], (sc_reducer){add_rows, add_row, NULL});
    count_in(&floats->reduce[SC_REDUCE_MEAN], (sc_reducer){mean_rows, mean_row, NULL});
    count_in(&floats->reduce[SC_REDUCE_MAX], (sc_reducer){max_rows, max_row, NULL});
    count_in(&floats->reduce[SC_REDUCE_NONE], (sc_reducer){deal_rows, deal_row, NULL});
    kernels->of[SC_UINT32].reduce[SC_REDUCE_NONE] = floats->reduce[SC_REDUCE_NONE];
    floats->fold[SC_REDUCE_ADD] = floats->fold[SC_REDUCE_MEAN] = fold;
    floats->copy = copy;
    floats->average = average;
    floats->divide = divide;
    indices->resolve = resolve;
    indices->as_int64 = as_int64;
    kernels->gather = gather;
    kernels->bins_of = bins_of;
    kernels->sift = sift;
    kernels->stream = stream;
    return kernels;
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
    return tally.op->compute(&simulated, error);
}

typedef struct workload {
    const char *name;
    int64_t self[2], index[2];
    int dim;
    sc_reduce reduce; /* none for a gather */
    bool by_row;
    enum { EVEN, ZIPF, SORTED_ZIPF } spread;
} workload;

static const workload workloads[] = {
    {"histogram", {65536, 1}, {1 << 21, 1}, 0, SC_REDUCE_ADD, false, EVEN},
    {"histogram max", {256, 1}, {1 << 21, 1}, 0, SC_REDUCE_MAX, false, ZIPF},
    {"random", {1 << 21, 1}, {1 << 21, 1}, 0, SC_REDUCE_ADD, false, EVEN},
    {"random mean", {1 << 20, 1}, {1 << 21, 1}, 0, SC_REDUCE_MEAN, false, EVEN},
    {"three lanes", {3, 1 << 16}, {3, 1 << 20}, 1, SC_REDUCE_ADD, false, EVEN},
    {"last axis", {2048, 512}, {2048, 1024}, 1, SC_REDUCE_ADD, false, EVEN},
    {"columns", {1024, 1200}, {2048, 1200}, 0, SC_REDUCE_ADD, false, EVEN},
    {"short rows", {100000, 3}, {1 << 20, 3}, 0, SC_REDUCE_ADD, true, EVEN},
    {"graph", {10000, 64}, {100000, 64}, 0, SC_REDUCE_ADD, true, EVEN},
    {"graph mean", {10000, 64}, {100000, 64}, 0, SC_REDUCE_MEAN, true, EVEN},
    {"Zipf rows", {20000, 256}, {30000, 256}, 0, SC_REDUCE_ADD, true, ZIPF},
    {"Zipf rows mean", {20000, 256}, {30000, 256}, 0, SC_REDUCE_MEAN, true, ZIPF},
    {"look-up", {20000, 64}, {100000, 64}, 0, SC_REDUCE_NONE, true, ZIPF},
    {"short lanes read", {1 << 18, 8}, {1 << 18, 8}, 1, SC_REDUCE_NONE, false, EVEN},
    {"sorted rows", {10000, 64}, {100000, 64}, 0, SC_REDUCE_ADD, true, SORTED_ZIPF},
    {"one wide row", {1, 1 << 18}, {32, 1 << 18}, 0, SC_REDUCE_ADD, true, EVEN},
};

static int32_t *draw_index(const workload *load, int64_t count)
{
    rng source = {1};
    int64_t size = load->self[load->dim];
    int32_t *index = allocate(count * sizeof *index);
    for (int64_t i = 0; i < count; i++) {
        double uniform = load->spread == SORTED_ZIPF
                             ? (double)i / (double)count
                             : (double)(random_bits(&source) >> 11) * 0x1p-53;
        index[i] = (int32_t)(load->spread == EVEN ? (double)size * uniform
                                                  : pow((double)size, uniform) - 1);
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
    runtime->workers = workers;
    runtime->machine.kernels = counting_kernels(runtime->machine.kernels);
    runtime->machine.core_cache = 512 << 10;
    runtime->machine.shared_cache = 8 << 20;

    bool gathers = load->reduce == SC_REDUCE_NONE;
    tally.op = gathers ? &sc_gather_op : &sc_scatter_op;
    sc_op simulated = *tally.op;
    simulated.name = "Simulated";
    simulated.compute = compute_simulated;
    assert_int_equal(sc_op_register(runtime, &simulated, 0, NULL), SC_OK);
    sc_arg args[] = {{"dim", SC_INT(load->dim)}, {"reduce", SC_INT(load->reduce)}};
    sc_plan *plan = plan_of(runtime, simulated.name,
                            (sc_request){.inputs = {&self, &index, gathers ? NULL : &src},
                                         .args = args,
                                         .arg_count = gathers ? 1 : 2,
                                         .inplace = !gathers});
    void *cells = calloc(sc_layout_bytes(&self), 1), *values = calloc(sc_layout_bytes(&src), 1);
    int32_t *positions = draw_index(load, sc_layout_reach(&index) / 4);
    sc_binding binding = {.inputs = {cells, positions, values}, .output = gathers ? values : cells};
    assert_int_equal(execute(plan, binding, NULL), SC_OK);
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

/*
 * A few workers may get a mode with fewer passes than many do, but the passes then stay as they
 * are. Tasks are whole, so the busiest worker can have one more than the others: 75 tiles on 64
 * workers. Two may leave a call to one of them, if that is quicker than sharing the extra passes.
 */
static void work_stays_balanced_and_does_not_grow(void **state)
{
    (void)state;
    for (const workload *load = workloads; load < workloads + SC_COUNT_OF(workloads); load++) {
        int64_t items_on_most = 0;
        for (unsigned workers = MOST_WORKERS; workers >= 2; workers /= 2) {
            run_counted(load, workers);
            int64_t paid = tally.path * workers;
            assert_true(paid <= tally.items * 8 / 5 || (workers < 4 && paid <= items_on_most));
            if (workers == MOST_WORKERS)
                items_on_most = tally.items;
            else if (workers >= 8)
                assert_true(items_on_most <= tally.items + tally.items / 50);
            assert_true(tally.items <= items_on_most + items_on_most / 4);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(work_stays_balanced_and_does_not_grow)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
