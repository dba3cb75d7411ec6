#include "engine/stage.h"

#include "base/dtype.h"
#include "engine/announce.h"
#include "engine/mean.h"

#include <assert.h>

static int64_t wide_row_bytes(const sc_problem *problem)
{
    return problem->length * sc_dtypes[problem->accumulator].size;
}

static bool is_widened(const sc_problem *problem)
{
    return problem->accumulator != problem->dtype;
}

/*
 * A row's count starts from this, and reaches 0 only when a run of a long mean is full. An
 * increment tests for that at no cost.
 */
static int32_t no_updates(const sc_stage *stage)
{
    return stage->long_means ? -SC_MEAN_RUN : -INT32_MAX;
}

/* Means of several runs */

typedef struct long_mean {
    int64_t row, runs;
    double totals[];
} long_mean;

/* The rows that have ended a run. They are few, since each has had SC_MEAN_RUN updates. */
struct sc_long_means {
    int64_t count;
    char entries[];
};

static int64_t floats_in_row(const sc_problem *problem)
{
    return wide_row_bytes(problem) / (int64_t)sizeof(float);
}

static int64_t long_mean_size(const sc_problem *problem)
{
    return (int64_t)(sizeof(long_mean) + floats_in_row(problem) * sizeof(double));
}

static long_mean *long_mean_at(const sc_stage *stage, int64_t i)
{
    return (long_mean *)(stage->long_means->entries + i * long_mean_size(stage->call->problem));
}

static void end_run(const sc_stage *stage, int64_t row)
{
    int64_t i = 0;
    while (i < stage->long_means->count && long_mean_at(stage, i)->row != row)
        i++;
    long_mean *mean = long_mean_at(stage, i);
    if (i == stage->long_means->count) {
        *mean = (long_mean){.row = row};
        stage->long_means->count++;
    }
    sc_end_run(mean->totals, (float *)(stage->rows + row * stage->step),
               floats_in_row(stage->call->problem), mean->runs++ == 0);
    stage->counts[row] = no_updates(stage);
}

/* Leaves their rows as if without updates, so that nothing divides them again. */
static void end_long_means(const sc_stage *stage)
{
    const sc_problem *problem = stage->call->problem;
    while (stage->long_means->count > 0) {
        const long_mean *mean = long_mean_at(stage, --stage->long_means->count);
        int32_t *count = &stage->counts[mean->row];
        sc_end_mean(
            mean->totals, (float *)(stage->rows + mean->row * stage->step), floats_in_row(problem),
            mean->runs * SC_MEAN_RUN + (*count - no_updates(stage)) + problem->form.include_self);
        *count = no_updates(stage);
    }
}

/* A stage's memory: its rows, their counts, and its long means */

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

static uint64_t size_of_counts(const sc_problem *problem, int64_t capacity)
{
    return problem->counted ? sc_whole_lines(capacity * sizeof(int32_t)) : 0;
}

uint64_t sc_stage_size(const sc_problem *problem, int64_t capacity)
{
    uint64_t size = size_of_counts(problem, capacity);
    if (problem->long_means)
        size += sc_whole_lines(sizeof(sc_long_means) +
                               problem->count / SC_MEAN_RUN * long_mean_size(problem));
    return sc_saturating_add(size_of_rows(problem, capacity), size);
}

sc_stage sc_stage_in(const sc_call *call, void *memory, int64_t capacity)
{
    const sc_problem *problem = call->problem;
    char *counts = (char *)memory + size_of_rows(problem, capacity);
    sc_stage stage = {.call = call,
                      .rows = memory,
                      .counts = problem->counted ? (int32_t *)counts : NULL,
                      .step = wide_row_bytes(problem),
                      .cells = {0, problem->length},
                      .far = capacity * sc_stage_row_size(problem) > call->machine->core_cache};
    if (problem->long_means) {
        stage.long_means = (sc_long_means *)(counts + size_of_counts(problem, capacity));
        stage.long_means->count = 0;
    }
    return stage;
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

bool sc_sweeps(const sc_call *call)
{
    const sc_problem *problem = call->problem;
    const sc_lanes *lanes = &call->strategy->lanes;
    return problem->length == 1 && problem->size <= (int64_t)sizeof(double) && lanes->count > 1 &&
           lanes->apart && problem->reach > call->machine->core_cache &&
           sc_worth_warming(call, lanes->positions, lanes->step);
}

sc_stage sc_stage_from(const sc_call *call, sc_range cells, int64_t first)
{
    const sc_lanes *lanes = &call->strategy->lanes;
    sc_stage stage = sc_stage_target(call, cells, call->problem->reach > call->machine->core_cache);
    if (sc_sweeps(call)) {
        stage.sweeps = true;
        stage.far = false;
        sc_warm(call, (sc_range){first / lanes->positions * lanes->step, lanes->span});
    }
    return stage;
}

sc_upcoming sc_cells_after(const sc_stage *stage, int64_t position)
{
    if (!stage->sweeps)
        return (sc_upcoming){0};
    const sc_call *call = stage->call;
    const sc_strategy *strategy = call->strategy;
    int64_t each = strategy->lanes.positions, bytes = strategy->lanes.step * call->problem->size;
    int64_t lane =
        position / each + (call->problem->stateful ? strategy->tuning.lanes.per_stage : 1);
    int64_t within = position % each * bytes / each;
    return (sc_upcoming){sc_ahead(call->target, lane * bytes + within + SC_READ_AHEAD),
                         sc_ceil_div(SC_GROUP * bytes, each)};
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
        call->kernels->of[SC_INT32].copy(stage->counts + at, 1, &(int32_t){no_updates(stage)}, 0,
                                         keys.count);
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
    int32_t none = no_updates(stage), extra = problem->form.include_self;
    if (length > SHORT) {
        for (int64_t row = 0; row < rows; row++)
            if (counts[row] > none)
                kernels->divide(first + row * stage->step, counts[row] - none + extra, length);
        return;
    }
    int32_t by_cell[SC_BLOCK * SHORT]; /* Each row overwrites what the last had too many. */
    for (int64_t row = 0; row < rows && length > 1; row++)
        for (int i = 0; i < SHORT; i++)
            by_cell[row * length + i] = counts[row];
    kernels->average(first, length > 1 ? by_cell : counts, none, extra, rows * length);
}

void sc_stage_store(const sc_stage *stage, int64_t at, sc_range keys)
{
    const sc_call *call = stage->call;
    const sc_problem *problem = call->problem;
    if (stage->long_means)
        end_long_means(stage);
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
    return (sc_batch){
        .cells = (char *)sc_ahead(stage->rows, -stage->origin * stage->step),
        .cell_step = stage->step,
        .values = (char *)updates->values,
        .value_step = updates->value_step,
        .keys = updates->keys,
        .places = updates->places,
        .count = updates->count,
        .size = stage->cells.count * sc_dtypes[stage->call->problem->accumulator].size,
        .far = stage->far,
        .counts = stage->counts
                      ? (int32_t *)sc_ahead(stage->counts, -stage->origin * sizeof *stage->counts)
                      : NULL,
        .next_keys = updates->next_keys.first,
        .next_key_size = updates->next_keys.size,
        .next_values = updates->next_values,
        .next_cells = updates->next_cells};
}

/* Whether the rows are replaced, long, and together more than the cache would keep. */
static bool should_stream(const sc_call *call, const sc_batch *batch)
{
    const sc_problem *problem = call->problem;
    return problem->form.reduce == SC_REDUCE_NONE && batch->size >= SC_STREAMED_ROW &&
           sc_min(problem->count, problem->span) >
               call->machine->shared_cache / 4 / sc_row_bytes(problem);
}

static void stream_rows(const sc_kernels *kernels, const sc_batch *batch)
{
    size_t ahead = sc_ceil_div(SC_READ_AHEAD, (int64_t)batch->size);
    for (size_t i = 0; i < batch->count; i++)
        kernels->stream(sc_cells_of(batch, i), sc_values_of(batch, i), batch->size,
                        sc_values_of(batch, i + ahead < batch->count ? i + ahead : i));
    kernels->fence();
}

static size_t reduce_rows(const sc_call *call, const sc_batch *batch)
{
    sc_reduce reduce = call->problem->form.reduce;
    if (reduce == SC_REDUCE_MEAN && !batch->counts)
        reduce = SC_REDUCE_ADD;
    return sc_element_kernels(call)->reduce[reduce].rows(batch);
}

/* The same without include_self, where a row's first update replaces it. */
static size_t start_and_reduce_rows(const sc_stage *stage, const sc_batch *shared)
{
    const sc_call *call = stage->call;
    const sc_batch all = *shared; /* which the stores, unlike `shared`, are known not to change */
    bool is_bool = call->problem->dtype == SC_BOOL, widens = is_widened(call->problem);
    int32_t count = -1, one = no_updates(stage) + 1;
    uint32_t keys[SC_KEY_BLOCK];
    uint16_t places[SC_KEY_BLOCK];
    size_t i = 0, left = 0;
    for (; i < all.count && i < SC_KEY_BLOCK && count != 0; i++) {
        count = ++all.counts[all.keys[i]];
        if (count == one && widens)
            sc_element_kernels(call)->widen((void *)sc_cells_of(&all, i), sc_values_of(&all, i),
                                            stage->cells.count);
        else if (count == one)
            memcpy(sc_cells_of(&all, i), sc_values_of(&all, i), all.size);
        keys[left] = all.keys[i];
        places[left] = all.places ? all.places[i] : (uint16_t)i;
        left += count != one || is_bool; /* Reduced with itself, a bool becomes 0 or 1. */
    }
    sc_batch later = all;
    later.keys = keys;
    later.places = left < i ? places : all.places;
    later.count = left;
    later.counts = NULL;
    reduce_rows(call, &later);
    return i;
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
    for (sc_range rest = {0, updates->count}; rest.count > 0;) {
        sc_updates part = part_of(updates, rest);
        sc_batch batch = batch_of(stage, &part);
        if (should_stream(call, &batch)) {
            stream_rows(call->kernels, &batch);
            return;
        }
        size_t done = batch.counts && !call->problem->form.include_self
                          ? start_and_reduce_rows(stage, &batch)
                          : reduce_rows(call, &batch);
        if (batch.counts && batch.counts[batch.keys[done - 1]] == 0)
            end_run(stage, batch.keys[done - 1] - stage->origin);
        sc_take(&rest, (int64_t)done);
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
