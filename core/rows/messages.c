#include "rows/messages.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "plan/copy.h"
#include "rows/grouping.h"

/* What sorting a message costs, as bytes of traffic. */
enum { SORT_TRAFFIC = 96 };

static void measure_rows(sc_messages *messages, const sc_signature *signature)
{
    const sc_roles *roles = &messages->roles;
    sc_layout row = signature->inputs[roles->values];
    messages->dtype = row.dtype;
    messages->value_rows = row.shape[messages->axis];
    messages->rows = signature->output->shape[messages->axis];
    messages->count = roles->sources == SC_ABSENT ? messages->value_rows
                                                  : signature->inputs[roles->sources].shape[0];
    row.shape[messages->axis] = 1;
    uint64_t width = 1;
    for (int axis = 0; axis < row.rank; axis++)
        width = sc_saturating_mul(width, row.shape[axis]);
    messages->width = messages->rows > 0 ? (int64_t)width : 0; /* else it may be past all bounds */
}

static bool computes(const sc_messages *messages)
{
    sc_reduce reduce = messages->reduce;
    return messages->roles.weights != SC_ABSENT || reduce == SC_REDUCE_ADD ||
           reduce == SC_REDUCE_MUL || reduce == SC_REDUCE_MEAN;
}

void sc_messages_tile(sc_messages *messages, const sc_signature *signature, int passes,
                      sc_tiling *tiling)
{
    measure_rows(messages, signature);
    bool widens = sc_is_half(messages->dtype) && computes(messages);
    messages->accumulator = widens ? SC_FLOAT32 : messages->dtype;

    bool sorts = messages->roles.index != SC_ABSENT;
    int64_t written = signature->inplace ? sc_min(messages->rows, messages->count) : messages->rows;
    uint64_t cells = sc_saturating_mul(messages->count + passes * written, messages->width);
    messages->traffic =
        sc_saturating_add(sc_saturating_mul(cells, sc_dtypes[messages->dtype].size),
                          (messages->count + written) * (sorts ? SORT_TRAFFIC : sizeof(int64_t)));
    tiling->mode = "segments";
    tiling->cores = sc_cores_for(signature, messages->traffic);
    tiling->work = sc_saturating_mul(messages->count + (sorts ? 0 : messages->rows),
                                     sc_max(messages->width, 1));
    if (sorts)
        messages->sort = sc_sort_plan(
            messages->count, messages->rows + (messages->bounds == SC_BOUNDS_SKIP), tiling->cores);

    sc_arena kept = {0}, scratch = {0};
    sc_grouping_measure(messages, &kept, &scratch);
    messages->kept_at = scratch.used;
    tiling->cache_size = kept.used;
    tiling->workspace_size = sc_saturating_add(scratch.used, kept.used);
}
