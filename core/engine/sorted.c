/*
 * "sorted": a stable radix sort brings each key's updates together, and each task takes whole
 * segments. It suits any problem, and needs no state for a cell that no update names.
 */
#include "engine/resolve.h"
#include "engine/segments.h"
#include "engine/shares.h"

#include <string.h>

enum { GROUPS_PER_CORE = 8 };

typedef struct sorted_job {
    sc_call *call;
    const sc_sort *sort;
    int64_t groups;

    /* Kept. */
    int64_t *share_count;
    sc_share *shares;
    int64_t *group_starts;
    sc_move *moves; /* a skipped one has the span as its key, and sorts last */

    /* Scratch. */
    sc_move *spare;
    sc_slots counts;
    int64_t *weights;

    sc_move *from; /* `moves` or `spare`, whichever holds them now */
    atomic_bool unsorted;
} sorted_job;

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    (void)machine;
    const sc_problem *problem = &strategy->problem;
    int64_t keys = sc_min(problem->span, INT64_MAX - 1) + (problem->form.bounds == SC_BOUNDS_SKIP);
    strategy->tuning.sorted = sc_sort_plan(problem->count, keys, strategy->cores);
}

static void carve(sorted_job *job, const sc_strategy *strategy, sc_space *space)
{
    int64_t count = strategy->problem.count;
    job->sort = &strategy->tuning.sorted;
    job->groups = strategy->cores == 1 ? 1 : GROUPS_PER_CORE * strategy->cores;

    sc_arena *kept = &space->kept, *scratch = &space->scratch;
    job->share_count = sc_arena_take(kept, 1, sizeof(int64_t));
    job->shares =
        sc_arena_take(kept, sc_most_shares(job->groups, strategy->cores), sizeof(sc_share));
    job->group_starts = sc_arena_take(kept, job->groups + 1, sizeof(int64_t));
    job->moves = sc_arena_take(kept, count, sizeof(sc_move));
    job->spare = sc_arena_take(scratch, count, sizeof(sc_move));
    job->counts = sc_sort_carve(job->sort, scratch);
    job->weights = sc_arena_take(scratch, job->groups, sizeof(int64_t));
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(&(sorted_job){0}, strategy, space);
}

static void begin(sorted_job *job, sc_call *call)
{
    sc_space space = call->space;
    job->call = call;
    carve(job, call->strategy, &space);
}

static void list_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    sorted_job *job = argument;
    sc_call *call = job->call;
    int64_t span = call->problem->span, previous = 0;
    bool unsorted = false;
    for (sc_range rest = sc_sort_part(job->sort, task); rest.count > 0 && !call->refused;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        int64_t keys[SC_BLOCK], offsets[SC_BLOCK];
        if (!sc_resolve_wide(call, block, keys)) {
            call->refused = true;
            return;
        }
        sc_nest_offsets(&call->problem->values, SC_VALUES, block, offsets);
        sc_move *moves = job->from + block.first;
        for (int64_t i = 0; i < block.count; i++) {
            moves[i] = (sc_move){keys[i] < 0 ? span : keys[i], offsets[i]};
            unsorted |= moves[i].key < previous;
            previous = moves[i].key;
        }
    }
    if (unsorted)
        job->unsorted = true;
}

static void keep_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sorted_job *job = argument;
    sc_range part = sc_sort_part(job->sort, task);
    memcpy(job->moves + part.first, job->from + part.first, part.count * sizeof(sc_move));
}

/* The first of the sorted moves whose key is at least `key`. */
static int64_t first_from(const sorted_job *job, int64_t key)
{
    int64_t low = 0, high = job->call->problem->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (job->moves[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Groups hold equal numbers of moves, as nearly as whole segments allow. */
static void share_out(const sorted_job *job)
{
    int64_t live = first_from(job, job->call->problem->span);
    int64_t *starts = job->group_starts;
    starts[job->groups] = live;
    for (int64_t group = job->groups - 1; group >= 0; group--) {
        int64_t even = sc_part(live, job->groups, group).first;
        starts[group] = even < live ? first_from(job, job->moves[even].key) : live;
        job->weights[group] = starts[group + 1] - starts[group];
    }
    *job->share_count = sc_share_out(job->call->strategy, job->weights, job->groups,
                                     sc_most_pieces(job->call->problem), job->shares);
}

static void prepare(sc_call *call)
{
    sorted_job job = {0};
    begin(&job, call);
    bool odd = job.sort->passes % 2; /* The last pass should end in `moves`. */
    job.from = odd ? job.spare : job.moves;
    sc_run_tasks(call, job.sort->parts, list_part, &job);
    if (call->refused)
        return;

    job.from = sc_sort_moves(call->compute, job.sort, job.counts, job.from,
                             odd ? job.moves : job.spare, !job.unsorted);
    if (job.from != job.moves)
        sc_run_tasks(call, job.sort->parts, keep_part, &job);
    share_out(&job);
}

static void apply_share(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sorted_job *job = argument;
    const sc_share *share = &job->shares[task];
    const int64_t *start = job->group_starts + share->group;
    sc_apply_segments(job->call, job->moves + start[0], start[1] - start[0], share->cells);
}

static void apply(sc_call *call)
{
    sorted_job job = {0};
    begin(&job, call);
    sc_run_tasks(call, *job.share_count, apply_share, &job);
}

static void announce(sc_call *call, sc_writes *writes)
{
    sorted_job job = {0};
    begin(&job, call);
    for (const sc_move *move = job.moves; move < job.moves + job.group_starts[job.groups]; move++)
        if (move == job.moves || move->key != move[-1].key)
            sc_writes_add(writes, move->key * sc_key_bytes(call->problem),
                          sc_row_bytes(call->problem));
}

const sc_mode sc_sorted_mode = {"sorted", tune, measure, prepare, apply, announce};
