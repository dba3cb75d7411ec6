/*
 * "tiles": the index picks a row for each cell, and columns never meet. Walking down a column of
 * the target would touch a new line, often of one cache set, at every step. So a task copies a few
 * columns of every row side by side, applies their updates there, and copies them back.
 */
#include "engine/cut.h"
#include "engine/stage.h"

/* The positions, taken apart. */
typedef struct tile_grid {
    sc_nest planes; /* every other axis */
    sc_axis steps;  /* the one along which keys repeat */
    sc_axis columns;
} tile_grid;

static tile_grid grid_of(const sc_problem *problem)
{
    const sc_nest *positions = &problem->form.positions;
    tile_grid grid = {.columns = *sc_nest_inner(positions)};
    for (const sc_axis *axis = positions->axes; axis < sc_nest_inner(positions); axis++) {
        if (axis->step[SC_TARGET] == 0)
            grid.steps = *axis;
        else
            sc_nest_push(&grid.planes, *axis);
    }
    grid.planes = sc_nest_merged(&grid.planes);
    return grid;
}

static int64_t tile_count(const tile_grid *grid, int width_bits)
{
    return sc_nest_count(&grid->planes) * sc_ceil_div(grid->columns.size, INT64_C(1) << width_bits);
}

static int narrowest_bits(const sc_problem *problem)
{
    return sc_bits_for(SC_CACHE_LINE / problem->size);
}

bool sc_tiles_fit(const sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    tile_grid grid = grid_of(problem);
    if (problem->length > 1 || !sc_can_stage(problem) || grid.columns.step[SC_TARGET] != 1 ||
        grid.steps.size == 0)
        return false;
    int bits = narrowest_bits(problem);
    int64_t rows = problem->form.coordinates[0].size;
    if (strategy->cores <= SC_MOST_RANGES && grid.columns.size < SC_FEWEST_TILED_COLUMNS)
        return false;
    return grid.columns.size >> bits > 0 && rows / 2 <= grid.steps.size &&
           rows <= machine->shared_cache / sc_stage_row_size(problem) >> bits &&
           tile_count(&grid, bits) >= strategy->cores;
}

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    tile_grid grid = grid_of(problem);
    int64_t column_bytes = problem->form.coordinates[0].size * sc_stage_row_size(problem);
    int bits = narrowest_bits(problem);
    while (2 << bits <= sc_min(SC_WIDEST_TILE, grid.columns.size) &&
           column_bytes << (bits + 1) <= 2 * machine->core_cache &&
           tile_count(&grid, bits + 1) >= 4 * (int64_t)strategy->cores)
        bits++;
    strategy->tuning.tiles.width_bits = bits;
}

typedef struct tiles_job {
    const sc_call *call;
    uint32_t *keys; /* cells of the stage, tile after tile, and in a tile step after step */
    sc_slots stages;
    tile_grid grid;

    /* For the check pass. */
    sc_nest counter;
    uint32_t ramp[SC_WIDEST_TILE]; /* 0, 1, 2... */
} tiles_job;

static int64_t tile_cells(const sc_strategy *strategy)
{
    return strategy->problem.form.coordinates[0].size << strategy->tuning.tiles.width_bits;
}

static tiles_job carve(const sc_strategy *strategy, sc_space *space)
{
    const sc_problem *problem = &strategy->problem;
    tiles_job job = {.grid = grid_of(problem)};
    int64_t tiles = tile_count(&job.grid, strategy->tuning.tiles.width_bits);
    job.keys = sc_arena_take(&space->kept, problem->count, sizeof(uint32_t));
    job.stages = sc_arena_slots(&space->scratch, sc_min(space->cores, tiles), 1,
                                sc_stage_size(problem, tile_cells(strategy)));
    return job;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(strategy, space);
}

static tiles_job job_for(const sc_call *call)
{
    sc_space space = call->space;
    tiles_job job = carve(call->strategy, &space);
    job.call = call;
    return job;
}

/* Of the tile that starts at `column`; the last of a plane may be narrower. */
static int64_t width_at(const tiles_job *job, int64_t column)
{
    return sc_min(INT64_C(1) << job->call->strategy->tuning.tiles.width_bits,
                  job->grid.columns.size - column);
}

static uint32_t *keys_of(const tiles_job *job, int64_t plane, int64_t column)
{
    return job->keys + (plane * job->grid.columns.size + column) * job->grid.steps.size;
}

enum { PLANE, STEP, COLUMN };

/* A nest over the positions whose three offsets are a position's plane, step and column. */
static sc_nest counter_of(const sc_nest *positions)
{
    sc_nest counter = {.rank = positions->rank};
    int64_t planes = 1;
    for (int i = positions->rank - 1; i >= 0; i--) {
        sc_axis *axis = &counter.axes[i];
        axis->size = positions->axes[i].size;
        if (i == positions->rank - 1) {
            axis->step[COLUMN] = 1;
        } else if (positions->axes[i].step[SC_TARGET] == 0) {
            axis->step[STEP] = 1;
        } else {
            axis->step[PLANE] = planes;
            planes *= axis->size;
        }
    }
    return counter;
}

static void keep_by_tile(void *argument, sc_range positions, const uint32_t *keys)
{
    const tiles_job *job = argument;
    int64_t mask = (INT64_C(1) << job->call->strategy->tuning.tiles.width_bits) - 1;
    for (sc_strip row = sc_strips(&job->counter, positions, INT64_MAX); sc_next_strip(&row);) {
        for (sc_range rest = {row.offset[COLUMN], row.length}; rest.count > 0;) {
            int64_t within = rest.first & mask, column = rest.first - within;
            int64_t width = width_at(job, column), count = sc_take(&rest, width - within).count;
            uint32_t *to = keys_of(job, row.offset[PLANE], column) + row.offset[STEP] * width;
            sc_prefetch(sc_ahead(to, 2 * width * sizeof *to), width * sizeof *to);
            job->call->kernels->of[SC_UINT32].unpack(to + within, keys, job->ramp + within, 0,
                                                     count);
            keys += count;
        }
    }
}

/* Checks the index as that of a problem whose keys are the starts of the stage's rows. */
static void prepare(sc_call *call)
{
    const sc_problem *whole = call->problem;
    sc_problem rows_only = *whole;
    rows_only.form.coordinates[0].step = INT64_C(1) << call->strategy->tuning.tiles.width_bits;

    tiles_job job = job_for(call);
    job.counter = counter_of(&whole->form.positions);
    for (uint32_t i = 0; i < SC_WIDEST_TILE; i++)
        job.ramp[i] = i;
    call->problem = &rows_only;
    sc_resolve_all(call, keep_by_tile, &job);
    call->problem = whole;
}

typedef struct staged_tile {
    sc_stage stage;
    int width_bits;
    int64_t width;
    int64_t first_cell, first_value;
    const uint32_t *keys;
} staged_tile;

static void for_each_row(const staged_tile *tile, void (*move)(const sc_stage *, int64_t, sc_range))
{
    const sc_call *call = tile->stage.call;
    sc_coordinate rows = call->problem->form.coordinates[0];
    int64_t size = call->problem->size;
    for (int64_t row = 0; row < rows.size; row++) {
        sc_range cells = {tile->first_cell + row * rows.step, tile->width};
        if (row + SC_ROWS_AHEAD < rows.size)
            sc_prefetch(call->target + (cells.first + SC_ROWS_AHEAD * rows.step) * size,
                        tile->width * size);
        move(&tile->stage, row << tile->width_bits, cells);
    }
}

/* Collects the values of a few steps at a time, since one step is too little for a kernel call. */
static void feed_steps(const tiles_job *job, const staged_tile *tile)
{
    const sc_call *call = job->call;
    int64_t size = call->problem->size, across = job->grid.columns.step[SC_VALUES];
    int64_t down = job->grid.steps.step[SC_VALUES] * size, row_bytes = tile->width * size;
    const char *first = call->values + tile->first_value * size;
    for (sc_range rest = {0, job->grid.steps.size}; rest.count > 0;) {
        sc_range steps = sc_take(&rest, SC_TILE_CELLS_AT_ONCE / tile->width);
        sc_buffer buffer;
        for (int64_t i = 0; i < steps.count; i++) {
            const char *values = first + (steps.first + i) * down;
            sc_prefetch(sc_ahead(values, SC_ROWS_AHEAD * down), row_bytes);
            sc_element_kernels(call)->copy(buffer.bytes + i * row_bytes, 1, values, across,
                                           tile->width);
        }
        const uint32_t *keys = tile->keys + steps.first * tile->width;
        sc_stage_apply(&tile->stage,
                       &(sc_updates){.keys = keys,
                                     .values = buffer.bytes,
                                     .value_step = size,
                                     .count = steps.count * tile->width,
                                     .skips = call->problem->form.bounds == SC_BOUNDS_SKIP,
                                     .next_keys = {sc_ahead(keys, SC_READ_AHEAD), sizeof *keys},
                                     .next_values = &buffer});
    }
}

static void apply_tile(void *argument, size_t task, unsigned slot)
{
    const tiles_job *job = argument;
    const sc_strategy *strategy = job->call->strategy;
    const tile_grid *grid = &job->grid;
    int bits = strategy->tuning.tiles.width_bits;
    int64_t across = sc_ceil_div(grid->columns.size, INT64_C(1) << bits);
    int64_t plane = (int64_t)task / across, column = (int64_t)task % across << bits;

    staged_tile tile = {
        .stage = sc_stage_in(job->call, sc_slot(job->stages, slot), tile_cells(strategy)),
        .width_bits = bits,
        .width = width_at(job, column),
        .first_cell = sc_nest_offset(&grid->planes, SC_TARGET, plane) + column,
        .first_value = sc_nest_offset(&grid->planes, SC_VALUES, plane) +
                       column * grid->columns.step[SC_VALUES],
        .keys = keys_of(job, plane, column)};

    for_each_row(&tile, sc_stage_load);
    feed_steps(job, &tile);
    for_each_row(&tile, sc_stage_store);
}

static void apply(sc_call *call)
{
    tiles_job job = job_for(call);
    sc_run_tasks(call, tile_count(&job.grid, call->strategy->tuning.tiles.width_bits), apply_tile,
                 &job);
}

/* The index is dense, so few lines of the tiles will stay as they are. */
static void announce(sc_call *call, sc_writes *writes)
{
    tile_grid grid = grid_of(call->problem);
    sc_coordinate rows = call->problem->form.coordinates[0];
    int64_t size = call->problem->size;
    for (int64_t plane = 0; plane < sc_nest_count(&grid.planes); plane++) {
        int64_t first = sc_nest_offset(&grid.planes, SC_TARGET, plane);
        for (int64_t row = 0; row < rows.size; row++)
            sc_writes_add(writes, (first + row * rows.step) * size, grid.columns.size * size);
    }
}

const sc_mode sc_tiles_mode = {"tiles", tune, measure, prepare, apply, announce};
