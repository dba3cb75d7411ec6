#include "engine/segments.h"

/* The skipped messages sort last, and are a segment until it is dropped. */
static int64_t most_segments(const sc_problem *problem)
{
    return problem->form.by_offsets ? problem->span : sc_min(problem->span, problem->count - 1) + 1;
}

sc_segments sc_segments_carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    sc_arena *kept = &space->kept, *scratch = &space->scratch;
    int64_t most = most_segments(problem);
    sc_segments segments = {.count = sc_arena_take(kept, 1, sizeof(int64_t)),
                            .groups = sc_min(strategy->tasks, SC_MOST_GROUPS * strategy->cores)};
    if (problem->form.by_offsets)
        segments.starts = sc_arena_take(kept, most + 1, sizeof(int64_t));
    else if (space->cached)
        segments.starts =
            sc_arena_take(kept, (uint64_t)most + 1 + SC_FOLD_AHEAD, 2 * sizeof(int64_t));
    if (strategy->tuning.sorted.has_high_sources)
        segments.high_sources = sc_arena_take(kept, problem->count, sizeof(uint32_t));
    segments.work = sc_arena_take(scratch, segments.groups, sizeof(int64_t));
    segments.shares =
        sc_arena_take(scratch, sc_most_shares(segments.groups, strategy->cores), sizeof(sc_share));
    return segments;
}

sc_segments sc_segments_of(const sc_call *call)
{
    sc_space space = call->space;
    sc_segments segments = sc_segments_carve(call->strategy, &space);
    if (!segments.starts)
        segments.starts = call->sort_spare;
    if (!call->problem->form.by_offsets)
        segments.keys = segments.starts + most_segments(call->problem) + 1;
    return segments;
}

static int64_t work_before(const sc_segments *segments, int64_t segment)
{
    return segments->starts[segment] - segments->starts[0] + SC_MESSAGES_PER_ROW * segment;
}

/* The first segment by which so much work is done. */
static int64_t segment_after(const sc_segments *segments, int64_t work)
{
    int64_t low = 0, high = *segments->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (work_before(segments, middle) < work)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int64_t first_in(const sc_segments *segments, int64_t group)
{
    int64_t total = work_before(segments, *segments->count);
    return segment_after(segments, sc_part(total, segments->groups, group).first);
}

sc_range sc_segments_in(const sc_segments *segments, int64_t group)
{
    int64_t first = first_in(segments, group);
    return (sc_range){first, first_in(segments, group + 1) - first};
}

int64_t sc_segments_share_out(const sc_call *call, const sc_segments *segments)
{
    for (int64_t group = 0, done = 0; group < segments->groups; group++) {
        segments->work[group] = work_before(segments, first_in(segments, group + 1)) - done;
        done += segments->work[group];
    }
    return sc_share_out(call->strategy, segments->work, segments->groups,
                        sc_most_pieces(call->problem), segments->shares);
}
