/*
 * "copies": for a small target, and a reduction that may be regrouped, such as an integer sum or a
 * maximum. Each task reduces a stretch of the updates into a blank copy of the target, and the
 * copies are then reduced into the target, in order.
 */
#include "engine/feed.h"
#include "plan/copy.h"

/* Filling and merging the copies should be a small part of the work. */
enum { UPDATES_PER_COPIED_CELL = 16 };

bool sc_copies_fit(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    return strategy->cores > 1 && !problem->stateful && problem->gapless &&
           machine->kernels->of[problem->dtype].reduce[problem->form.reduce].identity &&
           problem->span <= 2 * machine->core_cache / problem->size &&
           problem->span <= problem->count / UPDATES_PER_COPIED_CELL / strategy->cores;
}

typedef struct copies_job {
    sc_call *call;
    uint32_t *keys; /* filled only for a later run */
    sc_slots copies;
    int64_t count, merges;
    int64_t rounds, round;
} copies_job;

static copies_job carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    copies_job job = {.count = strategy->cores};
    job.keys = sc_arena_take(&space->kept, problem->count, sizeof *job.keys);
    job.copies = sc_arena_slots(&space->scratch, strategy->cores, problem->span, problem->size);
    return job;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(strategy, space);
}

static copies_job job_for(sc_call *call)
{
    sc_space space = call->space;
    copies_job job = carve(call->strategy, &space);
    job.call = call;
    return job;
}

static void fill_copy(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const copies_job *job = argument;
    sc_call *call = job->call;
    const sc_problem *problem = call->problem;
    sc_stage stage = sc_stage_in(call, sc_slot(job->copies, task), problem->span);
    if (job->round == 0)
        sc_element_kernels(call)->copy(stage.window.cells, 1, sc_reducer_of(call)->identity, 0,
                                       problem->span);
    sc_range positions =
        sc_part(problem->count, job->count * job->rounds, (int64_t)task * job->rounds + job->round);
    if (call->compute->cache)
        sc_feed_checked(&stage, positions, job->keys + positions.first);
    else
        sc_feed_checking(call, &stage, positions);
}

static void fill_copies(copies_job *job)
{
    const sc_call *call = job->call;
    job->rounds = sc_rounds_for(call);
    for (job->round = 0; job->round < job->rounds; job->round++)
        sc_run_tasks(call, job->count, fill_copy, job);
}

static void merge_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const copies_job *job = argument;
    const sc_call *call = job->call;
    sc_block total;
    sc_stage stage = sc_stage_in(call, total.bytes, SC_BLOCK);
    for (sc_range rest = sc_part(call->problem->span, job->merges, (int64_t)task);
         rest.count > 0;) {
        sc_range cells = sc_take(&rest, SC_BLOCK);
        sc_stage_load(&stage, 0, cells);
        for (unsigned i = 0; i < job->count; i++) {
            const char *copy = sc_slot(job->copies, i);
            sc_reducer_of(call)->row(total.bytes, copy + cells.first * call->problem->size,
                                     cells.count);
        }
        sc_stage_store(&stage, 0, cells);
    }
}

/* No tensor changes until the merge, so unless the keys are to be kept, one pass does for both. */
static void prepare(sc_call *call)
{
    copies_job job = job_for(call);
    if (call->compute->cache)
        sc_keep_keys(call, job.keys);
    else
        fill_copies(&job);
}

static void apply(sc_call *call)
{
    copies_job job = job_for(call);
    if (call->compute->cache)
        fill_copies(&job);
    job.merges = sc_tasks_for(call->compute, job.count * job.copies.size, call->problem->span);
    sc_run_tasks(call, job.merges, merge_part, &job);
}

const sc_mode sc_copies_mode = {"copies", NULL, measure, prepare, apply};
