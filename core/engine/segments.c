#include "engine/segments.h"

#include "base/dtype.h"

/* Software prefetching covers the start of each row, and the hardware's takes over from there. */
enum { BYTES_AHEAD = 2048, MOST_AHEAD = 16, MOST_PREFETCHED = 512 };

/* The same few cells of every row. */
typedef struct row_set {
    const sc_call *call;
    const sc_move *end;
    char *target, *values;
    int64_t key_bytes, size, length;
    int64_t ahead, prefetched;
} row_set;

static row_set rows_of(const sc_call *call, sc_range cells, const sc_move *end)
{
    const sc_problem *problem = call->problem;
    int64_t size = problem->size, bytes = cells.count * size;
    return (row_set){.call = call,
                     .end = end,
                     .target = call->target + cells.first * size,
                     .values = call->values + cells.first * problem->value_step * size,
                     .key_bytes = sc_key_bytes(problem),
                     .size = size,
                     .length = cells.count,
                     .ahead = sc_clamp(BYTES_AHEAD / bytes, 1, MOST_AHEAD),
                     .prefetched = sc_min(bytes, MOST_PREFETCHED)};
}

static char *target_row(const row_set *rows, const sc_move *move)
{
    return rows->target + move->key * rows->key_bytes;
}

static char *values_row(const row_set *rows, const sc_move *move)
{
    return rows->values + move->values * rows->size;
}

/* A row seldom starts on a line, and then it ends on one more. */
static inline size_t bytes_to_prefetch(const row_set *rows, const char *row)
{
    return rows->prefetched + (uintptr_t)row % SC_CACHE_LINE;
}

static inline void prefetch_after(const row_set *rows, const sc_move *move)
{
    const sc_move *later = rows->end - move > rows->ahead ? move + rows->ahead : move;
    const char *cells = target_row(rows, later), *values = values_row(rows, later);
    if (later->key != move->key)
        sc_prefetch(cells, bytes_to_prefetch(rows, cells));
    sc_prefetch_once(values, bytes_to_prefetch(rows, values));
}

static void reduce_rows(const row_set *shared, const sc_move *move)
{
    const row_set rows = *shared; /* which the kernel, unlike `shared`, is known not to change */
    void (*reduce)(char *, const char *, size_t) = sc_reducer_of(rows.call)->row;
    for (; move < rows.end; move++) {
        prefetch_after(&rows, move);
        reduce(target_row(&rows, move), values_row(&rows, move), rows.length * rows.size);
    }
}

static char *adjacent(const row_set *rows, char *values, sc_buffer *buffer)
{
    int64_t step = rows->call->problem->value_step;
    if (step == 1)
        return values;
    sc_element_kernels(rows->call)->copy(buffer->bytes, 1, values, step, rows->length);
    return buffer->bytes;
}

static char *widened(const row_set *rows, char *row, sc_buffer *buffer)
{
    if (rows->call->problem->accumulator == rows->call->problem->dtype)
        return row;
    sc_element_kernels(rows->call)->widen((void *)buffer->bytes, row, rows->length);
    return buffer->bytes;
}

/* Applies the moves that share the first one's key, and returns the next. */
static const sc_move *fold_segment(const row_set *rows, const sc_move *first)
{
    const sc_call *call = rows->call;
    const sc_problem *problem = call->problem;
    const sc_dtype_info *wide = &sc_dtypes[problem->accumulator];
    sc_buffer wide_cells, collected, wide_values;
    char *cells = target_row(rows, first), *total = widened(rows, cells, &wide_cells);
    size_t bytes = rows->length * wide->size;

    const sc_move *move = first;
    for (; move < rows->end && move->key == first->key; move++) {
        prefetch_after(rows, move);
        char *values =
            widened(rows, adjacent(rows, values_row(rows, move), &collected), &wide_values);
        bool replaces = move == first && problem->counted && !problem->form.include_self;
        if (replaces)
            memcpy(total, values, bytes);
        if (!replaces || problem->dtype == SC_BOOL) /* Reduced with itself, it becomes 0 or 1. */
            sc_reducer_of(call)->row(total, values, bytes);
    }

    if (problem->form.reduce == SC_REDUCE_MEAN)
        call->kernels->of[wide->part].divide(total, move - first + problem->form.include_self,
                                             bytes / sc_dtypes[wide->part].size);
    if (total != cells)
        sc_element_kernels(call)->narrow(cells, (void *)total, rows->length);
    return move;
}

void sc_apply_segments(const sc_call *call, const sc_move *moves, int64_t count, sc_range cells)
{
    const sc_problem *problem = call->problem;
    bool plain = !problem->stateful && problem->value_step == 1;
    int64_t longest = plain ? cells.count : SC_BUFFER / sc_dtypes[problem->accumulator].size;
    while (cells.count > 0) {
        row_set rows = rows_of(call, sc_take(&cells, longest), moves + count);
        if (plain)
            reduce_rows(&rows, moves);
        else
            for (const sc_move *move = moves; move < rows.end;)
                move = fold_segment(&rows, move);
    }
}
