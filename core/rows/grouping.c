#include "rows/grouping.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "engine/mode.h"
#include "engine/refusal.h"
#include "plan/copy.h"

#include <inttypes.h>

typedef struct summary {
    int64_t segments;
    bool own_weights; /* otherwise the input's serve as they are */
} summary;

typedef struct group_job {
    const sc_compute *compute;
    const sc_messages *messages;
    const sc_kernels *kernels;

    /* Kept. */
    summary *summary;
    uint32_t *rows, *starts, *sources;
    char *weights;

    /* Scratch, for a sort. A move's `values` is its source above its position, 32 bits each. */
    sc_move *moves, *spare;
    sc_slots counts;
    int64_t *firsts; /* for each part, the first segment that starts in it */

    int64_t tasks;
    atomic_bool bad_index, bad_source, bad_offset, unsorted, skips;
} group_job;

static void carve(group_job *job, const sc_messages *messages, sc_arena *kept, sc_arena *scratch)
{
    bool sorts = messages->roles.index != SC_ABSENT;
    /* The skipped messages sort last, and are a segment until it is dropped. */
    int64_t segments = sorts ? sc_min(messages->rows + 1, messages->count) : messages->rows;
    int64_t weights = messages->roles.weights != SC_ABSENT ? messages->count : 0;
    job->summary = sc_arena_take(kept, 1, sizeof(summary));
    job->starts = sc_arena_take(kept, segments + 1, sizeof(uint32_t));
    job->sources = sc_arena_take(kept, messages->count + SC_FOLD_AHEAD, sizeof(uint32_t));
    job->weights = sc_arena_take(kept, weights, sc_dtypes[messages->accumulator].size);
    if (!sorts)
        return;
    job->rows = sc_arena_take(kept, segments + SC_FOLD_AHEAD, sizeof(uint32_t));
    job->moves = sc_arena_take(scratch, messages->count, sizeof(sc_move));
    job->spare = sc_arena_take(scratch, messages->count, sizeof(sc_move));
    job->counts = sc_sort_carve(&messages->sort, scratch);
    job->firsts = sc_arena_take(scratch, messages->sort.parts + 1, sizeof(int64_t));
}

void sc_grouping_measure(const sc_messages *messages, sc_arena *kept, sc_arena *scratch)
{
    carve(&(group_job){0}, messages, kept, scratch);
}

/* Reading the vectors */

typedef struct vector {
    const char *data;
    sc_dtype dtype;
    int64_t step;
} vector;

static vector vector_from(const group_job *job, int input, int64_t first)
{
    const sc_layout *layout = &job->compute->signature->inputs[input];
    int64_t step = layout->shape[0] > 1 ? layout->strides[0] : 1;
    return (vector){
        sc_ahead(job->compute->inputs[input], first * step * sc_dtypes[layout->dtype].size),
        layout->dtype, step};
}

/* At most SC_BLOCK of an input's numbers, which must name one of `size`. False if one does not. */
static bool resolve(const group_job *job, int input, sc_range block, int64_t size, sc_bounds bounds,
                    uint32_t *keys)
{
    sc_key_rule rule = {&(sc_coordinate){size, 1}, 1, .bounds = bounds};
    vector index = vector_from(job, input, block.first);
    const sc_dtype_kernels *kernels = &job->kernels->of[index.dtype];
    if (sc_is_plain_index(index.dtype) && index.step == 1)
        return kernels->resolve(keys, index.data, block.count, &rule);
    int64_t wide[SC_BLOCK];
    kernels->as_int64(wide, 1, index.data, index.step, block.count);
    return job->kernels->of[SC_INT64].resolve(keys, wide, block.count, &rule);
}

static void read_sources(group_job *job, sc_range block, uint32_t *sources)
{
    const sc_messages *messages = job->messages;
    if (messages->roles.sources == SC_ABSENT)
        for (int64_t i = 0; i < block.count; i++)
            sources[i] = (uint32_t)(block.first + i);
    else if (!resolve(job, messages->roles.sources, block, messages->value_rows, messages->bounds,
                      sources))
        job->bad_source = true;
}

/* Keeps the weights of a block of messages, given side by side in their own dtype. */
static void keep_weights(const group_job *job, sc_range block, const void *weights)
{
    const sc_messages *messages = job->messages;
    size_t size = sc_dtypes[messages->accumulator].size;
    void *to = job->weights + block.first * size;
    if (messages->accumulator != messages->dtype)
        job->kernels->of[messages->dtype].widen(to, weights, block.count);
    else
        memcpy(to, weights, block.count * size);
}

/* Segments from an index */

static void list_moves(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    group_job *job = argument;
    const sc_messages *messages = job->messages;
    uint32_t previous = 0, last = (uint32_t)messages->rows;
    bool unsorted = false;
    for (sc_range rest = sc_sort_part(&messages->sort, task); rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        uint32_t keys[SC_BLOCK], sources[SC_BLOCK];
        if (!resolve(job, messages->roles.index, block, messages->rows, messages->bounds, keys))
            job->bad_index = true;
        read_sources(job, block, sources);
        if (job->bad_index || job->bad_source)
            continue; /* but a bad index is reported before a bad source, wherever it is */
        sc_move *moves = job->moves + block.first;
        for (int64_t i = 0; i < block.count; i++) {
            uint32_t key = keys[i] == SC_SKIP || sources[i] == SC_SKIP ? last : keys[i];
            moves[i] = (sc_move){key, (int64_t)((uint64_t)sources[i] << 32 | (block.first + i))};
            unsorted |= key < previous;
            previous = key;
        }
    }
    if (unsorted)
        job->unsorted = true;
}

static int64_t key_before(const group_job *job, sc_range part)
{
    return part.first > 0 ? job->moves[part.first - 1].key : -1;
}

static void count_segments(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const group_job *job = argument;
    sc_range part = sc_sort_part(&job->messages->sort, task);
    const sc_move *moves = job->moves + part.first;
    int64_t count = 0, previous = key_before(job, part);
    for (int64_t i = 0; i < part.count; previous = moves[i++].key)
        count += moves[i].key != previous;
    job->firsts[task + 1] = count;
}

static void fetch_weights(const group_job *job, sc_range block, const uint32_t *positions)
{
    vector weights = vector_from(job, job->messages->roles.weights, 0);
    size_t size = sc_dtypes[weights.dtype].size;
    sc_buffer fetched;
    sc_gather_rows(job->kernels, &(sc_batch){.cells = (char *)weights.data,
                                             .cell_step = weights.step * size,
                                             .values = fetched.bytes,
                                             .value_step = size,
                                             .keys = positions,
                                             .count = block.count,
                                             .size = size,
                                             .far = true,
                                             .next_keys = positions,
                                             .next_values = &fetched});
    keep_weights(job, block, fetched.bytes);
}

static void list_segments(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const group_job *job = argument;
    sc_range rest = sc_sort_part(&job->messages->sort, task);
    int64_t segment = job->firsts[task], previous = key_before(job, rest);
    while (rest.count > 0) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        const sc_move *moves = job->moves + block.first;
        uint32_t positions[SC_BLOCK], rows[SC_BLOCK], starts[SC_BLOCK];
        uint32_t *sources = job->sources + block.first;
        int64_t found = 0;
        for (int64_t i = 0; i < block.count; previous = moves[i++].key) {
            sources[i] = (uint32_t)((uint64_t)moves[i].values >> 32);
            positions[i] = (uint32_t)moves[i].values;
            rows[found] = (uint32_t)moves[i].key;
            starts[found] = (uint32_t)(block.first + i);
            found += moves[i].key != previous;
        }
        memcpy(job->rows + segment, rows, found * sizeof *rows);
        memcpy(job->starts + segment, starts, found * sizeof *starts);
        segment += found;
        if (job->summary->own_weights)
            fetch_weights(job, block, positions);
    }
}

static void group_by_index(group_job *job)
{
    const sc_compute *compute = job->compute;
    const sc_messages *messages = job->messages;
    const sc_sort *sort = &messages->sort;
    compute->parallel_for(compute, sort->parts, list_moves, job);
    if (job->bad_index || job->bad_source)
        return;
    job->moves = sc_sort_moves(compute, sort, job->counts, job->moves, job->spare, !job->unsorted);

    compute->parallel_for(compute, sort->parts, count_segments, job);
    job->firsts[0] = 0;
    for (int64_t part = 0; part < sort->parts; part++)
        job->firsts[part + 1] += job->firsts[part];
    job->summary->own_weights = messages->roles.weights != SC_ABSENT;
    compute->parallel_for(compute, sort->parts, list_segments, job);

    int64_t segments = job->firsts[sort->parts];
    job->starts[segments] = (uint32_t)messages->count;
    segments -= segments > 0 && job->rows[segments - 1] == messages->rows;
    memset(job->rows + segments, 0, SC_FOLD_AHEAD * sizeof *job->rows);
    job->summary->segments = segments;
}

/* Segments from offsets */

static bool has_skips(const uint32_t *sources, int64_t count)
{
    uint32_t skips = 0;
    for (int64_t i = 0; i < count; i++)
        skips |= sources[i] == SC_SKIP;
    return skips;
}

static void read_messages(group_job *job, sc_range block)
{
    read_sources(job, block, job->sources + block.first);
    if (job->messages->bounds == SC_BOUNDS_SKIP &&
        has_skips(job->sources + block.first, block.count))
        job->skips = true;
    if (job->summary->own_weights) {
        vector weights = vector_from(job, job->messages->roles.weights, block.first);
        sc_buffer collected;
        job->kernels->of[weights.dtype].copy(collected.bytes, 1, weights.data, weights.step,
                                             block.count);
        keep_weights(job, block, collected.bytes);
    }
}

static void read_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    group_job *job = argument;
    const sc_messages *messages = job->messages;
    for (sc_range rest = sc_part(messages->count, job->tasks, (int64_t)task); rest.count > 0;)
        read_messages(job, sc_take(&rest, SC_BLOCK));
    for (sc_range rest = sc_part(messages->rows + 1, job->tasks, (int64_t)task); rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        if (!resolve(job, messages->roles.offsets, block, messages->count + 1, SC_BOUNDS_STRICT,
                     job->starts + block.first))
            job->bad_offset = true;
    }
}

static bool falls(const uint32_t *starts, int64_t segments)
{
    uint32_t fallen = 0;
    for (int64_t s = 0; s < segments; s++)
        fallen |= starts[s + 1] < starts[s];
    return fallen;
}

static void drop_skipped(const group_job *job)
{
    size_t size = job->summary->own_weights ? sc_dtypes[job->messages->accumulator].size : 0;
    uint32_t *starts = job->starts, *sources = job->sources, kept = 0;
    for (int64_t s = 0; s < job->messages->rows; s++) {
        uint32_t i = starts[s], end = starts[s + 1];
        for (starts[s] = kept; i < end; i++) {
            if (size)
                memmove(job->weights + kept * size, job->weights + i * size, size);
            sources[kept] = sources[i];
            kept += sources[i] != SC_SKIP;
        }
    }
    starts[job->messages->rows] = kept;
}

/* Runs a pass that reads `items` indices, and leaves the messages in their order. */
static void read_in_order(group_job *job, int64_t items, sc_task_fn *read)
{
    const sc_messages *messages = job->messages;
    const sc_roles *roles = &messages->roles;
    job->summary->own_weights =
        roles->weights != SC_ABSENT &&
        (messages->bounds == SC_BOUNDS_SKIP || messages->accumulator != messages->dtype ||
         vector_from(job, roles->weights, 0).step != 1);
    job->tasks = sc_tasks_for(job->compute, items * (sizeof(int64_t) + sizeof(uint32_t)), items);
    job->compute->parallel_for(job->compute, job->tasks, read, job);
}

static void group_by_offsets(group_job *job)
{
    const sc_messages *messages = job->messages;
    job->summary->segments = messages->rows;
    read_in_order(job, messages->count + messages->rows + 1, read_part);
    if (!job->bad_offset && falls(job->starts, messages->rows))
        job->bad_offset = true;
    if (job->skips && !job->bad_offset)
        drop_skipped(job);
}

/* No segments */

static void list_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    group_job *job = argument;
    const sc_messages *messages = job->messages;
    for (sc_range rest = sc_part(messages->count, job->tasks, (int64_t)task); rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        read_messages(job, block);
        if (!resolve(job, messages->roles.index, block, messages->rows, messages->bounds,
                     job->rows + block.first))
            job->bad_index = true;
    }
}

/* Refusals */

static sc_status refuse_offsets(const group_job *job, sc_error *error)
{
    const sc_messages *messages = job->messages;
    const char *name = job->compute->signature->op->inputs[messages->roles.offsets].name;
    for (int64_t s = 0, previous = 0, offset; s <= messages->rows; s++, previous = offset) {
        vector offsets = vector_from(job, messages->roles.offsets, s);
        job->kernels->of[offsets.dtype].as_int64(&offset, 1, offsets.data, 1, 1);
        if (offset < 0 || offset > messages->count)
            return SC_FAIL(error, SC_ERR_INVALID, name,
                           "%s[%" PRId64 "] is %" PRId64 "%s, but it must be in [0, %" PRId64
                           "], the number of messages",
                           name, s, offset, offset == INT64_MAX ? " or more" : "", messages->count);
        if (offset < previous)
            return SC_FAIL(error, SC_ERR_INVALID, name,
                           "%s[%" PRId64 "] is %" PRId64 ", but the one before it is %" PRId64
                           ", and they must never decrease",
                           name, s, offset, previous);
    }
    return SC_FAIL(error, SC_ERR_INVALID, name, "%s changed during the call", name);
}

static sc_status verdict(const group_job *job, sc_error *error)
{
    const sc_messages *messages = job->messages;
    const sc_roles *roles = &messages->roles;
    sc_form form = {.depth = 1, .bounds = messages->bounds, .first_dim = messages->axis};
    form.coordinates[0].size = job->bad_index ? messages->rows : messages->value_rows;
    if (job->bad_offset)
        return refuse_offsets(job, error);
    if (job->bad_index)
        return sc_refuse_index(job->compute, &form, roles->index, roles->target, error);
    if (job->bad_source)
        return sc_refuse_index(job->compute, &form, roles->sources, roles->values, error);
    return SC_OK;
}

/* The whole pass */

static void begin(group_job *job, const sc_compute *compute, const sc_messages *messages)
{
    const sc_machine *machine = compute->signature->machine;
    char *workspace = compute->workspace;
    *job = (group_job){.compute = compute, .messages = messages, .kernels = machine->kernels};
    carve(job, messages,
          &(sc_arena){.memory = compute->cache ? compute->cache : workspace + messages->kept_at},
          &(sc_arena){.memory = workspace});
}

static sc_status end(const group_job *job, sc_grouping *grouping, sc_error *error)
{
    int weights = job->messages->roles.weights;
    sc_status status = verdict(job, error);
    if (status != SC_OK)
        return status;
    *grouping = (sc_grouping){job->summary->segments, job->rows, job->starts, job->sources, NULL};
    if (weights != SC_ABSENT)
        grouping->weights =
            job->summary->own_weights ? job->weights : job->compute->inputs[weights];
    return SC_OK;
}

sc_status sc_group(const sc_compute *compute, const sc_messages *messages, sc_grouping *grouping,
                   sc_error *error)
{
    group_job job;
    begin(&job, compute, messages);
    if (!compute->cache_valid) {
        (messages->roles.index != SC_ABSENT ? group_by_index : group_by_offsets)(&job);
        memset(job.sources + messages->count, 0, SC_FOLD_AHEAD * sizeof *job.sources);
    }
    return end(&job, grouping, error);
}

sc_status sc_list_messages(const sc_compute *compute, const sc_messages *messages,
                           sc_grouping *list, sc_error *error)
{
    group_job job;
    begin(&job, compute, messages);
    job.rows = (void *)job.moves; /* which has room for every message */
    job.starts = NULL;
    job.summary->segments = messages->count;
    read_in_order(&job, 2 * messages->count + 1, list_part);
    return end(&job, list, error);
}

/* Using the segments */

/* The first segment by which so much work is done. A row costs about as much as two messages. */
static int64_t segment_after(const sc_grouping *grouping, int64_t work)
{
    int64_t low = 0, high = grouping->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (grouping->starts[middle] - grouping->starts[0] + 2 * middle < work)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

sc_range sc_grouping_part(const sc_grouping *grouping, int64_t parts, int64_t part)
{
    int64_t total = grouping->starts[grouping->count] - grouping->starts[0] + 2 * grouping->count;
    sc_range work = sc_part(total, parts, part);
    int64_t first = segment_after(grouping, work.first);
    return (sc_range){first, segment_after(grouping, work.first + work.count) - first};
}

void sc_grouping_announce(const sc_grouping *grouping, const sc_compute *compute,
                          const sc_layout *layout, int axis)
{
    if (!compute->will_write || sc_layout_elements(layout) == 0)
        return;
    sc_layout row = *layout;
    row.shape[axis] = 1;
    sc_nest nest = sc_nest_of(&row, &row);
    int64_t size = sc_dtypes[layout->dtype].size;
    int64_t longest = sc_nest_inner(&nest)->step[SC_TARGET] == 1 ? INT64_MAX : 1;
    sc_writes writes = sc_writes_begin(compute, layout);
    for (sc_strip strip = sc_strips(&nest, (sc_range){0, sc_nest_count(&nest)}, longest);
         sc_next_strip(&strip);)
        for (int64_t s = 0; s < grouping->count; s++)
            sc_writes_add(&writes,
                          (strip.offset[SC_TARGET] + grouping->rows[s] * layout->strides[axis]) *
                              size,
                          strip.length * size);
    sc_writes_end(&writes);
}
