/*
 * "split": for one small target on too few cores to pay for binning. The keys are cut at their
 * median, and two tasks each pick their own half's values from where they lie. Sorting the picks
 * costs more than one run saves, so the mode is only for runs with a cache.
 */
#include "engine/resolve.h"
#include "plan/copy.h"

enum { RUN = 1 << SC_PLACE_BITS, SIDES = 2, SAMPLES = 255 };

bool sc_split_fits(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    return strategy->cores > 1 && problem->length == 1 && !problem->stateful &&
           sc_lanes_of(problem).count == 1 && problem->span <= UINT32_MAX >> SC_PLACE_BITS &&
           sc_room_for_bins(problem, machine) >= SIDES && sc_values_are_adjacent(problem);
}

typedef struct split_job {
    sc_call *call;
    int64_t runs, tasks;
    uint32_t pivot; /* the first key of the second side */
    int64_t next_run[SIDES];

    /* Kept. */
    uint32_t *picks;         /* for each run: the first side's, then the second's */
    uint16_t (*ends)[SIDES]; /* of those, within the run */
} split_job;

static split_job carve(const sc_strategy *strategy, sc_space *space)
{
    split_job job = {.runs = sc_ceil_div(strategy->problem.count, RUN)};
    job.picks = sc_arena_take(&space->kept, strategy->problem.count, sizeof *job.picks);
    job.ends = sc_arena_take(&space->kept, job.runs, sizeof *job.ends);
    return job;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(strategy, space);
}

static split_job job_for(sc_call *call)
{
    sc_space space = call->space;
    split_job job = carve(call->strategy, &space);
    job.call = call;
    return job;
}

/* The median of a sample, moved to the nearest start of a cache line. */
static uint32_t choose_pivot(const sc_call *call)
{
    const sc_problem *problem = call->problem;
    int64_t sorted[SAMPLES] = {0}, count = 0, samples = sc_min(SAMPLES, problem->count);
    for (int64_t i = 0; i < samples; i++) {
        int64_t key, at = count;
        if (!sc_resolve(call, (sc_range){sc_part(problem->count, samples, i).first, 1}, &key) ||
            key < 0)
            continue;
        for (count++; at > 0 && sorted[at - 1] > key; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = key;
    }
    int64_t line = SC_CACHE_LINE / problem->size;
    int64_t lead = (int64_t)((uintptr_t)call->target % SC_CACHE_LINE) / problem->size;
    return (uint32_t)(sc_max(1, (lead + sorted[count / 2] + line / 2) / line) * line - lead);
}

static void sort_run(const split_job *job, int64_t run, const uint32_t *keys, size_t count)
{
    const sc_kernels *kernels = job->call->kernels;
    uint32_t picks[SIDES * RUN];
    size_t low = kernels->list_picks(picks, keys, count, 0, job->pivot);
    size_t all = low + kernels->list_picks(picks + low, keys, count, job->pivot, SC_SKIP);
    kernels->stream(job->picks + run * RUN, picks, all * sizeof *picks, picks);
    job->ends[run][0] = (uint16_t)low;
    job->ends[run][1] = (uint16_t)all;
}

static void sort_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const split_job *job = argument;
    sc_call *call = job->call;
    for (sc_range rest = sc_part(job->runs, job->tasks, (int64_t)task);
         rest.count > 0 && !call->refused;) {
        int64_t run = sc_take(&rest, 1).first;
        sc_range positions = {run * RUN, sc_min(RUN, call->problem->count - run * RUN)};
        uint32_t keys[RUN];
        if (sc_resolve_narrow(call, positions, keys))
            sort_run(job, run, keys, positions.count);
        else
            call->refused = true;
    }
    call->kernels->fence();
}

static void prepare(sc_call *call)
{
    split_job job = job_for(call);
    job.pivot = choose_pivot(call);
    job.tasks = sc_tasks_for(call->compute, call->strategy->traffic, job.runs);
    sc_run_tasks(call, job.tasks, sort_part, &job);
}

static size_t apply_run(const split_job *job, int64_t run, size_t side)
{
    const sc_call *call = job->call;
    int64_t run_bytes = RUN * call->problem->size;
    size_t first = side == 0 ? 0 : job->ends[run][0];
    sc_updates updates = {.keys = job->picks + run * RUN + first,
                          .values = call->values + run * run_bytes,
                          .count = job->ends[run][side] - first};
    updates.next_keys = sc_ahead(updates.keys, RUN * sizeof *updates.keys);
    updates.next_values = sc_ahead(updates.values, run_bytes);
    sc_reducer_of(call)->picked(call->target, &updates);
    return updates.count;
}

/* A round counts picks, not runs, since a sorted index keeps each side to a stretch of its own. */
static void advance_side(void *argument, size_t side, unsigned slot)
{
    (void)slot;
    split_job *job = argument;
    int64_t run = job->next_run[side];
    int64_t due = job->call->problem->count / SIDES / sc_rounds_for(job->call);
    for (; due >= 0 && run < job->runs; run++)
        due -= (int64_t)apply_run(job, run, side);
    job->next_run[side] = run;
}

static void apply(sc_call *call)
{
    split_job job = job_for(call);
    while (sc_min(job.next_run[0], job.next_run[1]) < job.runs)
        sc_run_tasks(call, SIDES, advance_side, &job);
}

const sc_mode sc_split_mode = {"split", NULL, measure, prepare, apply};
