#include "engine/messages.h"

#include "base/dtype.h"

size_t sc_head_bytes(const sc_problem *problem)
{
    return problem->count * sc_dtypes[problem->accumulator].size;
}

sc_messages sc_messages_carve(const sc_problem *problem, const sc_mode *mode, sc_arena *kept)
{
    sc_messages messages = {0};
    if (problem->form.has_messages || mode == &sc_sorted_mode)
        messages.sources =
            sc_arena_take(kept, (uint64_t)problem->count + SC_FOLD_AHEAD, sizeof(uint32_t));
    if (problem->form.weights)
        messages.weights = sc_arena_take(kept, problem->form.heads, sc_head_bytes(problem));
    return messages;
}

bool sc_read_sources(const sc_call *call, sc_range block, uint32_t *sources)
{
    const sc_form *form = &call->problem->form;
    if (!form->sources) {
        for (int64_t i = 0; i < block.count; i++)
            sources[i] = (uint32_t)(block.first + i);
        return true;
    }
    sc_key_rule rule = {&(sc_coordinate){form->source.size, 1}, 1, .bounds = form->bounds};
    sc_vector index = sc_vector_from(call->compute, form->sources, block.first);
    const sc_dtype_kernels *kernels = &call->kernels->of[index.dtype];
    if (sc_is_plain_index(index.dtype) && index.step == 1)
        return kernels->resolve(sources, index.data, block.count, &rule);
    int64_t wide[SC_BLOCK];
    kernels->as_int64(wide, 1, index.data, index.step, block.count);
    return call->kernels->of[SC_INT64].resolve(sources, wide, block.count, &rule);
}

/* Whether the weights are copied. Otherwise the input serves as it is. */
static bool keeps_weights(const sc_call *call)
{
    const sc_problem *problem = call->problem;
    const sc_form *form = &problem->form;
    bool moves = call->mode == &sc_sorted_mode || form->bounds == SC_BOUNDS_SKIP || form->heads > 1;
    return form->weights && (moves || problem->accumulator != problem->dtype ||
                             sc_vector_from(call->compute, form->weights, 0).step != 1);
}

const char *sc_weights_of(const sc_call *call)
{
    int input = call->problem->form.weights;
    return input && !keeps_weights(call) ? call->compute->inputs[input] : call->messages.weights;
}

static sc_vector given_weights(const sc_call *call, int64_t head, int64_t first)
{
    int input = call->problem->form.weights;
    int64_t offset = head > 0 ? head * call->compute->signature->inputs[input].strides[1] : 0;
    sc_vector weights = sc_vector_from(call->compute, input, first);
    weights.data += offset * call->problem->size;
    return weights;
}

/* `weights` are side by side, in the dtype of the values. */
static void store_weights(const sc_call *call, int64_t head, sc_range places, const void *weights)
{
    const sc_problem *problem = call->problem;
    void *to = call->messages.weights + head * sc_head_bytes(problem) +
               places.first * sc_dtypes[problem->accumulator].size;
    if (problem->accumulator != problem->dtype)
        sc_element_kernels(call)->widen(to, weights, places.count);
    else
        memcpy(to, weights, places.count * problem->size);
}

void sc_keep_weights(const sc_call *call, sc_range places, const uint32_t *positions)
{
    size_t size = call->problem->size;
    for (int64_t head = 0; head < call->problem->form.heads; head++) {
        sc_vector weights = given_weights(call, head, 0);
        sc_buffer fetched;
        call->kernels->gather(&(sc_batch){.cells = (char *)weights.data,
                                          .cell_step = weights.step * size,
                                          .values = fetched.bytes,
                                          .value_step = size,
                                          .keys = positions,
                                          .count = places.count,
                                          .size = size,
                                          .far = head == 0,
                                          .next_keys = positions,
                                          .next_values = &fetched});
        store_weights(call, head, places, fetched.bytes);
    }
}

static void keep_weights_in_order(const sc_call *call, sc_range block)
{
    for (int64_t head = 0; head < call->problem->form.heads; head++) {
        sc_vector weights = given_weights(call, head, block.first);
        sc_buffer collected;
        sc_element_kernels(call)->copy(collected.bytes, 1, weights.data, weights.step, block.count);
        store_weights(call, head, block, collected.bytes);
    }
}

static bool has_skips(const uint32_t *sources, int64_t count)
{
    uint32_t skips = 0;
    for (int64_t i = 0; i < count; i++)
        skips |= sources[i] == SC_SKIP;
    return skips;
}

bool sc_keep_part(sc_call *call, int64_t parts, int64_t part)
{
    const sc_form *form = &call->problem->form;
    bool skips = false;
    if (part == parts - 1)
        memset(call->messages.sources + call->problem->count, 0, SC_FOLD_AHEAD * sizeof(uint32_t));
    for (sc_range rest = sc_part(call->problem->count, parts, part); rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        uint32_t *sources = call->messages.sources + block.first;
        if (!sc_read_sources(call, block, sources))
            call->refused = true;
        skips |= form->bounds == SC_BOUNDS_SKIP && has_skips(sources, block.count);
        if (keeps_weights(call))
            keep_weights_in_order(call, block);
    }
    return skips;
}

static void keep_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    sc_call *call = argument;
    sc_keep_part(call, call->strategy->cores, (int64_t)task);
}

void sc_keep_messages(sc_call *call)
{
    if (call->problem->form.has_messages)
        sc_run_tasks(call, call->strategy->cores, keep_part, call);
}
