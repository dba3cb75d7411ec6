#include "rows/fold.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "engine/mode.h"

/* A kernel takes this many segments at a time, so that their rows stay in cache between pieces. */
enum { SEGMENTS_AT_ONCE = 64 };

/* Software prefetching covers the start of each row, and the hardware's takes over from there. */
enum { MESSAGES_AHEAD = 8, MOST_PREFETCHED = 512 };

static void choose_kernel(sc_folder *folder, bool rows_interleave)
{
    const sc_messages *messages = folder->messages;
    const sc_axis *inner = sc_nest_inner(&folder->row);
    bool adjacent =
        inner->size == 1 || (inner->step[SC_TARGET] == 1 && inner->step[SC_VALUES] == 1);
    bool orders = messages->reduce == SC_REDUCE_MAX || messages->reduce == SC_REDUCE_MIN;
    if ((adjacent || rows_interleave) && !(orders && folder->grouping->weights))
        folder->fold = folder->kernels->of[messages->dtype].fold[messages->reduce];
    bool is_direct = folder->fold && folder->dtype == messages->accumulator;
    folder->longest = folder->fold && !adjacent ? 1
                      : is_direct               ? INT64_MAX
                                                : SC_BUFFER / sc_dtypes[messages->accumulator].size;
}

sc_folder sc_folder_of(const sc_compute *compute, const sc_messages *messages,
                       const sc_grouping *grouping, const sc_layout *target)
{
    const sc_machine *machine = compute->signature->machine;
    int axis = messages->axis;
    sc_layout values = compute->signature->inputs[messages->roles.values], row = *target;
    if (messages->value_rows == 0) /* The strides of an empty tensor were never checked. */
        memset(values.strides, 0, sizeof values.strides);
    row.shape[axis] = 1;
    sc_folder folder = {.messages = messages,
                        .grouping = grouping,
                        .kernels = machine->kernels,
                        .values = compute->inputs[messages->roles.values],
                        .dtype = target->dtype,
                        .row = sc_nest_of(&row, &values),
                        .cell_step = target->strides[axis] * sc_dtype_size(target->dtype),
                        .value_step = values.strides[axis] * sc_dtype_size(values.dtype)};
    choose_kernel(&folder, values.strides[axis] < sc_nest_inner(&folder.row)->step[SC_VALUES]);
    return folder;
}

static void take_mean(const sc_folder *folder, void *total, int64_t count, int64_t length)
{
    const sc_dtype_info *wide = &sc_dtypes[folder->messages->accumulator];
    if (folder->messages->reduce == SC_REDUCE_MEAN && count > 0)
        folder->kernels->of[wide->part].divide(total, count + folder->messages->resumes,
                                               length * wide->size / sc_dtypes[wide->part].size);
}

static char *cells_of(const sc_fold *all, size_t segment)
{
    return all->cells + (all->rows ? all->rows[segment] : segment) * all->cell_step;
}

/* The general way, a message at a time */

typedef struct buffers {
    sc_buffer total, collected, widened, weighed;
} buffers;

/* `length` cells, `step` apart, side by side in the accumulator's dtype. */
static const char *read_cells(const sc_folder *folder, sc_dtype dtype, const char *cells,
                              int64_t step, int64_t length, buffers *room)
{
    const sc_dtype_kernels *kernels = &folder->kernels->of[dtype];
    if (step != 1 && length > 1) {
        kernels->copy(room->collected.bytes, 1, cells, step, length);
        cells = room->collected.bytes;
    }
    if (dtype == folder->messages->accumulator)
        return cells;
    kernels->widen((void *)room->widened.bytes, cells, length);
    return room->widened.bytes;
}

static void write_cells(const sc_folder *folder, char *cells, const char *result, int64_t length,
                        buffers *room)
{
    const sc_dtype_kernels *kernels = &folder->kernels->of[folder->dtype];
    if (folder->dtype != folder->messages->accumulator) {
        memset(room->collected.bytes, 0, length * sc_dtypes[folder->dtype].size);
        kernels->narrow(room->collected.bytes, (const void *)result, length);
        result = room->collected.bytes;
    }
    kernels->copy(cells, sc_nest_inner(&folder->row)->step[SC_TARGET], result, 1, length);
}

static const char *read_message(const sc_folder *folder, const sc_fold *all, size_t i,
                                int64_t length, buffers *room)
{
    const sc_messages *messages = folder->messages;
    const sc_dtype_kernels *wide = &folder->kernels->of[messages->accumulator];
    sc_prefetch(sc_ahead(all->values, all->sources[i + MESSAGES_AHEAD] * all->value_step),
                sc_min(length * sc_dtypes[messages->dtype].size, MOST_PREFETCHED));
    const char *message =
        read_cells(folder, messages->dtype, all->values + all->sources[i] * all->value_step,
                   sc_nest_inner(&folder->row)->step[SC_VALUES], length, room);
    if (!folder->grouping->weights)
        return message;
    wide->copy(room->weighed.bytes, 1, all->weights + i * all->weight_step, 0, length);
    wide->reduce[SC_REDUCE_MUL].row(room->weighed.bytes, message, all->size);
    return room->weighed.bytes;
}

static void fold_one_by_one(const sc_folder *folder, const sc_fold *all, int64_t length)
{
    const sc_messages *messages = folder->messages;
    const sc_reducer *reducer =
        &folder->kernels->of[messages->accumulator].reduce[messages->reduce];
    int64_t step = sc_nest_inner(&folder->row)->step[SC_TARGET];
    buffers room;
    char *total = room.total.bytes;
    for (size_t s = 0; s < all->count; s++) {
        size_t first = all->starts[s], end = all->starts[s + 1];
        char *cells = cells_of(all, s);
        if (all->resumes)
            memcpy(total, read_cells(folder, folder->dtype, cells, step, length, &room), all->size);
        else if (first == end)
            memset(total, 0, all->size);
        for (size_t i = first; i < end; i++) {
            const char *message = read_message(folder, all, i, length, &room);
            bool replaces = i == first && !all->resumes;
            if (replaces)
                memcpy(total, message, all->size);
            if (!replaces ||
                messages->dtype == SC_BOOL) /* Reduced with itself, it becomes 0 or 1. */
                reducer->row(total, message, all->size);
        }
        take_mean(folder, total, (int64_t)(end - first), length);
        write_cells(folder, cells, total, length, &room);
    }
}

/* By a kernel */

static void fold_directly(const sc_folder *folder, const sc_fold *all, int64_t length)
{
    folder->fold(all);
    for (size_t s = 0; folder->messages->reduce == SC_REDUCE_MEAN && s < all->count; s++)
        take_mean(folder, cells_of(all, s), all->starts[s + 1] - all->starts[s], length);
}

/* For a 16-bit target, whose totals pass through a buffer. */
static void fold_widened(const sc_folder *folder, const sc_fold *all, int64_t length)
{
    buffers room;
    sc_fold wide = *all;
    wide.cells = room.total.bytes;
    wide.cell_step = all->size;
    wide.rows = NULL;
    bool adjacent = !all->rows && sc_nest_inner(&folder->row)->step[SC_TARGET] == 1 &&
                    (int64_t)all->cell_step == length * sc_dtypes[folder->dtype].size;
    for (sc_range rest = {0, (int64_t)all->count}; rest.count > 0;) {
        sc_range batch = sc_take(&rest, (int64_t)(SC_BUFFER / all->size));
        wide.starts = all->starts + batch.first;
        wide.count = batch.count;
        for (size_t s = 0; all->resumes && s < wide.count; s++)
            folder->kernels->of[folder->dtype].widen((void *)cells_of(&wide, s),
                                                     cells_of(all, batch.first + s), length);
        fold_directly(folder, &wide, length);
        int64_t at_once = adjacent ? batch.count : 1;
        for (int64_t s = 0; s < batch.count; s += at_once)
            write_cells(folder, cells_of(all, batch.first + s), cells_of(&wide, s),
                        at_once * length, &room);
    }
}

/* Either way */

static void fold_batch(const sc_folder *folder, const sc_fold *all, int64_t length)
{
    if (!folder->fold)
        fold_one_by_one(folder, all, length);
    else if (folder->dtype == folder->messages->accumulator)
        fold_directly(folder, all, length);
    else
        fold_widened(folder, all, length);
}

void sc_fold_segments(const sc_folder *folder, sc_range segments, sc_range cells, char *target,
                      const uint32_t *rows)
{
    static const float one = 1;
    static const double wide_one = 1;
    const sc_messages *messages = folder->messages;
    const sc_grouping *grouping = folder->grouping;
    size_t wide_size = sc_dtypes[messages->accumulator].size;
    const void *unit = messages->dtype == SC_FLOAT64 ? (const void *)&wide_one : &one;
    sc_fold all = {.cell_step = folder->cell_step,
                   .resumes = messages->resumes,
                   .value_step = folder->value_step,
                   .sources = grouping->sources,
                   .weights = grouping->weights ? grouping->weights : unit,
                   .weight_step = grouping->weights ? wide_size : 0};

    for (sc_strip strip = sc_strips(&folder->row, cells, folder->longest); sc_next_strip(&strip);) {
        char *first = target + strip.offset[SC_TARGET] * sc_dtypes[folder->dtype].size;
        all.values =
            sc_ahead(folder->values, strip.offset[SC_VALUES] * sc_dtypes[messages->dtype].size);
        all.size = strip.length * wide_size;
        for (sc_range rest = {0, segments.count}; rest.count > 0;) {
            sc_range batch = sc_take(&rest, SEGMENTS_AT_ONCE);
            all.cells = rows ? first : first + batch.first * folder->cell_step;
            all.rows = rows ? rows + batch.first : NULL;
            all.starts = grouping->starts + segments.first + batch.first;
            all.count = batch.count;
            fold_batch(folder, &all, strip.length);
        }
    }
}
