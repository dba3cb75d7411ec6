/*
 * "sorted": a stable radix sort brings each key's messages together as a segment, and each task
 * takes whole segments. It suits any problem, and needs no state for a row that no message names.
 *
 * A move's key is the span if its message is skipped. Its payload is the source, with the position
 * in the upper 32 bits if there is a weight to fetch.
 */
#include "engine/fold.h"
#include "engine/resolve.h"

typedef struct sorted_job {
    sc_call *call;
    const sc_sort *sort;
    sc_segments segments;

    /* Scratch. */
    sc_move *moves, *spare;
    sc_slots counts;
    int64_t *firsts; /* for each part of the moves, the first segment that starts in it */

    atomic_bool unsorted;
} sorted_job;

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    int64_t keys = sc_min(problem->span, INT64_MAX - 1) + (problem->form.bounds == SC_BOUNDS_SKIP);
    strategy->tuning.sorted.sort = sc_sort_plan(problem->count, keys, strategy->cores);
    strategy->tuning.sorted.has_high_sources =
        !problem->form.has_messages &&
        sc_nest_span(&problem->values, SC_VALUES) > machine->narrow_keys;
}

static void carve(sorted_job *job, const sc_strategy *strategy, sc_space *space)
{
    job->sort = &strategy->tuning.sorted.sort;
    sc_segments_carve(strategy, space);
    uint64_t room = sc_saturating_add(job->sort->count,
                                      1 + SC_FOLD_AHEAD); /* so that either can list the segments */
    job->moves = sc_arena_take(&space->scratch, room, sizeof(sc_move));
    job->spare = sc_arena_take(&space->scratch, room, sizeof(sc_move));
    job->counts = sc_sort_carve(job->sort, &space->scratch);
    job->firsts = sc_arena_take(&space->scratch, job->sort->parts + 1, sizeof(int64_t));
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(&(sorted_job){0}, strategy, space);
}

/* From positions to moves. These return false if the bounds refuse an index. */

static bool list_updates(const sc_call *call, sc_range block, sc_move *moves)
{
    const sc_problem *problem = call->problem;
    int64_t keys[SC_BLOCK], offsets[SC_BLOCK];
    uint32_t narrow[SC_BLOCK];
    bool is_narrow = problem->span <= call->machine->narrow_keys;
    if (!(is_narrow ? sc_resolve(call, block, narrow) : sc_resolve_wide(call, block, keys)))
        return false;
    for (int64_t i = 0; is_narrow && i < block.count; i++)
        keys[i] = narrow[i] == SC_SKIP ? -1 : (int64_t)narrow[i];
    sc_nest_offsets(&problem->values, SC_VALUES, block, offsets);
    for (int64_t i = 0; i < block.count; i++)
        moves[i] = (sc_move){keys[i] < 0 ? problem->span : keys[i], (uint64_t)offsets[i]};
    return true;
}

static bool list_messages(const sc_call *call, sc_range block, sc_move *moves)
{
    uint32_t keys[SC_BLOCK], sources[SC_BLOCK], span = (uint32_t)call->problem->span;
    if (!sc_resolve(call, block, keys) || !sc_read_sources(call, block, sources))
        return false;
    for (int64_t i = 0; i < block.count; i++)
        moves[i] = (sc_move){keys[i] == SC_SKIP || sources[i] == SC_SKIP ? span : keys[i],
                             (uint64_t)(block.first + i) << 32 | sources[i]};
    return true;
}

static void list_moves(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    sorted_job *job = argument;
    sc_call *call = job->call;
    int64_t previous = 0;
    bool in_order = true;
    for (sc_range rest = sc_sort_part(job->sort, task); rest.count > 0 && !call->refused;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        sc_move *moves = job->moves + block.first;
        if (!(call->problem->form.has_messages ? list_messages : list_updates)(call, block,
                                                                               moves)) {
            call->refused = true;
            return;
        }
        for (int64_t i = 0; i < block.count && in_order; previous = moves[i++].key)
            in_order = moves[i].key >= previous;
    }
    if (!in_order)
        job->unsorted = true;
}

/* From sorted moves to segments */

static int64_t key_before(const sorted_job *job, sc_range part)
{
    return part.first > 0 ? job->moves[part.first - 1].key : -1;
}

static void count_segments(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sorted_job *job = argument;
    sc_range part = sc_sort_part(job->sort, task);
    const sc_move *moves = job->moves + part.first;
    int64_t count = 0, previous = key_before(job, part);
    for (int64_t i = 0; i < part.count; previous = moves[i++].key)
        count += moves[i].key != previous;
    job->firsts[task + 1] = count;
}

static void list_segments(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sorted_job *job = argument;
    const sc_call *call = job->call;
    sc_range rest = sc_sort_part(job->sort, task);
    int64_t segment = job->firsts[task], previous = key_before(job, rest);
    while (rest.count > 0) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        const sc_move *moves = job->moves + block.first;
        uint32_t *sources = call->messages.sources + block.first, upper[SC_BLOCK];
        int64_t keys[SC_BLOCK], starts[SC_BLOCK], found = 0;
        for (int64_t i = 0; i < block.count; previous = moves[i++].key) {
            sources[i] = (uint32_t)moves[i].payload;
            upper[i] = (uint32_t)(moves[i].payload >> 32);
            keys[found] = moves[i].key;
            starts[found] = block.first + i;
            found += moves[i].key != previous;
        }
        memcpy(job->segments.keys + segment, keys, found * sizeof *keys);
        memcpy(job->segments.starts + segment, starts, found * sizeof *starts);
        segment += found;
        if (call->messages.weights)
            sc_keep_weights(call, block, upper);
        if (job->segments.high_sources)
            memcpy(job->segments.high_sources + block.first, upper, block.count * sizeof *upper);
    }
}

static void find_segments(sorted_job *job)
{
    const sc_call *call = job->call;
    const sc_segments *segments = &job->segments;
    int64_t parts = job->sort->parts;
    sc_run_tasks(call, parts, count_segments, job);
    job->firsts[0] = 0;
    for (int64_t part = 0; part < parts; part++)
        job->firsts[part + 1] += job->firsts[part];
    sc_run_tasks(call, parts, list_segments, job);

    int64_t count = job->firsts[parts];
    segments->starts[count] = call->problem->count;
    count -= count > 0 && segments->keys[count - 1] == call->problem->span;
    *segments->count = count;
    memset(segments->keys + count, 0, SC_FOLD_AHEAD * sizeof *segments->keys);
    memset(call->messages.sources + call->problem->count, 0, SC_FOLD_AHEAD * sizeof(uint32_t));
}

static void prepare(sc_call *call)
{
    sorted_job job = {.call = call};
    sc_space space = call->space;
    carve(&job, call->strategy, &space);
    sc_run_tasks(call, job.sort->parts, list_moves, &job);
    if (call->refused)
        return;
    sc_move *sorted =
        sc_sort_moves(call->compute, job.sort, job.counts, job.moves, job.spare, !job.unsorted);
    call->sort_spare = sorted == job.moves ? job.spare : job.moves;
    job.moves = sorted;
    job.segments = sc_segments_of(call);
    find_segments(&job);
}

static void announce(sc_call *call, sc_writes *writes)
{
    const sc_problem *problem = call->problem;
    if (problem->length == 0)
        return;
    sc_segments segments = sc_segments_of(call);
    sc_nest row = sc_nest_only(&problem->form.slice, SC_TARGET);
    int64_t longest = sc_nest_inner(&row)->step[SC_TARGET] == 1 ? INT64_MAX : 1;
    for (sc_strip strip = sc_strips(&row, (sc_range){0, problem->length}, longest);
         sc_next_strip(&strip);)
        for (int64_t s = 0, count = *segments.count; s < count; s++)
            sc_writes_add(writes,
                          (strip.offset[SC_TARGET] + segments.keys[s] * problem->unit) *
                              problem->size,
                          strip.length * problem->size);
}

const sc_mode sc_sorted_mode = {"sorted", tune, measure, prepare, sc_fold_apply, announce};
