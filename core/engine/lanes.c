/*
 * "lanes": the shapes alone keep the tasks apart. Each takes whole lanes, or a range of the
 * elements of every slice, and applies its updates as they come. With one lane it is a plain loop.
 */
#include "engine/draft.h"
#include "engine/feed.h"
#include "engine/slices.h"
#include "plan/copy.h"

sc_lanes sc_lanes_of(const sc_problem *problem)
{
    const sc_nest *positions = &problem->form.positions;
    sc_nest leading = {0};
    while (leading.rank < positions->rank && positions->axes[leading.rank].step[SC_TARGET] != 0)
        sc_nest_push(&leading, positions->axes[leading.rank]);
    leading = sc_nest_only(&leading, SC_TARGET);

    sc_lanes lanes = {.count = sc_nest_count(&leading)};
    lanes.positions = problem->count / lanes.count;
    lanes.span = problem->span - (sc_nest_span(&leading, SC_TARGET) - 1);
    lanes.step = lanes.count == 1 ? lanes.span : leading.axes[0].step[SC_TARGET];
    lanes.apart = leading.rank == 1 && lanes.step >= lanes.span;
    return lanes;
}

typedef struct lanes_job {
    sc_call *call;
    sc_lanes lanes;
    uint32_t *keys;
    int64_t leg; /* of a draft's relay, for which `keys` is then the room; 0 for none */
    sc_slots stages;
    int64_t parts, pieces;
} lanes_job;

static int64_t cells_in(const sc_lanes *lanes, int64_t count)
{
    return (count - 1) * lanes->step + lanes->span;
}

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    sc_lanes lanes = sc_lanes_of(&strategy->problem);
    int64_t cells = machine->core_cache / 32 / sc_stage_cell_size(&strategy->problem);
    strategy->tuning.lanes.per_stage = sc_clamp(cells / lanes.step, 1, lanes.count);
}

static lanes_job carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    lanes_job job = {.lanes = sc_lanes_of(problem),
                     .keys = sc_arena_take(&space->kept, problem->count, sizeof(uint32_t))};
    if (problem->stateful)
        job.stages = sc_arena_slots(&space->scratch, sc_min(space->cores, job.lanes.count),
                                    cells_in(&job.lanes, strategy->tuning.lanes.per_stage),
                                    sc_stage_cell_size(problem));
    return job;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(strategy, space);
}

static sc_range positions_of(const lanes_job *job, sc_range lanes)
{
    return (sc_range){lanes.first * job->lanes.positions, lanes.count * job->lanes.positions};
}

static void feed(const lanes_job *job, const sc_stage *stage, sc_range lanes)
{
    sc_range positions = positions_of(job, lanes);
    if (!job->call->drafted)
        sc_feed_checked(stage, positions, job->keys + positions.first);
    else if (job->leg > 0)
        sc_feed_in_relay(job->call, stage, job->keys, job->leg);
    else
        sc_feed_checking(job->call, stage, positions);
}

static sc_range cells_of(const lanes_job *job, sc_range lanes)
{
    return (sc_range){lanes.first * job->lanes.step, cells_in(&job->lanes, lanes.count)};
}

static void apply_staged(const lanes_job *job, sc_range rest, unsigned slot)
{
    int64_t per_stage = job->call->strategy->tuning.lanes.per_stage;
    sc_stage stage =
        sc_stage_in(job->call, sc_slot(job->stages, slot), cells_in(&job->lanes, per_stage));
    while (rest.count > 0) {
        sc_range lanes = sc_take(&rest, per_stage);
        sc_range cells = cells_of(job, lanes);
        stage.window.origin = cells.first;
        sc_stage_load(&stage, 0, cells);
        feed(job, &stage, lanes);
        sc_stage_store(&stage, 0, cells);
    }
}

static void apply_warmed(const lanes_job *job, sc_range rest)
{
    const sc_call *call = job->call;
    sc_stage stage = sc_stage_target(call, false);
    while (rest.count > 0) {
        sc_range lanes = sc_take(&rest, call->strategy->tuning.lanes.per_stage);
        sc_warm(call, cells_of(job, lanes));
        feed(job, &stage, lanes);
    }
}

static void apply_to_cells(const lanes_job *job, sc_range lanes)
{
    const sc_problem *problem = job->call->problem;
    int64_t cache = job->call->machine->core_cache, bytes = problem->span * problem->size;
    if (bytes > cache && job->lanes.apart &&
        sc_worth_warming(job->call, job->lanes.positions, job->lanes.step)) {
        apply_warmed(job, lanes);
        return;
    }
    bool mostly_misses = problem->count < bytes / SC_CACHE_LINE * 8;
    bool far = job->lanes.span * problem->size > cache || (bytes > cache && mostly_misses);
    sc_stage stage = sc_stage_target(job->call, far);
    feed(job, &stage, lanes);
}

static void apply_part(void *argument, size_t task, unsigned slot)
{
    const lanes_job *job = argument;
    const sc_problem *problem = job->call->problem;
    sc_range lanes = sc_part(job->lanes.count, job->parts, (int64_t)task / job->pieces);
    if (problem->length > 1)
        sc_scatter_positions(job->call, job->keys, positions_of(job, lanes),
                             sc_piece(problem, job->pieces, (int64_t)task % job->pieces));
    else if (problem->stateful)
        apply_staged(job, lanes, slot);
    else
        apply_to_cells(job, lanes);
}

static void apply_all(lanes_job *job)
{
    const sc_call *call = job->call;
    const sc_problem *problem = call->problem;
    int64_t tasks = sc_tasks_for(call->compute, call->strategy->traffic, INT64_MAX);
    int64_t most_pieces = sc_max(1, problem->length * problem->size / SC_LONG_PIECE);
    job->parts = sc_min(tasks, job->lanes.count);
    job->pieces = sc_min(sc_ceil_div(tasks, job->parts), most_pieces);
    int64_t rounds = job->pieces / call->strategy->cores;
    if (rounds > 0) /* Equal pieces finish together only in whole rounds. */
        job->pieces = rounds * call->strategy->cores;
    if (job->leg > 0)
        apply_part(job, 0, 0); /* A relay runs tasks of its own. */
    else
        sc_run_tasks(call, job->parts * job->pieces, apply_part, job);
}

static lanes_job job_for(sc_call *call)
{
    sc_space space = call->space;
    lanes_job job = carve(call->strategy, &space);
    job.call = call;
    return job;
}

/* The draft borrows up to half of the keys' memory, from its start, and a relay up to a quarter. */
static void write_draft(lanes_job *job)
{
    sc_call *call = job->call;
    char *draft = (char *)job->keys;
    if (job->lanes.count == 1 && call->strategy->cores > 1)
        job->leg = sc_min(call->machine->core_cache / 16, call->problem->count / 8);
    job->keys += call->problem->count - 2 * job->leg;

    sc_draft_begin(call->compute, draft);
    call->target = draft;
    apply_all(job);
    call->target = call->compute->output;
}

static void prepare(sc_call *call)
{
    lanes_job job = job_for(call);
    call->drafted = sc_should_draft(call);
    if (call->drafted)
        write_draft(&job);
    else
        sc_keep_keys(call, job.keys);
}

static void apply(sc_call *call)
{
    lanes_job job = job_for(call);
    if (call->drafted)
        sc_draft_commit(call->compute, job.keys);
    else
        apply_all(&job);
}

const sc_mode sc_lanes_mode = {"lanes", tune, measure, prepare, apply};
