/*
 * "gather": reads never conflict, so the positions are simply dealt out. A disposable output is
 * filled while the index is checked. "check": there is an index to check, but nothing to move.
 */
#include "base/layout.h"
#include "engine/keys.h"
#include "engine/values.h"
#include "engine/walk.h"
#include "plan/copy.h"

typedef struct gather_job {
    sc_call *call;
    sc_keys keys;
    bool streams;
    int64_t parts, pieces;
} gather_job;

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    /* Otherwise, reading the index again costs no more than storing keys and reading those. */
    strategy->tuning.gather.keeps_keys =
        problem->span > 0 && problem->span <= machine->narrow_keys &&
        sc_row_bytes(problem) <= SC_KEPT_GATHER_ROW && sc_key_dtype(problem) != SC_UINT32 &&
        problem->count > machine->shared_cache / 16;
}

static gather_job carve(const sc_strategy *strategy, sc_space *space)
{
    gather_job job = {0};
    if (strategy->tuning.gather.keeps_keys &&
        (space->cached || (!strategy->disposable && !strategy->walk)))
        job.keys = sc_keys_carve(&strategy->problem, &space->kept);
    return job;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(strategy, space);
}

static gather_job job_for(sc_call *call)
{
    sc_space space = call->space;
    gather_job job = carve(call->strategy, &space);
    job.call = call;
    return job;
}

/* For keys of any size. A skipped one gives zeros. */
static void gather_wide(sc_call *call, const sc_values *out)
{
    const sc_problem *problem = call->problem;
    int64_t size = out->cells.count * problem->size, first = out->cells.first * problem->size;
    for (sc_range rest = out->positions; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        int64_t keys[SC_BLOCK];
        if (!sc_resolve_wide(call, block, keys)) {
            call->refused = true;
            return;
        }
        char *to = out->first + (block.first - out->positions.first) * out->step;
        for (int64_t i = 0; i < block.count; i++, to += out->step) {
            uint64_t later = (uint64_t)keys[sc_min(i + SC_ROWS_AHEAD, block.count - 1)];
            sc_prefetch(sc_ahead(call->target, later * sc_key_bytes(problem)), 1);
            if (keys[i] < 0)
                memset(to, 0, size);
            else
                memcpy(to, call->target + keys[i] * sc_key_bytes(problem) + first, size);
        }
    }
}

static void stream_long_rows(const sc_kernels *kernels, const sc_batch *batch)
{
    size_t ahead = sc_ceil_div(SC_READ_AHEAD, (int64_t)batch->size);
    for (size_t i = 0; i < batch->count; i++)
        kernels->stream(sc_values_of(batch, i), sc_cells_of(batch, i), batch->size,
                        sc_cells_of(batch, i + ahead < batch->count ? i + ahead : i));
}

/* Points the skipped keys at a row that exists, lists their places, and returns how many. */
static int64_t take_skipped(uint32_t *keys, int64_t count, uint16_t *places)
{
    int64_t skipped = 0;
    for (int64_t i = 0; i < count; i++) {
        places[skipped] = (uint16_t)i;
        skipped += keys[i] == SC_SKIP;
        keys[i] = keys[i] == SC_SKIP ? 0 : keys[i];
    }
    return skipped;
}

static void gather_narrow(const gather_job *job, const sc_stage *table, const sc_values *out)
{
    sc_call *call = job->call;
    const sc_problem *problem = call->problem;
    for (sc_range rest = out->positions; !call->refused;) {
        if (!job->keys.packed)
            sc_walk_on(table, &rest, job->streams);
        if (rest.count == 0)
            return;
        sc_range block = sc_take(&rest, SC_KEY_BLOCK - rest.first % SC_KEY_BLOCK);
        uint32_t keys[SC_KEY_BLOCK];
        uint16_t places[SC_KEY_BLOCK];
        sc_upcoming next;
        sc_keys_read(call, job->keys, block, keys, &next); /* Whole keys are never kept here. */
        if (call->refused)
            return;
        int64_t skipped =
            problem->form.bounds == SC_BOUNDS_SKIP ? take_skipped(keys, block.count, places) : 0;
        sc_batch batch = {.cells = call->target + out->cells.first * problem->size,
                          .cell_step = sc_key_bytes(problem),
                          .values = out->first + (block.first - out->positions.first) * out->step,
                          .value_step = out->step,
                          .keys = keys,
                          .count = block.count,
                          .size = out->cells.count * problem->size,
                          .far = table->far,
                          .streams = job->streams && skipped == 0,
                          .next_keys = next.first,
                          .next_key_size = next.size};
        batch.next_values = sc_ahead(batch.values, SC_READ_AHEAD);
        batch.next_cells = sc_cells_after(table, block.first);
        if (batch.streams && batch.size >= SC_STREAMED_ROW)
            stream_long_rows(call->kernels, &batch);
        else
            call->kernels->gather(&batch);
        for (int64_t i = 0; i < skipped; i++)
            memset(sc_values_of(&batch, places[i]), 0, batch.size);
    }
}

static void gather_range(const gather_job *job, sc_range rest, sc_range cells)
{
    sc_call *call = job->call;
    sc_stage table = sc_stage_from(call, cells, rest.first);
    bool narrow = call->problem->span > 0 && call->problem->span <= call->machine->narrow_keys;
    while (rest.count > 0 && !call->refused) {
        sc_buffer buffer;
        sc_values out = sc_take_values(call, &rest, cells, &buffer);
        if (narrow)
            gather_narrow(job, &table, &out);
        else
            gather_wide(call, &out);
        if (!call->refused)
            sc_store_values(call, &out);
    }
}

static void gather_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const gather_job *job = argument;
    const sc_problem *problem = job->call->problem;
    sc_range rest = sc_part(problem->count, job->parts, (int64_t)task / job->pieces);
    sc_range cells = sc_piece(problem, job->pieces, (int64_t)task % job->pieces);
    gather_range(job, rest, cells);
    job->call->kernels->fence();
}

/* Whether the call would push its own output out of the cache anyway. */
static bool overflows_cache(const sc_call *call)
{
    const sc_problem *problem = call->problem;
    double output = (double)problem->count * (double)sc_row_bytes(problem);
    double index = (double)sc_layout_reach(&call->compute->signature->inputs[SC_IN_INDEX]);
    double table = output < (double)problem->reach ? output : (double)problem->reach;
    return 100 * (output + index + table) >
           SC_STREAMED_PERCENT * (double)call->machine->shared_cache;
}

static void gather_all(sc_call *call)
{
    const sc_problem *problem = call->problem;
    gather_job job = job_for(call);
    job.streams = sc_values_are_direct(problem) && overflows_cache(call);

    int64_t tasks = sc_tasks_for(call->compute, call->strategy->traffic, INT64_MAX);
    job.parts = sc_min(tasks, problem->count);
    job.pieces = sc_min(sc_ceil_div(tasks, job.parts), sc_most_pieces(problem));
    sc_run_tasks(call, job.parts * job.pieces, gather_part, &job);
}

static void check(sc_call *call)
{
    sc_keys_fill(call, job_for(call).keys);
}

static void prepare(sc_call *call)
{
    call->drafted = call->strategy->disposable && !job_for(call).keys.packed;
    (call->drafted ? gather_all : check)(call);
}

static void apply(sc_call *call)
{
    if (!call->drafted)
        gather_all(call);
}

const sc_mode sc_gather_mode = {"gather", tune, measure, prepare, apply, NULL};
const sc_mode sc_check_mode = {.name = "check", .prepare = check};
