#include "rows/reduce.h"

#include "base/dtype.h"
#include "engine/mode.h"
#include "plan/copy.h"
#include "rows/fold.h"
#include "rows/unsorted.h"

typedef struct reduce_job {
    sc_folder folder;
    char *target;
    int64_t parts, pieces; /* of the segments, and of each row */
} reduce_job;

static void reduce_part(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const reduce_job *job = argument;
    const sc_grouping *grouping = job->folder.grouping;
    sc_range segments = sc_grouping_part(grouping, job->parts, (int64_t)task / job->pieces);
    sc_range cells = sc_part(job->folder.messages->width, job->pieces, (int64_t)task % job->pieces);
    if (grouping->rows)
        sc_fold_segments(&job->folder, segments, cells, job->target,
                         grouping->rows + segments.first);
    else
        sc_fold_segments(&job->folder, segments, cells,
                         job->target + segments.first * job->folder.cell_step, NULL);
}

static void reduce_all(const sc_compute *compute, const sc_messages *messages,
                       const sc_grouping *grouping)
{
    reduce_job job = {sc_folder_of(compute, messages, grouping, compute->signature->output),
                      compute->output, sc_tasks_for(compute, messages->traffic, grouping->count),
                      1};
    /* Too few segments for the cores are cut across their rows. */
    int64_t lines = messages->width * sc_dtypes[messages->dtype].size / SC_CACHE_LINE;
    job.pieces = sc_clamp(sc_ceil_div(compute->tiling->cores, job.parts), 1, sc_max(lines, 1));
    compute->parallel_for(compute, job.parts * job.pieces, reduce_part, &job);
}

sc_status sc_reduce_messages(const sc_compute *compute, sc_error *error)
{
    const sc_signature *signature = compute->signature;
    const sc_messages *messages = compute->tiling->state;
    sc_grouping grouping;
    bool unsorted = sc_unsorted_suits(compute, messages);
    sc_status status =
        (unsorted ? sc_list_messages : sc_group)(compute, messages, &grouping, error);
    if (status != SC_OK)
        return status;

    int target = messages->roles.target;
    if (signature->inplace)
        sc_grouping_announce(&grouping, compute, signature->output, messages->axis);
    else
        sc_will_write_all(compute, signature->output);
    if (!signature->inplace && target != SC_ABSENT)
        sc_copy(compute, compute->output, signature->output, compute->inputs[target],
                &signature->inputs[target]);
    if (grouping.count > 0 && messages->width > 0)
        (unsorted ? sc_reduce_unsorted : reduce_all)(compute, messages, &grouping);
    return SC_OK;
}
