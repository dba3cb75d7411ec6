#include "engine/slices.h"

#include "base/dtype.h"

#include <string.h>

/* Software prefetching covers the start of each row, and the hardware's takes over from there. */
enum { BYTES_AHEAD = 2048, MOST_AHEAD = 16, MOST_PREFETCHED = 512, SHORTEST_STREAM = 256 };

/* One strip of every slice, which is called a row here. */
typedef struct row_set {
    const sc_call *call;
    const sc_move *end;
    char *target, *values;
    int64_t key_bytes, size;
    int64_t length;
    int64_t target_step, values_step;
    int64_t ahead, prefetched;
} row_set;

static row_set rows_of(const sc_call *call, const sc_strip *strip, const sc_move *end)
{
    const sc_problem *problem = call->problem;
    const int64_t *step = sc_nest_inner(&problem->form.slice)->step;
    int64_t size = problem->size, bytes = strip->length * size;
    bool single = strip->length == 1;
    return (row_set){.call = call,
                     .end = end,
                     .target =
                         problem->span ? call->target + strip->offset[SC_TARGET] * size : NULL,
                     .values = call->values + strip->offset[SC_VALUES] * size,
                     .key_bytes = problem->unit * size,
                     .size = size,
                     .length = strip->length,
                     .target_step = single ? 1 : step[SC_TARGET],
                     .values_step = single ? 1 : step[SC_VALUES],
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

static bool are_contiguous(const row_set *rows)
{
    return rows->target_step == 1 && rows->values_step == 1;
}

/* A row seldom starts on a line, and then it ends on one more. */
static inline size_t bytes_to_prefetch(const row_set *rows, const char *row)
{
    return rows->prefetched + (uintptr_t)row % SC_CACHE_LINE;
}

static const sc_move *later_move(const row_set *rows, const sc_move *move)
{
    return rows->end - move > rows->ahead ? move + rows->ahead : move;
}

static inline void prefetch_after(const row_set *rows, const sc_move *move)
{
    const sc_move *later = later_move(rows, move);
    const char *cells = target_row(rows, later), *values = values_row(rows, later);
    if (later->key != move->key)
        sc_prefetch(cells, bytes_to_prefetch(rows, cells));
    sc_prefetch_once(values, bytes_to_prefetch(rows, values));
}

/* Whether the rows are long, and together more than the cache would keep until they are read. */
static bool should_stream(const row_set *rows)
{
    const sc_problem *problem = rows->call->problem;
    int64_t slices = problem->form.gathers ? problem->count : sc_min(problem->count, problem->span);
    return are_contiguous(rows) && rows->length * rows->size >= SHORTEST_STREAM &&
           slices > rows->call->machine->shared_cache / 4 / problem->size / problem->length;
}

static void stream_rows(const row_set *rows, const sc_move *move)
{
    const sc_kernels *kernels = rows->call->kernels;
    for (; move < rows->end; move++) {
        const sc_move *later = later_move(rows, move);
        kernels->stream(target_row(rows, move), values_row(rows, move), rows->length * rows->size,
                        values_row(rows, later));
    }
    kernels->fence();
}

static void reduce_rows(const row_set *shared, const sc_move *move)
{
    const row_set rows = *shared; /* which the kernel, unlike `shared`, is known not to change */
    void (*reduce)(void *, const void *, size_t) = sc_reducer_of(rows.call)->row;
    for (; move < rows.end; move++) {
        prefetch_after(&rows, move);
        reduce(target_row(&rows, move), values_row(&rows, move), rows.length);
    }
}

/* A row on its way to being contiguous and of the accumulator's dtype. */
typedef struct operand {
    sc_block packed, wide;
} operand;

static void *packed(const row_set *rows, char *row, int64_t step, operand *buffers)
{
    if (step == 1)
        return row;
    sc_element_kernels(rows->call)->copy(buffers->packed.bytes, 1, row, step, rows->length);
    return buffers->packed.bytes;
}

static void *widened(const row_set *rows, void *row, operand *buffers)
{
    void *wide = buffers->wide.bytes;
    if (rows->call->problem->accumulator == rows->call->problem->dtype)
        return row;
    sc_element_kernels(rows->call)->widen(wide, row, rows->length);
    return wide;
}

/* Applies the moves that share the first one's key, and returns the next. */
static const sc_move *fold_segment(const row_set *rows, const sc_move *first)
{
    const sc_call *call = rows->call;
    const sc_problem *problem = call->problem;
    operand cell_buffers, value_buffers;
    void *cells = packed(rows, target_row(rows, first), rows->target_step, &cell_buffers);
    void *total = widened(rows, cells, &cell_buffers);

    const sc_move *move = first;
    for (; move < rows->end && move->key == first->key; move++) {
        prefetch_after(rows, move);
        void *values = packed(rows, values_row(rows, move), rows->values_step, &value_buffers);
        values = widened(rows, values, &value_buffers);
        bool replaces = move == first && problem->counted && !problem->form.include_self;
        if (replaces)
            memcpy(total, values, rows->length * sc_dtypes[problem->accumulator].size);
        if (!replaces || problem->dtype == SC_BOOL) /* Reduced with itself, it becomes 0 or 1. */
            sc_reducer_of(call)->row(total, values, rows->length);
    }

    if (problem->form.reduce == SC_REDUCE_MEAN)
        call->kernels->of[problem->accumulator].divide(
            total, move - first + problem->form.include_self, rows->length);
    if (total != cells)
        sc_element_kernels(call)->narrow(cells, total, rows->length);
    if (rows->target_step != 1)
        sc_element_kernels(call)->copy(target_row(rows, first), rows->target_step, cells, 1,
                                       rows->length);
    return move;
}

void sc_scatter_slices(const sc_call *call, const sc_move *moves, int64_t count, sc_range elements)
{
    const sc_problem *problem = call->problem;
    const sc_nest *slice = &problem->form.slice;
    const int64_t *step = sc_nest_inner(slice)->step;
    bool plain = !problem->stateful && step[SC_TARGET] == 1 && step[SC_VALUES] == 1;
    int64_t longest =
        plain ? INT64_MAX : (int64_t)sizeof(sc_block) / sc_dtypes[problem->accumulator].size;

    for (sc_strip strip = sc_strips(slice, elements, longest); sc_next_strip(&strip);) {
        row_set rows = rows_of(call, &strip, moves + count);
        if (!plain)
            for (const sc_move *move = moves; move < rows.end;)
                move = fold_segment(&rows, move);
        else if (problem->form.reduce == SC_REDUCE_NONE && should_stream(&rows))
            stream_rows(&rows, moves);
        else
            reduce_rows(&rows, moves);
    }
}

void sc_scatter_positions(const sc_call *call, const uint32_t *keys, sc_range positions,
                          sc_range elements)
{
    while (positions.count > 0) {
        sc_range block = sc_take(&positions, SC_BLOCK);
        int64_t offsets[SC_BLOCK], count = 0;
        sc_move moves[SC_BLOCK];
        sc_nest_offsets(&call->problem->values, SC_VALUES, block, offsets);
        for (int64_t i = 0; i < block.count; i++)
            if (keys[block.first + i] != SC_SKIP)
                moves[count++] = (sc_move){keys[block.first + i], offsets[i]};
        sc_scatter_slices(call, moves, count, elements);
    }
}

void sc_batch_add(sc_batch *batch, const uint32_t *keys, int64_t first, const uint16_t *order,
                  int64_t count)
{
    const sc_nest values = batch->call->problem->values; /* which the stores cannot change */
    for (sc_range rest = {0, count}; rest.count > 0;) {
        sc_range part = sc_take(&rest, SC_BLOCK - batch->count);
        sc_move *move = batch->moves + batch->count;
        for (int64_t i = part.first; i < rest.first; i++)
            *move++ = (sc_move){keys[i], sc_nest_offset(&values, SC_VALUES, first + order[i])};
        if ((batch->count += part.count) == SC_BLOCK)
            sc_batch_flush(batch);
    }
}

static void gather_rows(const row_set *rows, const sc_move *move)
{
    static const _Alignas(SC_LARGEST_ELEMENT) char zero[SC_LARGEST_ELEMENT];
    const sc_kernels *kernels = rows->call->kernels;
    const sc_dtype_kernels *elements = sc_element_kernels(rows->call);
    bool streaming = should_stream(rows);
    for (; move < rows->end; move++) {
        char *to = values_row(rows, move);
        const sc_move *later = later_move(rows, move);
        const char *next = later->key < 0 ? to : target_row(rows, later);
        if (move->key < 0) {
            elements->copy(to, rows->values_step, zero, 0, rows->length);
        } else if (streaming) {
            kernels->stream(to, target_row(rows, move), rows->length * rows->size, next);
        } else {
            sc_prefetch(next, bytes_to_prefetch(rows, next));
            elements->copy(to, rows->values_step, target_row(rows, move), rows->target_step,
                           rows->length);
        }
    }
    if (streaming)
        kernels->fence();
}

void sc_gather_slices(const sc_call *call, const sc_move *moves, int64_t count, sc_range elements)
{
    const sc_nest *slice = &call->problem->form.slice;
    for (sc_strip strip = sc_strips(slice, elements, INT64_MAX); sc_next_strip(&strip);) {
        row_set rows = rows_of(call, &strip, moves + count);
        gather_rows(&rows, moves);
    }
}

int64_t sc_most_pieces(const sc_problem *problem)
{
    return sc_max(1, problem->length / (SC_CACHE_LINE / problem->size));
}

sc_range sc_piece(const sc_problem *problem, int64_t pieces, int64_t piece)
{
    int64_t line = SC_CACHE_LINE / problem->size;
    sc_range lines = sc_part(sc_most_pieces(problem), pieces, piece);
    int64_t first = lines.first * line;
    return (sc_range){first, piece == pieces - 1 ? problem->length - first : lines.count * line};
}
