/*
 * "lanes": a lane is the positions that share their leading coordinates, such as one row of an
 * index along dim 1. No two lanes name the same cell, so each task takes whole lanes, or a piece of
 * every row, and applies its updates as they come. With one lane it is a plain loop.
 */
#include "engine/draft.h"
#include "engine/feed.h"
#include "engine/messages.h"

typedef struct lanes_job {
    sc_call *call;
    sc_lanes lanes;
    sc_keys keys; /* kept for later runs, or where neither a draft nor a walk does without */
    bool drafts;
    char *draft;
    sc_slots stages;
    int64_t parts, pieces;
} lanes_job;

static int64_t keys_in(const sc_lanes *lanes, int64_t count)
{
    return (count - 1) * lanes->step + lanes->span;
}

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    sc_lanes lanes = strategy->lanes;
    int64_t keys = machine->core_cache / 32 / sc_stage_row_size(problem);
    strategy->tuning.lanes.per_stage = sc_clamp(keys / lanes.step, 1, lanes.count);
    strategy->tuning.lanes.drafts =
        strategy->disposable || (problem->packed && problem->count > machine->core_cache / 8 &&
                                 problem->reach / 2 <= problem->count);
}

static lanes_job carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    lanes_job job = {.lanes = strategy->lanes,
                     .drafts = strategy->tuning.lanes.drafts && !space->cached};
    if (job.drafts && !strategy->disposable)
        job.draft = sc_arena_take(&space->scratch, problem->reach, 1);
    if (space->cached || (!job.drafts && !strategy->walk))
        job.keys = sc_keys_carve(problem, &space->kept);
    if (problem->stateful)
        job.stages = sc_arena_slots(
            &space->scratch, sc_min(space->cores, job.lanes.count), 1,
            sc_stage_size(problem, keys_in(&job.lanes, strategy->tuning.lanes.per_stage)));
    return job;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(strategy, space);
}

static lanes_job job_for(sc_call *call)
{
    sc_space space = call->space;
    lanes_job job = carve(call->strategy, &space);
    job.call = call;
    if (call->strategy->disposable)
        job.draft = call->compute->output;
    return job;
}

static sc_range positions_of(const lanes_job *job, sc_range lanes)
{
    return (sc_range){lanes.first * job->lanes.positions, lanes.count * job->lanes.positions};
}

static sc_range keys_of(const lanes_job *job, sc_range lanes)
{
    return (sc_range){lanes.first * job->lanes.step, keys_in(&job->lanes, lanes.count)};
}

static void apply_staged(const lanes_job *job, sc_range rest, unsigned slot)
{
    int64_t per_stage = job->call->strategy->tuning.lanes.per_stage;
    sc_stage stage =
        sc_stage_in(job->call, sc_slot(job->stages, slot), keys_in(&job->lanes, per_stage));
    stage.sweeps = sc_sweeps(job->call);
    while (rest.count > 0) {
        sc_range lanes = sc_take(&rest, per_stage);
        sc_range keys = keys_of(job, lanes);
        stage.origin = keys.first;
        sc_stage_load(&stage, 0, keys);
        sc_feed(job->call, &stage, positions_of(job, lanes), job->keys);
        sc_stage_store(&stage, 0, keys);
    }
}

static void apply_directly(const lanes_job *job, sc_range lanes, sc_range cells)
{
    sc_range positions = positions_of(job, lanes);
    sc_stage stage = sc_stage_from(job->call, cells, positions.first);
    stage.sweeps &= lanes.count > 1;
    sc_feed(job->call, &stage, positions, job->keys);
}

static void apply_part(void *argument, size_t task, unsigned slot)
{
    const lanes_job *job = argument;
    const sc_problem *problem = job->call->problem;
    sc_range lanes = sc_part(job->lanes.count, job->parts, (int64_t)task / job->pieces);
    if (problem->stateful)
        apply_staged(job, lanes, slot);
    else
        apply_directly(job, lanes, sc_piece(problem, job->pieces, (int64_t)task % job->pieces));
}

static void apply_all(lanes_job *job)
{
    const sc_call *call = job->call;
    const sc_problem *problem = call->problem;
    int64_t cores = call->strategy->cores;
    int64_t tasks = sc_tasks_for(call->compute, call->strategy->traffic, INT64_MAX);
    /* A piece is long if it can be, but the cores come first. */
    int64_t most_pieces =
        sc_max(sc_row_bytes(problem) / SC_LONG_PIECE, sc_min(cores, sc_most_pieces(problem)));
    /* Two lanes so long would crowd the cache. Each gets a task, and is warmed at its start. */
    if (sc_sweeps(call) &&
        job->lanes.step * problem->size > call->machine->core_cache / SC_SWEPT_LANES)
        tasks = job->lanes.count;
    job->parts = sc_min(tasks, job->lanes.count);
    job->pieces = problem->stateful ? 1 : sc_min(sc_ceil_div(tasks, job->parts), most_pieces);
    if (cores > 1 && job->pieces > cores) /* Equal pieces finish together only in whole rounds. */
        job->pieces -= job->pieces % cores;
    sc_run_tasks(call, job->parts * job->pieces, apply_part, job);
}

static void prepare(sc_call *call)
{
    lanes_job job = job_for(call);
    sc_keep_messages(call);
    call->drafted = job.drafts;
    if (!call->drafted) {
        sc_keys_fill(call, job.keys);
        return;
    }
    sc_draft_begin(call, job.draft);
    call->target = job.draft;
    apply_all(&job);
    call->target = call->compute->output;
}

static void apply(sc_call *call)
{
    lanes_job job = job_for(call);
    if (call->drafted)
        sc_draft_commit(call, job.draft);
    else
        apply_all(&job);
}

static void announce(sc_call *call, sc_writes *writes)
{
    lanes_job job = job_for(call);
    if (call->drafted)
        sc_writes_add_changes(writes, call->target, job.draft, call->problem->reach);
    else
        sc_keys_announce(call, job.keys, writes);
}

const sc_mode sc_lanes_mode = {"lanes", tune, measure, prepare, apply, announce};
