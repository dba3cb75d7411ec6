#include "engine/feed.h"

#include "engine/messages.h"
#include "engine/values.h"
#include "engine/walk.h"

/*
 * Adds the float32 messages of the positions first + places[i], or without places first + i. Each
 * is a segment of its own, and those that are skipped are dropped without a branch.
 */
static void feed_messages(const sc_stage *stage, int64_t first, const uint16_t *places,
                          const uint32_t *keys, int64_t count)
{
    const sc_call *call = stage->call;
    const uint32_t *all_sources = call->messages.sources + first;
    const float *all_weights = (const void *)sc_weights_of(call);
    int64_t rows[SC_KEY_BLOCK + SC_FOLD_AHEAD], starts[SC_KEY_BLOCK + 1];
    uint32_t sources[SC_KEY_BLOCK + SC_FOLD_AHEAD];
    float weights[SC_KEY_BLOCK];
    sc_fold fold = {.cells = stage->rows,
                    .cell_step = stage->step,
                    .rows = rows,
                    .starts = starts,
                    .resumes = true,
                    .values = sc_ahead(call->values, stage->cells.first * sizeof(float)),
                    .value_step = call->problem->form.source.step * sizeof(float),
                    .sources = sources,
                    .weights = all_weights ? (const char *)weights : NULL,
                    .length = stage->cells.count};
    for (int64_t i = 0, most = sc_min(count, SC_KEY_BLOCK); i <= most; i++)
        starts[i] = i;
    for (sc_range rest = {0, count}; rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_KEY_BLOCK);
        size_t kept = 0;
        for (int64_t i = block.first; i < block.first + block.count; i++) {
            int64_t place = places ? places[i] : i;
            uint32_t key = keys[i], source = all_sources[place];
            rows[kept] = key;
            sources[kept] = source;
            weights[kept] = all_weights ? all_weights[first + place] : 1;
            kept += (key != SC_SKIP) & (source != SC_SKIP);
        }
        memset(rows + kept, 0, SC_FOLD_AHEAD * sizeof *rows);
        memset(sources + kept, 0, SC_FOLD_AHEAD * sizeof *sources);
        fold.count = kept;
        call->kernels->of[SC_FLOAT32].fold[SC_REDUCE_ADD](&fold);
    }
}

/* The stage, cut down to as many of its next cells as a buffer of values can hold. */
static sc_stage take_cells(const sc_stage *stage, sc_range *rest)
{
    const sc_problem *problem = stage->call->problem;
    sc_stage part = *stage;
    part.cells =
        sc_take(rest, sc_values_are_direct(problem) ? INT64_MAX : SC_BUFFER / problem->size);
    part.rows += (part.cells.first - stage->cells.first) * problem->size;
    return part;
}

void sc_feed_range(const sc_stage *stage, sc_range positions, const uint32_t *keys, bool skips,
                   sc_upcoming next_keys)
{
    if (stage->call->problem->form.has_messages) {
        feed_messages(stage, positions.first, NULL, keys, positions.count);
        return;
    }
    for (sc_range cells = stage->cells; cells.count > 0;) {
        sc_stage part = take_cells(stage, &cells);
        for (sc_range rest = positions; rest.count > 0;) {
            sc_buffer buffer;
            sc_values values = sc_take_values(stage->call, &rest, part.cells, &buffer);
            int64_t done = values.positions.first - positions.first;
            sc_load_values(stage->call, &values);
            sc_stage_apply(
                &part, &(sc_updates){.keys = keys + done,
                                     .values = values.first,
                                     .value_step = values.step,
                                     .count = values.positions.count,
                                     .skips = skips,
                                     .next_keys = {sc_ahead(next_keys.first, done * next_keys.size),
                                                   next_keys.size},
                                     .next_cells = sc_cells_after(stage, values.positions.first),
                                     .next_values = sc_ahead(values.first, SC_READ_AHEAD)});
        }
    }
}

void sc_feed(sc_call *call, const sc_stage *stage, sc_range positions, sc_keys keys)
{
    while (!call->refused) {
        if (!keys.packed)
            sc_walk_on(stage, &positions, false);
        if (positions.count == 0)
            return;
        sc_range block = sc_take(&positions, SC_KEY_BLOCK);
        uint32_t buffer[SC_KEY_BLOCK];
        sc_upcoming next;
        const uint32_t *whole = sc_keys_read(call, keys, block, buffer, &next);
        if (call->refused)
            return;
        sc_feed_range(stage, block, whole, call->problem->form.bounds == SC_BOUNDS_SKIP, next);
    }
}

void sc_feed_places(const sc_stage *stage, int64_t first, const uint16_t *places,
                    const uint32_t *keys, int64_t count, sc_upcoming next_keys,
                    const void *next_places)
{
    const sc_call *call = stage->call;
    const sc_problem *problem = call->problem;
    if (problem->form.has_messages) {
        feed_messages(stage, first, places, keys, count);
        return;
    }
    if (sc_values_are_shared(problem)) {
        sc_feed_range(stage, (sc_range){first, count}, keys, false, next_keys);
        return;
    }
    if (problem->values.rank > 1 || problem->value_step != 1) {
        for (int64_t i = 0; i < count; i++)
            sc_feed_range(stage, (sc_range){first + places[i], 1}, keys + i, false, next_keys);
        return;
    }

    int64_t step = problem->values.axes[0].step[SC_VALUES] * problem->size;
    const char *values = call->values + first * step + stage->cells.first * problem->size;
    sc_stage_apply(stage, &(sc_updates){.keys = keys,
                                        .places = places,
                                        .values = values,
                                        .value_step = step,
                                        .count = count,
                                        .next_keys = next_keys,
                                        .next_values = next_places});
}
