/*
 * "sorted": a stable radix sort brings each key's updates together, and each task takes whole
 * segments. It suits any problem, and needs no state for a cell that no update names.
 */
#include "engine/resolve.h"
#include "engine/segments.h"
#include "engine/shares.h"

#include <string.h>

enum { FEW_MOVES = 48, WIDEST_DIGIT = 10, GROUPS_PER_CORE = 8, MOVES_AT_ONCE = 8 };

typedef struct sorted_job {
    sc_call *call;
    int64_t parts, groups;

    /* Kept. */
    int64_t *share_count;
    sc_share *shares;
    int64_t *group_starts;
    sc_move *moves; /* a skipped one has the span as its key, and sorts last */

    /* Scratch. */
    sc_move *spare;
    sc_slots counts; /* for each part, by digit */
    int64_t *weights;

    /* The pass in progress. */
    sc_move *from, *to;
    int shift;
    atomic_bool unsorted;
} sorted_job;

static int64_t parts_for(const sc_strategy *strategy)
{
    int64_t worthwhile = sc_max(1, strategy->problem.count / FEW_MOVES);
    return strategy->cores == 1 ? 1 : sc_min(2 * (int64_t)strategy->cores, worthwhile);
}

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    (void)machine;
    const sc_problem *problem = &strategy->problem;
    int bits = sc_bits_for(sc_min(problem->span, INT64_MAX - 1) +
                           (problem->form.bounds == SC_BOUNDS_SKIP));
    /* The counters should not outnumber the moves. */
    int64_t widest =
        sc_clamp(sc_bits_for(problem->count / parts_for(strategy)) - 1, 4, WIDEST_DIGIT);
    int64_t passes = problem->count <= FEW_MOVES ? 0 : sc_ceil_div(bits, widest);
    strategy->tuning.sorted.passes = (int)passes;
    strategy->tuning.sorted.digit_bits = passes ? (int)sc_ceil_div(bits, passes) : 0;
}

static void carve(sorted_job *job, const sc_strategy *strategy, sc_space *space)
{
    int64_t count = strategy->problem.count;
    job->parts = parts_for(strategy);
    job->groups = strategy->cores == 1 ? 1 : GROUPS_PER_CORE * strategy->cores;

    sc_arena *kept = &space->kept, *scratch = &space->scratch;
    job->share_count = sc_arena_take(kept, 1, sizeof(int64_t));
    job->shares =
        sc_arena_take(kept, sc_most_shares(job->groups, strategy->cores), sizeof(sc_share));
    job->group_starts = sc_arena_take(kept, job->groups + 1, sizeof(int64_t));
    job->moves = sc_arena_take(kept, count, sizeof(sc_move));
    job->spare = sc_arena_take(scratch, count, sizeof(sc_move));
    job->counts = sc_arena_slots(scratch, job->parts,
                                 INT64_C(1) << strategy->tuning.sorted.digit_bits, sizeof(int64_t));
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

static sc_range part_of(const sorted_job *job, size_t task)
{
    return sc_part(job->call->problem->count, job->parts, (int64_t)task);
}

static void list_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    sorted_job *job = argument;
    sc_call *call = job->call;
    int64_t span = call->problem->span, previous = 0;
    bool unsorted = false;
    for (sc_range rest = part_of(job, task); rest.count > 0 && !call->refused;) {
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

static bool came_sorted(const sorted_job *job)
{
    for (int64_t part = 1; part < job->parts; part++) {
        const sc_move *first = job->from + part_of(job, part).first;
        if (first[0].key < first[-1].key)
            return false;
    }
    return !job->unsorted;
}

static int64_t digit_mask(const sorted_job *job)
{
    return (INT64_C(1) << job->call->strategy->tuning.sorted.digit_bits) - 1;
}

static void count_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sorted_job *job = argument;
    int64_t *counts = sc_slot(job->counts, task), mask = digit_mask(job);
    sc_range part = part_of(job, task);
    const sc_move *moves = job->from + part.first;
    int shift = job->shift;
    memset(counts, 0, job->counts.size);
    for (int64_t i = 0; i < part.count; i++) {
        sc_prefetch(sc_ahead(moves + i, SC_READ_AHEAD), 1);
        counts[moves[i].key >> shift & mask]++;
    }
}

static void counts_to_starts(const sorted_job *job)
{
    for (int64_t digit = 0, total = 0; digit <= digit_mask(job); digit++) {
        for (unsigned part = 0; part < job->parts; part++) {
            int64_t *count = (int64_t *)sc_slot(job->counts, part) + digit;
            total += *count;
            *count = total - *count;
        }
    }
}

static void move_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sorted_job *job = argument;
    int64_t *next = sc_slot(job->counts, task), mask = digit_mask(job);
    sc_range part = part_of(job, task);
    const sc_move *moves = job->from + part.first;
    sc_move *to = job->to;
    int shift = job->shift;
    /* A group's places are worked out before any is written to, as in the kernels. */
    for (int64_t first = 0; first < part.count; first += MOVES_AT_ONCE) {
        int64_t count = sc_min(MOVES_AT_ONCE, part.count - first), places[MOVES_AT_ONCE];
        for (int64_t i = 0; i < count; i++) {
            sc_prefetch(sc_ahead(moves + first + i, SC_READ_AHEAD), 1);
            places[i] = next[moves[first + i].key >> shift & mask]++;
        }
        for (int64_t i = 0; i < count; i++) {
            sc_prefetch(sc_ahead(to + places[i], SC_CACHE_LINE), 1);
            to[places[i]] = moves[first + i];
        }
    }
}

static void radix_sort(sorted_job *job)
{
    const sc_strategy *strategy = job->call->strategy;
    for (int pass = 0; pass < strategy->tuning.sorted.passes; pass++) {
        job->shift = pass * strategy->tuning.sorted.digit_bits;
        job->to = job->from == job->moves ? job->spare : job->moves;
        sc_run_tasks(job->call, job->parts, count_part, job);
        counts_to_starts(job);
        sc_run_tasks(job->call, job->parts, move_part, job);
        job->from = job->to;
    }
}

static void insertion_sort(sc_move *moves, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        sc_move move = moves[i];
        int64_t at = i;
        for (; at > 0 && moves[at - 1].key > move.key; at--)
            moves[at] = moves[at - 1];
        moves[at] = move;
    }
}

static void keep_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sorted_job *job = argument;
    sc_range part = part_of(job, task);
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
    int passes = call->strategy->tuning.sorted.passes;
    job.from = passes % 2 ? job.spare : job.moves; /* so that the last pass ends in `moves` */
    sc_run_tasks(call, job.parts, list_part, &job);
    if (call->refused)
        return;

    if (call->problem->count <= FEW_MOVES)
        insertion_sort(job.moves, call->problem->count);
    else if (!came_sorted(&job))
        radix_sort(&job);
    if (job.from != job.moves)
        sc_run_tasks(call, job.parts, keep_part, &job);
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
