#include "support.h"

/* SplitMix64. */
uint64_t random_bits(rng *source)
{
    uint64_t bits = source->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

int64_t random_between(rng *source, int64_t low, int64_t high)
{
    return high <= low ? low : low + (int64_t)(random_bits(source) % (uint64_t)(high - low + 1));
}

bool one_in(rng *source, int64_t times)
{
    return random_between(source, 1, times) == 1;
}

void *allocate(size_t size)
{
    void *memory = NULL;
    if (posix_memalign(&memory, 64, size ? size : 1) != 0)
        abort();
    return memory;
}

sc_runtime *new_runtime(unsigned workers, const char *isa)
{
    sc_runtime_options options = {.size = sizeof options, .workers = workers, .isa = isa};
    sc_runtime *runtime = NULL;
    if (sc_runtime_create(&options, &runtime, NULL) != SC_OK)
        abort();
    return runtime;
}

sc_layout dense_layout(sc_dtype dtype, int rank, const int64_t *shape)
{
    sc_layout layout;
    assert_int_equal(sc_layout_init(&layout, dtype, rank, shape, NULL), SC_OK);
    return layout;
}

int64_t offset_of(const sc_layout *layout, int64_t position)
{
    int64_t offset = 0;
    for (int axis = layout->rank - 1; axis >= 0 && position > 0; axis--) {
        offset += position % layout->shape[axis] * layout->strides[axis];
        position /= layout->shape[axis];
    }
    return offset;
}

sc_status execute(const sc_plan *plan, sc_binding binding, sc_error *error)
{
    binding.size = sizeof binding;
    binding.workspace_size = sc_plan_describe(plan)->workspace_size;
    binding.workspace = allocate(binding.workspace_size);
    sc_status status = sc_execute(plan, &binding, error);
    free(binding.workspace);
    return status;
}

void assert_error(sc_status status, const sc_error *error, sc_status expected, const char *field,
                  const char *message)
{
    assert_int_equal(status, expected);
    assert_int_equal(error->status, expected);
    assert_string_equal(error->field, field);
    if (!strstr(error->message, message))
        fail_msg("\"%s\" is not in \"%s\"", message, error->message);
}

sc_plan *plan_of(sc_runtime *runtime, const char *op, sc_request request)
{
    sc_plan *plan;
    sc_error error;
    request.size = sizeof request;
    if (sc_plan_create(runtime, sc_op_find(runtime, op), &request, &plan, &error) != SC_OK)
        fail_msg("%s", error.message);
    return plan;
}

int start_runtime(void **state)
{
    *state = new_runtime(3, NULL);
    return 0;
}

int stop_runtime(void **state)
{
    sc_runtime_destroy(*state);
    return 0;
}
