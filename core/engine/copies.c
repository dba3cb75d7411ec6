/*
 * "copies": for a small target, and a reduction that may be regrouped, such as an integer sum or a
 * maximum. Each task reduces a stretch of the updates into a copy of the target. The first copy is
 * a draft, the others start blank, and they are reduced into the draft in order.
 */
#include "engine/draft.h"
#include "engine/feed.h"

bool sc_copies_fit(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    return strategy->cores > 1 && !problem->stateful && problem->packed &&
           machine->kernels->of[problem->dtype].reduce[problem->form.reduce].identity &&
           problem->reach <= 2 * machine->core_cache &&
           problem->reach / sc_row_bytes(problem) <=
               problem->count / SC_UPDATES_PER_COPIED_ROW / strategy->cores;
}

typedef struct copies_job {
    sc_call *call;
    sc_keys keys; /* kept only for later runs */
    sc_slots copies;
    int64_t count, merges;
} copies_job;

static copies_job carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    copies_job job = {.count = strategy->cores};
    if (space->cached)
        job.keys = sc_keys_carve(problem, &space->kept);
    job.copies = sc_arena_slots(&space->scratch, strategy->cores, problem->reach, 1);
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
    if (task > 0)
        sc_element_kernels(call)->copy(stage.rows, 1, sc_reducer_of(call)->identity, 0,
                                       problem->span * problem->length);
    sc_feed(call, &stage, sc_part(problem->count, job->count, (int64_t)task), job->keys);
}

static void merge_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const copies_job *job = argument;
    const sc_problem *problem = job->call->problem;
    sc_range cells = sc_part(problem->span * problem->length, job->merges, (int64_t)task);
    char *draft = job->copies.memory + cells.first * problem->size;
    for (int64_t i = 1; i < job->count; i++)
        sc_reducer_of(job->call)->row(draft, draft + i * job->copies.size,
                                      cells.count * problem->size);
}

static void write_draft(copies_job *job)
{
    sc_call *call = job->call;
    sc_draft_begin(call, job->copies.memory);
    sc_run_tasks(call, job->count, fill_copy, job);
    job->merges = sc_tasks_for(call->compute, job->count * job->copies.size, call->problem->span);
    sc_run_tasks(call, job->merges, merge_part, job);
    call->drafted = true;
}

/* No tensor changes until the draft is copied back, so one pass can both check and apply. */
static void prepare(sc_call *call)
{
    copies_job job = job_for(call);
    if (job.keys.packed)
        sc_keys_fill(call, job.keys);
    else
        write_draft(&job);
}

static void apply(sc_call *call)
{
    copies_job job = job_for(call);
    if (!call->drafted)
        write_draft(&job);
    sc_draft_commit(call, job.copies.memory);
}

static void announce(sc_call *call, sc_writes *writes)
{
    copies_job job = job_for(call);
    if (!call->drafted)
        write_draft(&job);
    sc_writes_add_changes(writes, call->target, job.copies.memory, call->problem->reach);
}

const sc_mode sc_copies_mode = {"copies", NULL, measure, prepare, apply, announce};
