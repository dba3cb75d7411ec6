/*
 * "ascending": a guess that the keys never descend, as those of a sorted index. They are then
 * segments already, whose messages lie in order. Each task takes a part of the positions, and owns
 * the segments that start there. Any other index is refused, as a rule within a few keys.
 */
#include "engine/fold.h"
#include "engine/resolve.h"

typedef struct part {
    int64_t at;    /* where its segments are in the lists */
    int64_t count; /* of them. The list of starts goes on with the end of the last */
    int64_t last_key;
} part;

typedef struct ascending_job {
    sc_call *call;
    int64_t count; /* of parts */
    part *parts;
    uint32_t *keys, *starts;

    /* Scratch. */
    int64_t *work;
    sc_share *shares;
} ascending_job;

bool sc_ascending_fits(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    const sc_form *form = &problem->form;
    if (form->gathers || form->has_messages || strategy->mode == &sc_check_mode ||
        problem->span > machine->narrow_keys || problem->count > UINT32_MAX)
        return false;
    bool has_kernel = machine->kernels->of[problem->dtype].fold[form->reduce];
    /* A long row stays in cache while its updates stream by, which a fold would cut into strips. */
    if (!problem->stateful && sc_row_bytes(problem) > SC_ASCENDING_ROW)
        return false;
    return problem->values.rank == 1 && strategy->lanes.apart &&
           strategy->traffic >= (uint64_t)machine->grain && has_kernel &&
           sc_rows_are_adjacent(problem);
}

/* How long a segment must be for this mode to beat the strategy's own. */
static int64_t least_bytes_of(const sc_strategy *strategy)
{
    const sc_problem *problem = &strategy->problem;
    bool orders = problem->form.reduce == SC_REDUCE_MAX || problem->form.reduce == SC_REDUCE_MIN;
    if (strategy->mode == &sc_sorted_mode)
        return 0; /* That pays for the segments anyway. */
    if (problem->stateful)
        return SC_STAGED_SEGMENT_BYTES;
    /* A walk passes over the updates that change nothing, so none waits for the one before. */
    bool passes_over =
        orders && strategy->walk && problem->length == 1 && strategy->mode != &sc_binned_mode;
    return passes_over ? SC_PASSED_SEGMENT_BYTES : SC_SEGMENT_BYTES;
}

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    (void)machine;
    strategy->tuning.ascending.least_bytes = least_bytes_of(strategy);
}

static ascending_job carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    ascending_job job = {.count = sc_min(strategy->tasks, problem->count)};
    int64_t room = sc_min(problem->count, problem->span) + job.count;
    job.parts = sc_arena_take(&space->kept, job.count, sizeof *job.parts);
    job.keys = sc_arena_take(&space->kept, room, sizeof *job.keys);
    job.starts = sc_arena_take(&space->kept, room, sizeof *job.starts);
    job.work = sc_arena_take(&space->scratch, job.count, sizeof *job.work);
    job.shares = sc_arena_take(&space->scratch, sc_most_shares(job.count, strategy->cores),
                               sizeof *job.shares);
    return job;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(strategy, space);
}

static ascending_job job_for(sc_call *call)
{
    sc_space space = call->space;
    if (!space.kept.memory || !space.scratch.memory)
        __builtin_unreachable(); /* Only `measure` carves without memory. */
    ascending_job job = carve(call->strategy, &space);
    job.call = call;
    return job;
}

/* The check pass */

static int64_t key_before(const ascending_job *job, int64_t number)
{
    return number > 0 ? job->parts[number - 1].last_key : -1;
}

/* Gives each part room for as many segments as can lie between its keys. */
static bool make_room(const ascending_job *job)
{
    for (int64_t i = 0, at = 0; i < job->count; i++) {
        sc_range positions = sc_part(job->call->problem->count, job->count, i);
        uint32_t last;
        if (!sc_resolve(job->call, (sc_range){positions.first + positions.count - 1, 1}, &last) ||
            last == SC_SKIP || last < key_before(job, i))
            return false;
        job->parts[i] = (part){.at = at, .last_key = last};
        at += sc_min(positions.count, last - key_before(job, i)) + 1;
    }
    return true;
}

/* By a sample. Starting a segment costs a mispredicted branch, which enough bytes make up for. */
static bool has_long_segments(const sc_call *call)
{
    int64_t count = sc_min(call->problem->count, SC_BLOCK), segments = 0;
    uint32_t keys[SC_BLOCK];
    if (!sc_resolve(call, (sc_range){(call->problem->count - count) / 2, count}, keys))
        return false;
    for (int64_t i = 1; i < count; i++)
        segments += keys[i] != keys[i - 1];
    return segments * call->strategy->tuning.ascending.least_bytes / count <=
           sc_row_bytes(call->problem) + (int64_t)sizeof(int64_t);
}

static bool rises_within(const uint32_t *keys, size_t count, int64_t before, int64_t last)
{
    uint32_t falls = 0;
    for (size_t i = 1; i < count; i++)
        falls |= keys[i] < keys[i - 1];
    return count == 0 || (!falls && keys[0] > before && keys[count - 1] <= last);
}

static bool list_segments(const ascending_job *job, int64_t number)
{
    const sc_call *call = job->call;
    part own = job->parts[number];
    int64_t before = key_before(job, number);
    for (sc_range rest = sc_part(call->problem->count, job->count, number); rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        _Alignas(SC_CACHE_LINE) uint32_t room[SC_CACHE_LINE + SC_BLOCK];
        uint32_t *keys = room + SC_CACHE_LINE, firsts[SC_BLOCK];
        uint16_t places[SC_BLOCK];
        if (call->refused || !sc_resolve(call, block, keys))
            return false;
        keys[-1] = before < 0 ? ~keys[0] : (uint32_t)before;
        size_t count = call->kernels->sift_changes(firsts, places, keys, block.count);
        if (!rises_within(firsts, count, before, own.last_key))
            return false;
        uint32_t *restrict starts = job->starts + own.at + own.count;
        for (size_t i = 0; i < count; i++)
            starts[i] = (uint32_t)block.first + places[i];
        memcpy(job->keys + own.at + own.count, firsts, count * sizeof *firsts);
        own.count += (int64_t)count;
        before = keys[block.count - 1];
    }
    job->parts[number].count = own.count;
    return before == own.last_key;
}

static void list_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const ascending_job *job = argument;
    if (!list_segments(job, (int64_t)task))
        job->call->refused = true;
}

static void prepare(sc_call *call)
{
    ascending_job job = job_for(call);
    call->refused = !make_room(&job) || !has_long_segments(call);
    if (!call->refused)
        sc_run_tasks(call, job.count, list_part, &job);
    uint32_t end = (uint32_t)call->problem->count;
    for (int64_t i = job.count - 1; i >= 0 && !call->refused; i--) {
        job.starts[job.parts[i].at + job.parts[i].count] = end;
        end = job.starts[job.parts[i].at];
    }
}

/* Applying */

static void apply_share(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const ascending_job *job = argument;
    const sc_share *share = &job->shares[task];
    const part *own = &job->parts[share->group];
    int64_t keys[SC_BLOCK + SC_FOLD_AHEAD], starts[SC_BLOCK + 1];
    sc_fold_plan plan =
        sc_plan_fold(job->call, (sc_segments){.starts = starts}, job->call->problem->dtype);
    for (sc_range rest = {own->at, own->count}; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        int64_t count = block.count;
        for (int64_t i = 0; i <= count; i++)
            starts[i] = job->starts[block.first + i];
        int64_t listed = count + sc_min(rest.count, SC_FOLD_AHEAD);
        for (int64_t i = 0; i < listed; i++)
            keys[i] = job->keys[block.first + i];
        for (int64_t i = listed; i < count + SC_FOLD_AHEAD; i++)
            keys[i] = keys[listed - 1];
        sc_fold_segments(&plan, (sc_range){0, count}, share->cells, job->call->target, keys);
    }
}

static void apply(sc_call *call)
{
    ascending_job job = job_for(call);
    for (const part *own = job.parts; own < job.parts + job.count; own++)
        job.work[own - job.parts] = job.starts[own->at + own->count] - job.starts[own->at];
    int64_t shares = sc_share_out(call->strategy, job.work, job.count,
                                  sc_most_pieces(call->problem), job.shares);
    sc_run_tasks(call, shares, apply_share, &job);
}

static void announce(sc_call *call, sc_writes *writes)
{
    ascending_job job = job_for(call);
    const sc_problem *problem = call->problem;
    for (const part *own = job.parts; own < job.parts + job.count; own++)
        for (int64_t i = own->at; i < own->at + own->count; i++)
            sc_writes_add(writes, job.keys[i] * sc_key_bytes(problem), sc_row_bytes(problem));
}

const sc_mode sc_ascending_mode = {"ascending", tune, measure, prepare, apply, announce};
