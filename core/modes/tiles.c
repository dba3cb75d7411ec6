/*
 * "tiles": the index picks a row for each cell, and columns never meet. Walking down a column of
 * the target would touch a new line, often of one cache set, at every step. So a task copies a few
 * columns of every row side by side, applies their updates there, and copies them back.
 */
#include "modes/resolve.h"
#include "modes/stage.h"

enum { ROWS_AHEAD = 8, WIDEST = 64 };

/* The positions, taken apart. In these the index's step counts positions, as the keys lie. */
typedef struct tile_grid {
    sc_nest planes; /* every other axis */
    sc_axis steps;  /* the one along which keys repeat */
    sc_axis columns;
} tile_grid;

static tile_grid grid_of(const sc_problem *problem)
{
    const sc_nest *positions = &problem->form.positions;
    tile_grid grid = {.columns = *sc_nest_inner(positions)};
    int64_t stride = problem->count;
    for (int i = 0; i < positions->rank - 1; i++) {
        sc_axis axis = positions->axes[i];
        axis.step[SC_INDEX] = stride /= axis.size;
        if (axis.step[SC_TARGET] == 0)
            grid.steps = axis;
        else
            sc_nest_push(&grid.planes, axis);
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
    if (grid.columns.step[SC_TARGET] != 1 || grid.steps.size == 0)
        return false;
    int bits = narrowest_bits(problem);
    int64_t rows = problem->form.coordinates[0].size;
    return grid.columns.size >> bits > 0 && rows / 2 <= grid.steps.size &&
           rows <= machine->shared_cache / sc_stage_cell_size(problem) >> bits &&
           tile_count(&grid, bits) >= strategy->cores;
}

static void tune(sc_strategy *strategy, const sc_machine *machine)
{
    const sc_problem *problem = &strategy->problem;
    tile_grid grid = grid_of(problem);
    int64_t column_bytes = problem->form.coordinates[0].size * sc_stage_cell_size(problem);
    int bits = narrowest_bits(problem);
    while (2 << bits <= sc_min(WIDEST, grid.columns.size) &&
           column_bytes << (bits + 1) <= machine->core_cache &&
           tile_count(&grid, bits + 1) >= 4 * (int64_t)strategy->cores)
        bits++;
    strategy->tuning.tiles.width_bits = bits;
}

typedef struct tiles_job {
    const sc_call *call;
    uint32_t *rows; /* the index, checked */
    sc_slots stages;
    tile_grid grid;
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
    job.rows = sc_arena_take(&space->kept, problem->count, sizeof(uint32_t));
    job.stages = sc_arena_slots(&space->scratch, sc_min(space->cores, tiles), tile_cells(strategy),
                                sc_stage_cell_size(problem));
    return job;
}

static void measure(const sc_strategy *strategy, sc_space *space)
{
    carve(strategy, space);
}

/* Checks the index as that of a problem whose keys are the bare row numbers. */
static void prepare(sc_call *call)
{
    const sc_problem *whole = call->problem;
    sc_problem rows_only = *whole;
    rows_only.lanes = (sc_nest){1, {{.size = whole->count}}};
    rows_only.form.coordinates[0].step = 1;

    sc_space space = call->space;
    call->problem = &rows_only;
    sc_resolve_all(call, carve(call->strategy, &space).rows);
    call->problem = whole;
}

typedef struct staged_tile {
    sc_stage stage;
    int width_bits;
    int64_t width; /* less than 1 << width_bits in the last of a plane */
    int64_t offset[SC_ROLES];
} staged_tile;

static void for_each_row(const staged_tile *tile, void (*move)(const sc_stage *, int64_t, sc_range))
{
    const sc_call *call = tile->stage.call;
    sc_coordinate rows = call->problem->form.coordinates[0];
    int64_t size = call->problem->size;
    for (int64_t row = 0; row < rows.size; row++) {
        sc_range cells = {tile->offset[SC_TARGET] + row * rows.step, tile->width};
        if (row + ROWS_AHEAD < rows.size)
            sc_prefetch(call->target + (cells.first + ROWS_AHEAD * rows.step) * size,
                        tile->width * size);
        move(&tile->stage, row << tile->width_bits, cells);
    }
}

static void feed_steps(const tiles_job *job, const staged_tile *tile, sc_range steps)
{
    const sc_call *call = job->call;
    const int64_t *stride = job->grid.steps.step;
    int64_t size = call->problem->size, width = tile->width;
    uint32_t keys[SC_BLOCK];
    sc_block values;

    for (int64_t i = 0; i < steps.count; i++) {
        int64_t step = steps.first + i;
        const uint32_t *rows = job->rows + tile->offset[SC_INDEX] + step * stride[SC_INDEX];
        const char *from =
            call->values + (tile->offset[SC_VALUES] + step * stride[SC_VALUES]) * size;
        if (step + ROWS_AHEAD < job->grid.steps.size) {
            sc_prefetch(rows + ROWS_AHEAD * stride[SC_INDEX], width * sizeof *rows);
            sc_prefetch(from + ROWS_AHEAD * stride[SC_VALUES] * size, width * size);
        }
        call->kernels->tile_keys(keys + i * width, rows, tile->width_bits, width);
        sc_element_kernels(call)->copy(values.bytes + i * width * size, 1, from,
                                       job->grid.columns.step[SC_VALUES], width);
    }
    sc_stage_feed(&tile->stage,
                  &(sc_updates){keys, values.bytes, steps.count * width, keys, values.bytes});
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
        .width = sc_min(INT64_C(1) << bits, grid->columns.size - column)};
    for (sc_role role = 0; role < SC_ROLES; role++)
        tile.offset[role] = sc_nest_offset(&grid->planes, role, plane) +
                            column * (role == SC_VALUES ? grid->columns.step[role] : 1);

    for_each_row(&tile, sc_stage_load);
    for (sc_range rest = {0, grid->steps.size}; rest.count > 0;)
        feed_steps(job, &tile, sc_take(&rest, SC_BLOCK >> bits));
    for_each_row(&tile, sc_stage_store);
}

static void apply(sc_call *call)
{
    sc_space space = call->space;
    tiles_job job = carve(call->strategy, &space);
    job.call = call;
    sc_run_tasks(call, tile_count(&job.grid, call->strategy->tuning.tiles.width_bits), apply_tile,
                 &job);
}

const sc_mode sc_tiles_mode = {"tiles", tune, measure, prepare, apply};
