/* "segments": the messages come in segments already, and the index is where each one starts. */
#include "base/dtype.h"
#include "engine/fold.h"
#include "plan/copy.h"

typedef struct offsets_job {
    sc_call *call;
    int64_t *starts;
    int64_t tasks;
    atomic_bool skips;
} offsets_job;

static void measure(const sc_strategy *strategy, sc_space *space)
{
    sc_segments_carve(strategy, space);
}

/* False if one is negative, or less than the one before it. */
static bool read_offsets(const sc_call *call, sc_range range, int64_t *starts)
{
    int64_t before = sc_max(range.first - 1, 0), previous;
    sc_vector offsets = sc_vector_from(call->compute, SC_IN_INDEX, before);
    const sc_dtype_kernels *kernels = &call->kernels->of[offsets.dtype];
    kernels->as_int64(&previous, 1, offsets.data, 1, 1);
    offsets = sc_vector_from(call->compute, SC_IN_INDEX, range.first);
    kernels->as_int64(starts, 1, offsets.data, offsets.step, range.count);

    uint64_t signs = (uint64_t)starts[0]; /* No branch, so that the loop is vectorised. */
    for (int64_t i = 1; i < range.count; i++)
        signs |= (uint64_t)starts[i] | ((uint64_t)starts[i] - (uint64_t)starts[i - 1]);
    return signs <= INT64_MAX && previous <= starts[0];
}

static void read_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    offsets_job *job = argument;
    sc_range own = sc_part(job->call->problem->span + 1, job->tasks, (int64_t)task);
    if (own.count > 0 && !read_offsets(job->call, own, job->starts + own.first))
        job->call->refused = true;
    if (sc_keep_part(job->call, job->tasks, (int64_t)task))
        job->skips = true;
}

static void drop_skipped(const sc_call *call, int64_t *starts)
{
    const sc_problem *problem = call->problem;
    size_t size = sc_dtypes[problem->accumulator].size;
    uint32_t *sources = call->messages.sources;
    char *weights = call->messages.weights;
    int64_t kept = 0, heads = weights ? problem->form.heads : 0;
    for (int64_t s = 0; s < problem->span; s++) {
        int64_t i = starts[s], end = starts[s + 1];
        for (starts[s] = kept; i < end; i++) {
            for (int64_t head = 0, first = 0; head < heads; head++, first += problem->count)
                memmove(weights + (first + kept) * size, weights + (first + i) * size, size);
            sources[kept] = sources[i];
            kept += sources[i] != SC_SKIP;
        }
    }
    starts[problem->span] = kept;
}

static void prepare(sc_call *call)
{
    sc_segments segments = sc_segments_of(call);
    const sc_problem *problem = call->problem;
    int64_t items = problem->count + problem->span + 1;
    uint64_t traffic = items * (sizeof(int64_t) + sizeof(uint32_t));
    offsets_job job = {.call = call,
                       .starts = segments.starts,
                       .tasks = sc_tasks_for(call->compute, traffic, items)};
    *segments.count = problem->span;
    sc_run_tasks(call, job.tasks, read_part, &job);
    if (job.starts[problem->span] > problem->count)
        call->refused = true;
    if (job.skips && !call->refused)
        drop_skipped(call, job.starts);
}

const sc_mode sc_segments_mode = {"segments", NULL, measure, prepare, sc_fold_apply, NULL};
