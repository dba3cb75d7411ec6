/* Unit tests of Less: both phases in this process, with no daemon. */
#include "../less.h"

#include <scatter/scatter.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static void fail(const char *condition, int line)
{
    fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, line, condition);
    exit(EXIT_FAILURE);
}

typedef struct tensor {
    sc_dtype dtype;
    int rank;
    int64_t shape[SC_MAX_RANK];
    const void *data;
} tensor;

static sc_status less(sc_runtime *runtime, tensor x1, tensor x2, void *y, sc_error *error)
{
    sc_layout layouts[2];
    CHECK(sc_layout_init(&layouts[0], x1.dtype, x1.rank, x1.shape, NULL) == SC_OK);
    CHECK(sc_layout_init(&layouts[1], x2.dtype, x2.rank, x2.shape, NULL) == SC_OK);
    sc_request request = {.size = sizeof request, .inputs = {&layouts[0], &layouts[1]}};
    sc_plan *plan;
    sc_status status = sc_plan_create(runtime, sc_op_find(runtime, "Less"), &request, &plan, error);
    if (status != SC_OK)
        return status;

    sc_binding binding = {.size = sizeof binding, .inputs = {x1.data, x2.data}, .output = y};
    binding.workspace_size = sc_plan_describe(plan)->workspace_size;
    binding.workspace = malloc(binding.workspace_size + 1);
    status = sc_execute(plan, &binding, error);
    free(binding.workspace);
    sc_plan_destroy(plan);
    return status;
}

static void test_broadcasts_both_ways(sc_runtime *runtime)
{
    tensor column = {SC_INT32, 2, {2, 1}, (int32_t[]){-1, 2}};
    tensor row = {SC_INT32, 1, {3}, (int32_t[]){-1, 2, 3}};
    uint8_t y[6];
    CHECK(less(runtime, column, row, y, NULL) == SC_OK);
    CHECK(memcmp(y, (uint8_t[]){0, 1, 1, 0, 0, 1}, sizeof y) == 0);
}

/* NaN < 1, 1 < NaN, -0 < 0, -2 < -1, -infinity < infinity */
static void test_orders_floats(sc_runtime *runtime)
{
    const tensor pairs[][2] = {
        {{SC_FLOAT32, 1, {5}, (float[]){NAN, 1, -0.0F, -2, -INFINITY}},
         {SC_FLOAT32, 1, {5}, (float[]){1, NAN, 0, -1, INFINITY}}},
        {{SC_FLOAT16, 1, {5}, (uint16_t[]){0xfe00, 0x3c00, 0x8000, 0xc000, 0xfc00}},
         {SC_FLOAT16, 1, {5}, (uint16_t[]){0x3c00, 0x7e00, 0, 0xbc00, 0x7c00}}},
        {{SC_BFLOAT16, 1, {5}, (uint16_t[]){0xffc0, 0x3f80, 0x8000, 0xc000, 0xff80}},
         {SC_BFLOAT16, 1, {5}, (uint16_t[]){0x3f80, 0x7fc0, 0, 0xbf80, 0x7f80}}},
    };
    for (size_t i = 0; i < sizeof pairs / sizeof pairs[0]; i++) {
        uint8_t y[5];
        CHECK(less(runtime, pairs[i][0], pairs[i][1], y, NULL) == SC_OK);
        CHECK(memcmp(y, (uint8_t[]){0, 0, 0, 1, 1}, sizeof y) == 0);
    }
}

/* Rows that straddle the tasks' boundaries. */
static void test_splits_large_calls(sc_runtime *runtime)
{
    enum { SIDE = 1001 };
    int16_t ramp[SIDE];
    for (int i = 0; i < SIDE; i++)
        ramp[i] = (int16_t)i;
    uint8_t *y = malloc(SIDE * SIDE);
    CHECK(y != NULL);
    CHECK(less(runtime, (tensor){SC_INT16, 2, {SIDE, 1}, ramp}, (tensor){SC_INT16, 1, {SIDE}, ramp},
               y, NULL) == SC_OK);
    for (int i = 0; i < SIDE * SIDE; i++)
        CHECK(y[i] == (i / SIDE < i % SIDE));
    free(y);
}

static void test_takes_empty_and_0d_tensors(sc_runtime *runtime)
{
    tensor one = {SC_FLOAT64, 0, {0}, (double[]){1}};
    uint8_t y = 0;
    CHECK(less(runtime, one, (tensor){SC_FLOAT64, 0, {0}, (double[]){2}}, &y, NULL) == SC_OK);
    CHECK(y == 1);
    CHECK(less(runtime, one, (tensor){SC_FLOAT64, 2, {3, 0}, NULL}, NULL, NULL) == SC_OK);
}

static void test_refuses_mismatches(sc_runtime *runtime)
{
    tensor three = {SC_INT8, 1, {3}, "abc"};
    sc_error error;
    CHECK(less(runtime, three, (tensor){SC_INT8, 1, {2}, "ab"}, NULL, &error) == SC_ERR_INVALID);
    CHECK(strstr(error.message, "x1 has size 3 and x2 has size 2") != NULL);
    CHECK(less(runtime, three, (tensor){SC_UINT8, 1, {3}, "abc"}, NULL, &error) == SC_ERR_INVALID);
    CHECK(strstr(error.message, "the same dtype") != NULL);
}

int main(void)
{
    sc_runtime_options options = {.size = sizeof options, .workers = 3};
    sc_runtime *runtime;
    CHECK(sc_runtime_create(&options, &runtime, NULL) == SC_OK);
    CHECK(sc_op_register(runtime, less_register("Less"), 0, NULL) == SC_OK);

    test_broadcasts_both_ways(runtime);
    test_orders_floats(runtime);
    test_splits_large_calls(runtime);
    test_takes_empty_and_0d_tensors(runtime);
    test_refuses_mismatches(runtime);

    sc_runtime_destroy(runtime);
    puts("all tests of Less pass");
    return EXIT_SUCCESS;
}
