#include "engine/stage.h"

#include "base/dtype.h"
#include "engine/announce.h"

#include <assert.h>

/* Shorter rows are mostly the parts of cache lines at their ends, which cannot be streamed. */
enum { SHORTEST_STREAM = 256, STREAM_AHEAD = 2048 };

static int64_t wide_row_bytes(const sc_problem *problem)
{
    return problem->length * sc_dtypes[problem->accumulator].size;
}

static bool is_widened(const sc_problem *problem)
{
    return problem->accumulator != problem->dtype;
}

bool sc_can_stage(const sc_problem *problem)
{
    return problem->length <= SC_BUFFER / sc_dtypes[problem->accumulator].size &&
           problem->count < INT32_MAX;
}

int64_t sc_stage_row_size(const sc_problem *problem)
{
    return wide_row_bytes(problem) + (problem->counted ? (int64_t)sizeof(int32_t) : 0);
}

static uint64_t size_of_rows(const sc_problem *problem, int64_t capacity)
{
    return sc_whole_lines(sc_saturating_mul(capacity, wide_row_bytes(problem)));
}

uint64_t sc_stage_size(const sc_problem *problem, int64_t capacity)
{
    uint64_t counts = problem->counted ? sc_whole_lines(capacity * sizeof(int32_t)) : 0;
    return sc_saturating_add(size_of_rows(problem, capacity), counts);
}

sc_stage sc_stage_in(const sc_call *call, void *memory, int64_t capacity)
{
    const sc_problem *problem = call->problem;
    void *counts = (char *)memory + size_of_rows(problem, capacity);
    return (sc_stage){.call = call,
                      .rows = memory,
                      .counts = problem->counted ? counts : NULL,
                      .step = wide_row_bytes(problem),
                      .cells = {0, problem->length},
                      .far = capacity * sc_stage_row_size(problem) > call->machine->core_cache};
}

sc_stage sc_stage_target(const sc_call *call, sc_range cells, bool far)
{
    assert(!call->problem->stateful);
    return (sc_stage){.call = call,
                      .rows = call->target + cells.first * call->problem->size,
                      .step = sc_key_bytes(call->problem),
                      .cells = cells,
                      .far = far};
}

void sc_stage_load(const sc_stage *stage, int64_t at, sc_range keys)
{
    const sc_call *call = stage->call;
    const sc_problem *problem = call->problem;
    const char *from = call->target + keys.first * sc_key_bytes(problem);
    void *to = stage->rows + at * stage->step;
    if (is_widened(problem))
        sc_element_kernels(call)->widen(to, from, keys.count * problem->length);
    else
        memcpy(to, from, keys.count * stage->step);
    if (stage->counts)
        memset(stage->counts + at, 0, keys.count * sizeof *stage->counts);
}

/* At most SC_BLOCK rows. Short ones are divided cell by cell, so as to fill the vectors. */
static void take_means(const sc_stage *stage, int64_t at, int64_t rows)
{
    enum { SHORT = 8 };
    const sc_problem *problem = stage->call->problem;
    sc_dtype part = sc_dtypes[problem->accumulator].part;
    const sc_dtype_kernels *kernels = &stage->call->kernels->of[part];
    int64_t length = stage->step / sc_dtypes[part].size;
    char *first = stage->rows + at * stage->step;
    const int32_t *counts = stage->counts + at;
    if (length > SHORT) {
        for (int64_t row = 0; row < rows; row++)
            if (counts[row] > 0)
                kernels->divide(first + row * stage->step, counts[row] + problem->form.include_self,
                                length);
        return;
    }
    int32_t by_cell[SC_BLOCK * SHORT]; /* Each row overwrites what the last had too many. */
    for (int64_t row = 0; row < rows && length > 1; row++)
        for (int i = 0; i < SHORT; i++)
            by_cell[row * length + i] = counts[row];
    kernels->average(first, length > 1 ? by_cell : counts, problem->form.include_self,
                     rows * length);
}

void sc_stage_store(const sc_stage *stage, int64_t at, sc_range keys)
{
    const sc_call *call = stage->call;
    const sc_problem *problem = call->problem;
    for (sc_range rest = {0, keys.count}; rest.count > 0;) {
        sc_range part = sc_take(&rest, sc_min(SC_BLOCK, SC_BUFFER / stage->step));
        int64_t offset = (keys.first + part.first) * sc_key_bytes(problem);
        int64_t cells = part.count * problem->length;
        const void *result = stage->rows + (at + part.first) * stage->step;
        if (problem->form.reduce == SC_REDUCE_MEAN)
            take_means(stage, at + part.first, part.count);

        sc_buffer narrow;
        if (is_widened(problem) && !sc_is_watched(call)) {
            sc_element_kernels(call)->narrow(call->target + offset, result, cells);
            continue;
        }
        if (is_widened(problem)) {
            memcpy(narrow.bytes, call->target + offset, cells * problem->size);
            sc_element_kernels(call)->narrow(narrow.bytes, result, cells);
            result = narrow.bytes;
        }
        sc_store_changes(call, offset, result, cells * problem->size);
    }
}

/* Applying */

static sc_batch batch_of(const sc_stage *stage, const sc_updates *updates)
{
    return (sc_batch){.cells = (char *)sc_ahead(stage->rows, -stage->origin * stage->step),
                      .cell_step = stage->step,
                      .values = (char *)updates->values,
                      .value_step = updates->value_step,
                      .keys = updates->keys,
                      .places = updates->places,
                      .count = updates->count,
                      .size = stage->cells.count * stage->call->problem->size,
                      .far = stage->far,
                      .next_keys = updates->next_keys.first,
                      .next_key_size = updates->next_keys.size,
                      .next_values = updates->next_values};
}

/* Whether the rows are replaced, long, and together more than the cache would keep. */
static bool should_stream(const sc_call *call, const sc_batch *batch)
{
    const sc_problem *problem = call->problem;
    return problem->form.reduce == SC_REDUCE_NONE && batch->size >= SHORTEST_STREAM &&
           sc_min(problem->count, problem->span) >
               call->machine->shared_cache / 4 / sc_row_bytes(problem);
}

static void stream_rows(const sc_kernels *kernels, const sc_batch *batch)
{
    size_t ahead = sc_ceil_div(STREAM_AHEAD, (int64_t)batch->size);
    for (size_t i = 0; i < batch->count; i++)
        kernels->stream(sc_cells_of(batch, i), sc_values_of(batch, i), batch->size,
                        sc_values_of(batch, i + ahead < batch->count ? i + ahead : i));
    kernels->fence();
}

/* Copies the batch's values side by side, as the kernels for short rows and for widening need. */
static void collect_values(const sc_call *call, sc_batch *batch, sc_buffer *buffer)
{
    uint32_t places[SC_KEY_BLOCK];
    if (batch->places) {
        sc_widen_places(places, batch->places, (int64_t)batch->count);
        sc_gather_rows(call->kernels, &(sc_batch){.cells = batch->values,
                                                  .cell_step = batch->value_step,
                                                  .keys = places,
                                                  .values = buffer->bytes,
                                                  .value_step = batch->size,
                                                  .count = batch->count,
                                                  .size = batch->size,
                                                  .far = true,
                                                  .next_keys = batch->next_values,
                                                  .next_key_size = sizeof *batch->places,
                                                  .next_values = buffer});
    } else {
        for (size_t i = 0; i < batch->count; i++)
            memcpy(buffer->bytes + i * batch->size, sc_values_of(batch, i), batch->size);
    }
    batch->values = buffer->bytes;
    batch->value_step = batch->size;
    batch->places = NULL;
    batch->next_values = buffer;
}

static void widen_values(const sc_call *call, sc_batch *batch, sc_buffer *buffer)
{
    sc_element_kernels(call)->widen((void *)buffer->bytes, batch->values,
                                    batch->count * call->problem->length);
    batch->values = buffer->bytes;
    batch->size = batch->value_step = batch->cell_step;
}

static void count_updates(const sc_stage *stage, const sc_batch *batch)
{
    enum { GROUP = 8 }; /* read before the first store, as in the kernels */
    int32_t *counts = (int32_t *)sc_ahead(stage->counts, -stage->origin * sizeof *counts);
    const uint32_t *keys = batch->keys, *end = keys + batch->count;
    for (; end - keys >= GROUP; keys += GROUP) {
        size_t group[GROUP];
        for (int j = 0; j < GROUP; j++)
            group[j] = keys[j];
        for (int j = 0; j < GROUP; j++)
            counts[group[j]]++;
    }
    for (; keys < end; keys++)
        counts[*keys]++;
}

/* Without include_self, a row's first update replaces it. The batch is left with the others. */
static void start_rows(const sc_stage *stage, sc_batch *batch, uint32_t *keys, uint16_t *places)
{
    bool is_bool = stage->call->problem->dtype == SC_BOOL;
    size_t left = 0;
    for (size_t i = 0; i < batch->count; i++) {
        bool first = stage->counts[batch->keys[i] - stage->origin]++ == 0;
        if (first)
            memcpy(sc_cells_of(batch, i), sc_values_of(batch, i), batch->size);
        keys[left] = batch->keys[i];
        places[left] = batch->places ? batch->places[i] : (uint16_t)i;
        left += !first || is_bool; /* Reduced with itself, a bool becomes 0 or 1. */
    }
    batch->keys = keys;
    batch->places = places;
    batch->count = left;
}

/* The batch is small enough for the buffers. */
static void apply_through_buffers(const sc_stage *stage, sc_batch batch)
{
    const sc_call *call = stage->call;
    sc_buffer collected, wide;
    uint32_t keys[SC_KEY_BLOCK];
    uint16_t places[SC_KEY_BLOCK];
    bool widened = is_widened(call->problem);
    if ((batch.places || batch.value_step != batch.size) && (widened || batch.size <= SC_SHORT_ROW))
        collect_values(call, &batch, &collected);
    if (widened)
        widen_values(call, &batch, &wide);
    if (stage->counts && call->problem->form.include_self)
        count_updates(stage, &batch);
    else if (stage->counts)
        start_rows(stage, &batch, keys, places);
    sc_scatter_rows(sc_reducer_of(call), &batch);
}

/* The updates of `part`. */
static sc_updates part_of(const sc_updates *all, sc_range part)
{
    sc_updates updates = *all;
    updates.keys += part.first;
    updates.count = part.count;
    int64_t step = all->places ? (int64_t)sizeof *all->places : all->value_step;
    if (all->places)
        updates.places += part.first;
    else
        updates.values += part.first * step;
    updates.next_keys.first = sc_ahead(all->next_keys.first, part.first * all->next_keys.size);
    updates.next_values = sc_ahead(all->next_values, part.first * step);
    return updates;
}

static void apply_unskipped(const sc_stage *stage, const sc_updates *updates)
{
    const sc_call *call = stage->call;
    sc_batch batch = batch_of(stage, updates);
    if (should_stream(call, &batch)) {
        stream_rows(call->kernels, &batch);
        return;
    }
    sc_range rest = {0, updates->count};
    if (!call->problem->stateful) {
        if (!batch.places || batch.size > SC_SHORT_ROW) {
            sc_scatter_rows(sc_reducer_of(call), &batch);
            return;
        }
        sc_take(&rest, (int64_t)sc_reducer_of(call)->short_rows(&batch));
    }
    int64_t row = stage->cells.count * sc_dtypes[call->problem->accumulator].size;
    while (rest.count > 0) {
        sc_updates part = part_of(updates, sc_take(&rest, sc_min(SC_KEY_BLOCK, SC_BUFFER / row)));
        apply_through_buffers(stage, batch_of(stage, &part));
    }
}

void sc_stage_apply(const sc_stage *stage, const sc_updates *updates)
{
    if (!updates->skips) {
        apply_unskipped(stage, updates);
        return;
    }
    assert(!updates->places);
    for (sc_range rest = {0, updates->count}; rest.count > 0;) {
        sc_updates part = part_of(updates, sc_take(&rest, SC_KEY_BLOCK));
        uint32_t keys[SC_KEY_BLOCK];
        uint16_t places[SC_KEY_BLOCK];
        int64_t kept =
            (int64_t)stage->call->kernels->sift(keys, places, part.keys, part.count, 0, SC_SKIP);
        if (kept < part.count) {
            part.keys = keys;
            part.places = places;
            part.count = kept;
        }
        apply_unskipped(stage, &part);
    }
}
