#include "rows/unsorted.h"

#include "base/layout.h"
#include "engine/mode.h"
#include "rows/fold.h"

enum { MOST_CORES = 4, WIDEST_ROW = 32 };

/* A task owns runs of 2^RUN_BITS rows, so that two seldom write to one cache line. */
enum { RUN_BITS = 4 };

typedef struct unsorted_job {
    sc_folder folder;
    char *target;
    uint32_t tasks; /* a power of 2 */
} unsorted_job;

/* Some of a task's messages, each as a segment of its own. */
typedef struct taken {
    uint32_t rows[SC_KEY_BLOCK + SC_FOLD_AHEAD], sources[SC_KEY_BLOCK + SC_FOLD_AHEAD];
    uint32_t starts[SC_KEY_BLOCK + 1];
    float weights[SC_KEY_BLOCK];
} taken;

bool sc_unsorted_suits(const sc_compute *compute, const sc_messages *messages)
{
    const sc_signature *signature = compute->signature;
    const sc_machine *machine = signature->machine;
    /* A cache is there to keep the sorted order, and a watcher is told of each row once. */
    bool needs_order = compute->cache || (signature->inplace && compute->will_write);
    return !needs_order && messages->resumes && messages->reduce == SC_REDUCE_ADD &&
           messages->dtype == SC_FLOAT32 && messages->width <= WIDEST_ROW &&
           compute->tiling->cores <= MOST_CORES &&
           sc_layout_bytes(signature->output) <= machine->shared_cache;
}

static int64_t take_own(const unsorted_job *job, uint32_t task, sc_range block, taken *own)
{
    const sc_grouping list = *job->folder.grouping;
    const float *weights = (const void *)list.weights;
    uint32_t mask = job->tasks - 1;
    int64_t count = 0;
    for (int64_t i = block.first; i < block.first + block.count; i++) {
        uint32_t row = list.rows[i], source = list.sources[i];
        own->rows[count] = row;
        own->sources[count] = source;
        own->weights[count] = weights ? weights[i] : 1;
        count += ((row >> RUN_BITS & mask) == task) & (row != SC_SKIP) & (source != SC_SKIP);
    }
    memset(own->rows + count, 0, SC_FOLD_AHEAD * sizeof *own->rows);
    memset(own->sources + count, 0, SC_FOLD_AHEAD * sizeof *own->sources);
    return count;
}

static void apply_own(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const unsorted_job *job = argument;
    taken own;
    sc_grouping segments = {0, own.rows, own.starts, own.sources, (const char *)own.weights};
    sc_folder folder = job->folder;
    folder.grouping = &segments;
    for (uint32_t i = 0; i <= SC_KEY_BLOCK; i++)
        own.starts[i] = i;
    for (sc_range rest = {0, job->folder.grouping->count}; rest.count > 0;) {
        segments.count = take_own(job, (uint32_t)task, sc_take(&rest, SC_KEY_BLOCK), &own);
        sc_fold_segments(&folder, (sc_range){0, segments.count},
                         (sc_range){0, folder.messages->width}, job->target, own.rows);
    }
}

void sc_reduce_unsorted(const sc_compute *compute, const sc_messages *messages,
                        const sc_grouping *list)
{
    unsorted_job job = {sc_folder_of(compute, messages, list, compute->signature->output),
                        compute->output, 1};
    while (2 * job.tasks <= compute->tiling->cores)
        job.tasks *= 2;
    compute->parallel_for(compute, job.tasks, apply_own, &job);
}
