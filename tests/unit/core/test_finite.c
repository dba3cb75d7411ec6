/* An optimiser refuses to write a number that is not finite, and then changes nothing. */
#include "support.h"

#include "base/half.h"
#include "plan/plan.h"

#include <float.h>
#include <math.h>

enum { ROWS = 5, WIDTH = 70, MESSAGES = 6, BAGS = 4, CELLS = MESSAGES * WIDTH };

typedef enum optimiser { SGD, ADAGRAD, ROW_WISE, ADAM, OPTIMISERS } optimiser;

/* The last message is padding, and no other comes from the last bag. */
static const int32_t ids[MESSAGES] = {3, 1, 3, 0, 3, -1};
static const int32_t bags[MESSAGES] = {0, 0, 1, 2, 2, 3};

typedef struct written {
    double table[CELLS], states[2][CELLS];
    int64_t step;
} written;

/* Each array has room for any dtype. */
typedef struct trainer {
    sc_plan *plan;
    sc_dtype dtype;
    optimiser kind;
    written now;
    double grad[CELLS], weights[MESSAGES];
    void *cache;
    bool cache_valid;
    int announcements;
} trainer;

static void set(const trainer *test, void *cells, int64_t at, double value)
{
    if (test->dtype == SC_FLOAT64)
        ((double *)cells)[at] = value;
    else if (test->dtype == SC_FLOAT32)
        memcpy((char *)cells + at * 4, &(float){(float)value}, 4);
    else
        memcpy((char *)cells + at * 2,
               &(uint16_t){test->dtype == SC_FLOAT16 ? sc_float16_narrow((float)value)
                                                     : sc_bfloat16_narrow((float)value)},
               2);
}

static trainer *begin(sc_runtime *runtime, optimiser kind, sc_dtype dtype, bool in_bags, double lr,
                      double eps)
{
    static const char *const ops[] = {"SparseSgd", "SparseAdagrad", "SparseAdagrad", "SparseAdam"};
    sc_dtype wide = dtype == SC_FLOAT64 ? dtype : SC_FLOAT32;
    sc_layout table = DENSE(dtype, ROWS, WIDTH), index = DENSE(SC_INT32, MESSAGES);
    sc_layout grad = DENSE(dtype, in_bags ? BAGS : MESSAGES, WIDTH), step = DENSE(SC_INT64, 1);
    sc_layout state = kind == ROW_WISE ? DENSE(wide, ROWS) : DENSE(wide, ROWS, WIDTH);
    sc_layout weights = DENSE(dtype, MESSAGES);
    sc_request request = {
        .inputs = {&table, &index, &grad, &state, &state, &step},
        ARGS({"lr", SC_FLOAT(lr)}, {"bounds", SC_STRING("skip")}, {"eps", SC_FLOAT(eps)})};
    request.arg_count -= kind == SGD;
    size_t optional = sc_op_find(runtime, ops[kind])->input_count - 2;
    for (size_t i = optional; i < SC_MAX_INPUTS; i++)
        request.inputs[i] = NULL;
    request.inputs[optional] = in_bags ? &index : NULL;
    request.inputs[optional + 1] = in_bags ? &weights : NULL;

    trainer *test = allocate(sizeof *test);
    *test = (trainer){.plan = plan_of(runtime, ops[kind], request), .dtype = dtype, .kind = kind};
    test->cache = allocate(test->plan->info.cache_size);
    for (int64_t i = 0; i < CELLS; i++)
        set(test, test->grad, i, 0.5);
    for (int64_t i = 0; i < MESSAGES; i++)
        set(test, test->weights, i, 1);
    return test;
}

static void end(trainer *test)
{
    sc_plan_destroy(test->plan);
    free(test->cache);
    free(test);
}

static void count_announcement(void *context, uint64_t offset, uint64_t size)
{
    (void)offset, (void)size;
    ((trainer *)context)->announcements++;
}

static sc_status step(trainer *test, sc_error *error)
{
    written *now = &test->now;
    sc_binding binding = {
        .inputs = {now->table, ids, test->grad, now->states[0], now->states[1], &now->step},
        .output = now->table,
        .cache = test->cache,
        .cache_valid = test->cache_valid,
        .will_write = count_announcement,
        .written_contexts = {test, NULL, NULL, test, test, test}};
    binding.inputs[test->plan->op->input_count - 2] = bags;
    binding.inputs[test->plan->op->input_count - 1] = test->weights;
    return execute(test->plan, binding, error);
}

static void assert_steps(trainer *test)
{
    written before = test->now;
    assert_int_equal(step(test, NULL), SC_OK);
    assert_memory_not_equal(&test->now, &before, sizeof before);
}

static void assert_refused(trainer *test, const char *field, const char *message)
{
    written before = test->now;
    sc_error error;
    test->announcements = 0;
    assert_error(step(test, &error), &error, SC_ERR_INVALID, field, message);
    assert_memory_equal(&test->now, &before, sizeof before);
    assert_int_equal(test->announcements, 0);
}

static void refuses_by_position(trainer *test, bool in_bags)
{
    set(test, test->grad, (in_bags ? BAGS : MESSAGES) * WIDTH - 1, NAN);
    set(test, test->weights, MESSAGES - 1, NAN);
    assert_steps(test); /* Only the padding has them. */

    for (int kept = 0; kept < 2; kept++) {
        test->cache_valid = kept;
        set(test, test->grad, 3 * WIDTH - 1, -INFINITY);
        assert_refused(test, "grad", "grad[2][69] is -inf, but it must be finite");
        set(test, test->grad, WIDTH + 7, NAN);
        assert_refused(test, "grad", "grad[1][7] is nan");
        set(test, test->grad, 3 * WIDTH - 1, 1);
        set(test, test->grad, WIDTH + 7, 1);
        assert_steps(test);
    }
    test->cache_valid = false;
    set(test, test->weights, 4, INFINITY);
    if (in_bags)
        assert_refused(test, "weights", "weights[4] is inf");
}

static void gradients_and_weights_must_be_finite(void **runtime)
{
    for (sc_dtype dtype = SC_FLOAT16; dtype <= SC_FLOAT64; dtype++) {
        for (int variant = 0; variant < 2 * OPTIMISERS; variant++) {
            trainer *test = begin(*runtime, variant / 2, dtype, variant % 2, 0.1, 1e-8);
            refuses_by_position(test, variant % 2);
            end(test);
        }
    }
}

static void finite_gradients_must_not_overflow(void **runtime)
{
    static const struct {
        optimiser kind;
        sc_dtype dtype;
        double lr, eps, table, grad; /* one cell of row 3, and of each of its three gradients */
        bool overflows;
    } cases[] = {
        {SGD, SC_FLOAT32, 1e-9, 0, 0, 2e38, true}, /* the sum */
        {SGD, SC_FLOAT32, 1e-9, 0, 0, 1e38, false},
        {SGD, SC_FLOAT64, 1e-9, 0, 0, DBL_MAX, true},
        {SGD, SC_BFLOAT16, 1e30, 0, 0, 1e9, true},     /* its product with the rate */
        {SGD, SC_FLOAT32, -1, 0, FLT_MAX, 1e31, true}, /* the table */
        {SGD, SC_FLOAT32, 1, 0, FLT_MAX, 1e31, false},
        {SGD, SC_FLOAT16, -1, 0, 65504, 6, true},
        {SGD, SC_FLOAT16, -1, 0, 65504, 5, false},
        {ADAGRAD, SC_FLOAT32, 0.1, 1e-8, 0, 1e19, true}, /* the square */
        {ADAGRAD, SC_FLOAT32, 0.1, 1e-8, 0, 1e18, false},
        {ROW_WISE, SC_BFLOAT16, 0.1, 1e-8, 0, 1e19, true},
        {ADAM, SC_FLOAT64, 0.1, 1e-8, 0, 1e160, true},
        {ADAGRAD, SC_FLOAT16, -20, 1e-8, 65504, 1, true},
        {ADAM, SC_FLOAT16, -20, 1e-8, 65504, 1, true},
        {ADAGRAD, SC_FLOAT32, 0.1, 0, 0, 0, true}, /* 0 / 0 */
        {ADAM, SC_FLOAT32, 0.1, 1e-60, 0, 0, true},
        {ADAM, SC_FLOAT32, 0.1, 0, 0, 1, false},
        {SGD, SC_FLOAT32, 1, 0, NAN, 1e38, false}, /* The row was spoilt before. */
    };
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++) {
        trainer *test =
            begin(*runtime, cases[i].kind, cases[i].dtype, false, cases[i].lr, cases[i].eps);
        set(test, test->now.table, 3 * WIDTH + 9, cases[i].table);
        for (int64_t message = 0; message < MESSAGES; message += 2)
            set(test, test->grad, message * WIDTH + 9, cases[i].grad);
        if (cases[i].overflows)
            assert_refused(test, "grad", "the step would leave row 3 of table");
        else
            assert_steps(test);
        end(test);
    }
}

static int start(void **state)
{
    sc_runtime *runtime = *state = new_runtime(3, NULL);
    runtime->machine.grain = 128;
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_and_weights_must_be_finite),
        cmocka_unit_test(finite_gradients_must_not_overflow),
    };
    return cmocka_run_group_tests(tests, start, stop_runtime);
}
