#include "engine/stage.h"

#include "base/dtype.h"

#include <string.h>

static int64_t accumulator_size(const sc_problem *problem)
{
    return sc_dtypes[problem->accumulator].size;
}

static bool is_widened(const sc_problem *problem)
{
    return problem->accumulator != problem->dtype;
}

/* Without include_self, count_updates skips some of its own. */
static bool may_skip(const sc_problem *problem)
{
    return problem->form.bounds == SC_BOUNDS_SKIP || problem->counted;
}

static char *cell_at(const sc_stage *stage, int64_t at)
{
    return (char *)stage->window.cells + at * accumulator_size(stage->call->problem);
}

int64_t sc_stage_cell_size(const sc_problem *problem)
{
    return accumulator_size(problem) + (problem->counted ? (int64_t)sizeof(int64_t) : 0);
}

sc_stage sc_stage_in(const sc_call *call, void *memory, int64_t capacity)
{
    sc_stage stage = {.call = call, .window = {.cells = memory, .skips = may_skip(call->problem)}};
    stage.window.far = capacity * sc_stage_cell_size(call->problem) > 2 * call->machine->core_cache;
    if (call->problem->counted) {
        stage.counts = memory;
        stage.window.cells = stage.counts + capacity;
    }
    return stage;
}

sc_stage sc_stage_target(const sc_call *call, bool far)
{
    return (sc_stage){
        .call = call,
        .window = {.cells = call->target, .far = far, .skips = may_skip(call->problem)}};
}

void sc_stage_load(const sc_stage *stage, int64_t at, sc_range cells)
{
    const sc_call *call = stage->call;
    const char *from = call->target + cells.first * call->problem->size;
    void *to = cell_at(stage, at);
    if (is_widened(call->problem))
        sc_element_kernels(call)->widen(to, from, cells.count);
    else
        memcpy(to, from, cells.count * call->problem->size);
    if (stage->counts)
        memset(stage->counts + at, 0, cells.count * sizeof *stage->counts);
}

/* Counts the updates. Without include_self a cell's first one replaces it, and is then skipped. */
static void count_updates(const sc_stage *stage, uint32_t *keys, const char *values, int64_t count)
{
    const sc_problem *problem = stage->call->problem;
    int64_t size = accumulator_size(problem);
    for (int64_t i = 0; i < count; i++) {
        if (keys[i] == SC_SKIP)
            continue;
        int64_t at = (int64_t)(keys[i] - stage->window.origin);
        if (stage->counts[at]++ > 0 || problem->form.include_self)
            continue;
        memcpy(cell_at(stage, at), values + i * size, size);
        if (problem->dtype != SC_BOOL) /* Reduced with itself, a bool becomes 0 or 1. */
            keys[i] = SC_SKIP;
    }
}

static void feed_block(const sc_stage *stage, sc_updates block)
{
    const sc_call *call = stage->call;
    float wide[SC_BLOCK];
    uint32_t remaining[SC_BLOCK];
    if (is_widened(call->problem)) {
        sc_element_kernels(call)->widen(wide, block.values, block.count);
        block.values = wide;
    }
    if (stage->counts) {
        block.keys = memcpy(remaining, block.keys, block.count * sizeof *remaining);
        count_updates(stage, remaining, block.values, (int64_t)block.count);
    }
    sc_reducer_of(call)->keyed(&stage->window, &block);
}

void sc_stage_feed(const sc_stage *stage, const sc_updates *updates)
{
    const sc_problem *problem = stage->call->problem;
    if (!problem->stateful) {
        sc_reducer_of(stage->call)->keyed(&stage->window, updates);
        return;
    }
    for (size_t done = 0; done < updates->count; done += SC_BLOCK)
        feed_block(
            stage,
            (sc_updates){.keys = updates->keys + done,
                         .values = (const char *)updates->values + done * problem->size,
                         .count = sc_min(SC_BLOCK, (int64_t)(updates->count - done)),
                         .next_keys = sc_ahead(updates->next_keys, done * updates->next_key_size),
                         .next_values = sc_ahead(updates->next_values, done * problem->size),
                         .next_key_size = updates->next_key_size});
}

static void take_means(const sc_stage *stage, int64_t first, int64_t count)
{
    const sc_problem *problem = stage->call->problem;
    const sc_dtype_kernels *kernels = &stage->call->kernels->of[problem->accumulator];
    for (int64_t at = first; at < first + count; at++)
        if (stage->counts[at] > 0)
            kernels->divide(cell_at(stage, at), stage->counts[at] + problem->form.include_self, 1);
}

static void convert_back(const sc_stage *stage, void *to, int64_t at, int64_t count)
{
    const void *from = cell_at(stage, at);
    if (is_widened(stage->call->problem))
        sc_element_kernels(stage->call)->narrow(to, from, count);
    else
        memcpy(to, from, count * stage->call->problem->size);
}

/* Others may be reading the cells that were not announced, so those are not even rewritten. */
static void store_changes(const sc_stage *stage, char *to, int64_t at, int64_t count)
{
    int64_t bytes = count * stage->call->problem->size;
    sc_block result;
    memcpy(result.bytes, to, bytes);
    convert_back(stage, result.bytes, at, count);
    if (memcmp(to, result.bytes, bytes) == 0)
        return;
    for (int64_t i = 0; i < bytes; i++)
        if (to[i] != result.bytes[i])
            to[i] = result.bytes[i];
}

void sc_stage_store(const sc_stage *stage, int64_t at, sc_range cells)
{
    const sc_call *call = stage->call;
    int64_t size = call->problem->size;
    char *to = call->target + cells.first * size;
    if (call->problem->form.reduce == SC_REDUCE_MEAN)
        take_means(stage, at, cells.count);
    if (!call->compute->will_write) {
        convert_back(stage, to, at, cells.count);
        return;
    }
    for (int64_t done = 0; done < cells.count; done += SC_BLOCK)
        store_changes(stage, to + done * size, at + done, sc_min(SC_BLOCK, cells.count - done));
}
