/* Less: y = x1 < x2, element by element, with NumPy's broadcasting. */
#include "less.h"

#include <inttypes.h>
#include <string.h>

enum { X1, X2, INPUT_COUNT };

enum { TASK_ELEMENTS = 1 << 14 };

/* The comparison, for each dtype */

/* Compares `count` pairs. A step is 1, or 0 for an input that is broadcast along the run. */
typedef void compare_fn(const void *x1, int64_t step1, const void *x2, int64_t step2, uint8_t *y,
                        int64_t count);

#define DEFINE_COMPARE(name, type, less)                                                           \
    static void name(const void *x1, int64_t step1, const void *x2, int64_t step2, uint8_t *y,     \
                     int64_t count)                                                                \
    {                                                                                              \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type a = ((const type *)x1)[i * step1];                                                \
            type b = ((const type *)x2)[i * step2];                                                \
            y[i] = (less);                                                                         \
        }                                                                                          \
    }

/* A 16-bit float is a sign and a magnitude, and a magnitude past infinity's is NaN. */
static bool half_less(uint16_t a, uint16_t b, int infinity)
{
    int size_a = a & 0x7fff;
    int size_b = b & 0x7fff;
    return size_a <= infinity && size_b <= infinity &&
           (a >> 15 ? -size_a : size_a) < (b >> 15 ? -size_b : size_b);
}

DEFINE_COMPARE(compare_uint8, uint8_t, a < b)
DEFINE_COMPARE(compare_int8, int8_t, a < b)
DEFINE_COMPARE(compare_int16, int16_t, a < b)
DEFINE_COMPARE(compare_int32, int32_t, a < b)
DEFINE_COMPARE(compare_int64, int64_t, a < b)
DEFINE_COMPARE(compare_float16, uint16_t, half_less(a, b, 0x7c00))
DEFINE_COMPARE(compare_bfloat16, uint16_t, half_less(a, b, 0x7f80))
DEFINE_COMPARE(compare_float32, float, a < b)
DEFINE_COMPARE(compare_float64, double, a < b)

static const struct kernel {
    compare_fn *compare;
    int64_t element_size;
} kernels[SC_DTYPE_COUNT] = {
    [SC_UINT8] = {compare_uint8, 1},       [SC_INT8] = {compare_int8, 1},
    [SC_INT16] = {compare_int16, 2},       [SC_INT32] = {compare_int32, 4},
    [SC_INT64] = {compare_int64, 8},       [SC_FLOAT16] = {compare_float16, 2},
    [SC_BFLOAT16] = {compare_bfloat16, 2}, [SC_FLOAT32] = {compare_float32, 4},
    [SC_FLOAT64] = {compare_float64, 8},
};

/* Phase one */

static sc_status verify(const sc_signature *signature, sc_error *error)
{
    if (signature->inputs[X1].dtype != signature->inputs[X2].dtype)
        return SC_FAIL(error, SC_ERR_INVALID, "x2", "x1 and x2 must have the same dtype");
    return SC_OK;
}

/* Shapes are aligned at their ends, and an axis that is missing has size 1. */
static int64_t size_from_end(const sc_layout *layout, int back)
{
    return back < layout->rank ? layout->shape[layout->rank - 1 - back] : 1;
}

static sc_status infer_shape(const sc_signature *signature, sc_layout *y, sc_error *error)
{
    const sc_layout *x1 = &signature->inputs[X1];
    const sc_layout *x2 = &signature->inputs[X2];
    y->dtype = SC_BOOL;
    y->rank = x1->rank > x2->rank ? x1->rank : x2->rank;
    for (int back = 0; back < y->rank; back++) {
        int64_t a = size_from_end(x1, back);
        int64_t b = size_from_end(x2, back);
        if (a != b && a != 1 && b != 1)
            return SC_FAIL(error, SC_ERR_INVALID, "x2",
                           "x1 has size %" PRId64 " and x2 has size %" PRId64
                           " along axis %d, but to broadcast they must be equal, or one must be 1",
                           a, b, -1 - back);
        y->shape[y->rank - 1 - back] = a == 1 ? b : a;
    }
    return SC_OK;
}

/* How to walk the inputs while counting through the output. The last axis comes first. */
typedef struct walk {
    int64_t elements;
    int64_t shape[SC_MAX_RANK];
    int64_t steps[INPUT_COUNT][SC_MAX_RANK];
} walk;

static sc_status tiling(const sc_signature *signature, sc_tiling *plan, sc_error *error)
{
    (void)error;
    walk *w = plan->state;
    int64_t strides[INPUT_COUNT] = {1, 1};
    w->elements = 1;
    for (int back = 0; back < SC_MAX_RANK; back++) {
        w->shape[back] = size_from_end(signature->output, back);
        w->elements *= w->shape[back];
        for (int input = 0; input < INPUT_COUNT; input++) {
            int64_t size = size_from_end(&signature->inputs[input], back);
            w->steps[input][back] = size == 1 ? 0 : strides[input];
            strides[input] *= size;
        }
    }
    plan->mode = "broadcast";
    return SC_OK;
}

/* Phase two */

static const void *element_of(const sc_compute *call, int input, int64_t position)
{
    const walk *w = call->tiling->state;
    int64_t offset = 0;
    for (int back = 0; position > 0; back++) {
        offset += position % w->shape[back] * w->steps[input][back];
        position /= w->shape[back];
    }
    int64_t size = kernels[call->signature->inputs[input].dtype].element_size;
    return (const char *)call->inputs[input] + offset * size;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static void compare_task(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sc_compute *call = argument;
    const walk *w = call->tiling->state;
    compare_fn *compare = kernels[call->signature->inputs[X1].dtype].compare;
    int64_t position = (int64_t)task * TASK_ELEMENTS;
    int64_t end = position + least(TASK_ELEMENTS, w->elements - position);
    while (position < end) {
        int64_t run = least(w->shape[0] - position % w->shape[0], end - position);
        compare(element_of(call, X1, position), w->steps[X1][0], element_of(call, X2, position),
                w->steps[X2][0], (uint8_t *)call->output + position, run);
        position += run;
    }
}

static sc_status compute(const sc_compute *call, sc_error *error)
{
    (void)error;
    const walk *w = call->tiling->state;
    size_t tasks = ((size_t)w->elements + TASK_ELEMENTS - 1) / TASK_ELEMENTS;
    call->parallel_for(call, tasks, compare_task, (void *)call);
    return SC_OK;
}

/* The prototype */

#define ORDERED_DTYPES                                                                             \
    (SC_ALL_DTYPES &                                                                               \
     ~(SC_DTYPE_BIT(SC_BOOL) | SC_DTYPE_BIT(SC_COMPLEX64) | SC_DTYPE_BIT(SC_COMPLEX128)))

static const sc_port inputs[INPUT_COUNT] = {
    [X1] = {.name = "x1", .dtypes = ORDERED_DTYPES},
    [X2] = {.name = "x2", .dtypes = ORDERED_DTYPES, .flags = SC_PORT_SCALAR_OK},
};

static const sc_op less = {
    .abi_version = SC_OP_ABI_VERSION,
    .name = "Less",
    .summary = "Whether x1 < x2, element by element, with broadcasting.",
    .inputs = inputs,
    .input_count = INPUT_COUNT,
    .output = {.name = "y", .dtypes = SC_DTYPE_BIT(SC_BOOL)},
    .state_size = sizeof(walk),
    .verify = verify,
    .infer_shape = infer_shape,
    .tiling = tiling,
    .compute = compute,
};

const sc_op *less_register(const char *op_type)
{
    return strcmp(op_type, less.name) == 0 ? &less : NULL;
}
