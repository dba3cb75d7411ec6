#include "engine/fold.h"

#include "base/dtype.h"
#include "engine/mean.h"

_Static_assert(2 * SC_ROWS_AHEAD <= SC_FOLD_AHEAD, "the lists have room to be read so far ahead");

static const sc_axis ONE_CELL = {1, {[SC_TARGET] = 1, [SC_VALUES] = 1}};

/* Whether a row of the target cannot take the totals where it lies. */
static bool needs_buffer(const sc_fold_plan *plan)
{
    return (plan->dtype != plan->call->problem->accumulator && !plan->kernel) ||
           plan->cells.step[SC_TARGET] != 1;
}

static void choose_kernel(sc_fold_plan *plan)
{
    const sc_problem *problem = plan->call->problem;
    const sc_form *form = &problem->form;
    bool orders = form->reduce == SC_REDUCE_MAX || form->reduce == SC_REDUCE_MIN;
    if ((orders && plan->weights) || plan->segments.high_sources)
        return;
    plan->kernel = sc_element_kernels(plan->call)->fold[form->reduce];
    if (!plan->kernel || plan->cells.step[SC_VALUES] == 1)
        return;
    /* Where the rows interleave, as along the last axis, it pays to take one cell at a time. */
    if (form->has_messages && form->source.step < plan->cells.step[SC_VALUES])
        plan->cells = ONE_CELL;
    else
        plan->kernel = NULL;
}

static void choose_sizes(sc_fold_plan *plan)
{
    const sc_problem *problem = plan->call->problem;
    int64_t cell = sc_dtypes[problem->accumulator].size;
    if (!plan->kernel || needs_buffer(plan) || problem->long_means)
        plan->cells.size = sc_min(plan->cells.size, SC_BUFFER / cell);
    plan->ahead = sc_clamp(SC_READ_AHEAD / problem->size / plan->cells.size, 1, SC_ROWS_AHEAD);

    /* Where rows are read and then worked on in turn, the next few should arrive meanwhile. */
    bool alternates =
        needs_buffer(plan) || (!plan->kernel && problem->form.reduce == SC_REDUCE_MEAN);
    plan->batch = alternates && problem->form.include_self ? plan->ahead : SC_SEGMENTS_AT_ONCE;
    if (needs_buffer(plan))
        plan->batch = sc_min(plan->batch, SC_BUFFER / cell / plan->cells.size);
}

sc_fold_plan sc_plan_fold(const sc_call *call, sc_segments segments, sc_dtype dtype)
{
    const sc_axis *inner = sc_nest_inner(&call->problem->form.slice);
    sc_fold_plan plan = {.call = call,
                         .segments = segments,
                         .weights = sc_weights_of(call),
                         .dtype = dtype,
                         .cell_step = call->problem->unit * sc_dtypes[dtype].size,
                         .cells = inner->size == 1 ? ONE_CELL : *inner};
    choose_kernel(&plan);
    choose_sizes(&plan);
    return plan;
}

static size_t size_of_totals(const sc_fold_plan *plan, const sc_fold *all)
{
    return all->length * sc_dtypes[plan->call->problem->accumulator].size;
}

static char *cells_of(const sc_fold *all, size_t segment)
{
    int64_t row = all->rows ? all->rows[segment] : (int64_t)segment;
    return (char *)sc_ahead(all->cells, row * all->cell_step);
}

/* Brings `length` cells, `step` apart, side by side into the accumulator's dtype. */
static void load_cells(const sc_fold_plan *plan, sc_dtype dtype, char *to, const char *cells,
                       int64_t step, size_t length)
{
    const sc_dtype_kernels *kernels = &plan->call->kernels->of[dtype];
    sc_buffer collected;
    if (dtype == plan->call->problem->accumulator) {
        kernels->copy(to, 1, cells, step, length);
        return;
    }
    if (step != 1)
        kernels->copy(collected.bytes, 1, cells, step, length);
    kernels->widen((void *)to, step != 1 ? collected.bytes : cells, length);
}

/* The reverse, into the target. */
static void store_cells(const sc_fold_plan *plan, char *cells, const char *totals, size_t length)
{
    const sc_problem *problem = plan->call->problem;
    const sc_dtype_kernels *kernels = &plan->call->kernels->of[plan->dtype];
    int64_t step = plan->cells.step[SC_TARGET];
    sc_buffer buffer;
    if (plan->dtype != problem->accumulator) {
        char *narrow = step == 1 ? cells : buffer.bytes;
        if (step != 1 || !problem->form.include_self) /* The kernel reads what it replaces. */
            memset(narrow, 0, length * sc_dtypes[plan->dtype].size);
        kernels->narrow(narrow, (const void *)totals, length);
        totals = narrow;
    }
    if (totals != cells)
        kernels->copy(cells, step, totals, 1, length);
}

/* Without a kernel, a message at a time */

static const char *values_of(const sc_fold_plan *plan, const sc_fold *all, int64_t i)
{
    uint64_t high = plan->segments.high_sources ? plan->segments.high_sources[i] : 0;
    uint64_t source = all->sources ? high << 32 | all->sources[i] : (uint64_t)i;
    return sc_ahead(all->values, source * all->value_step);
}

static bool needs_loading(const sc_fold_plan *plan)
{
    const sc_problem *problem = plan->call->problem;
    return problem->dtype != problem->accumulator || plan->cells.step[SC_VALUES] != 1;
}

static const char *read_message(const sc_fold_plan *plan, const sc_fold *all, int64_t i,
                                sc_buffer room[2])
{
    const sc_problem *problem = plan->call->problem;
    const sc_dtype_kernels *wide = &plan->call->kernels->of[problem->accumulator];
    const char *message = values_of(plan, all, i);
    if (needs_loading(plan)) {
        load_cells(plan, problem->dtype, room[0].bytes, message, plan->cells.step[SC_VALUES],
                   all->length);
        message = room[0].bytes;
    }
    if (!all->weights)
        return message;
    wide->copy(room[1].bytes, 1, all->weights + i * sc_dtypes[problem->accumulator].size, 0,
               all->length);
    wide->reduce[SC_REDUCE_MUL].row(room[1].bytes, message, size_of_totals(plan, all));
    return room[1].bytes;
}

static void fold_one_by_one(const sc_fold_plan *plan, const sc_fold *all)
{
    const sc_problem *problem = plan->call->problem;
    const sc_reducer *reducer = sc_reducer_of(plan->call);
    int64_t ahead = plan->ahead;
    size_t size = size_of_totals(plan, all);
    sc_buffer room[2];
    for (size_t s = 0; s < all->count; s++) {
        char *cells = cells_of(all, s);
        int64_t first = all->starts[s], end = all->starts[s + 1];
        if (all->rows)
            sc_prefetch_row(cells_of(all, s + ahead), size);
        if (first == end)
            memset(cells, 0, size);
        for (int64_t i = first; i < end; i++) {
            sc_prefetch_row(values_of(plan, all, sc_min(i + ahead, problem->count - 1)),
                            all->length * problem->size);
            const char *message = read_message(plan, all, i, room);
            bool replaces = i == first && !all->resumes;
            if (replaces)
                memcpy(cells, message, size);
            if (!replaces || problem->dtype == SC_BOOL) /* Reduced with itself, it is 0 or 1. */
                reducer->row(cells, message, size);
        }
    }
}

static void take_means(const sc_fold_plan *plan, const sc_fold *all)
{
    sc_dtype part = sc_dtypes[plan->call->problem->accumulator].part;
    size_t parts = size_of_totals(plan, all) / sc_dtypes[part].size;
    for (size_t s = 0; s < all->count; s++) {
        int64_t count = all->starts[s + 1] - all->starts[s];
        if (count > 0)
            plan->call->kernels->of[part].divide(cells_of(all, s), count + all->resumes, parts);
    }
}

/* Either way */

static void fold_in_place(const sc_fold_plan *plan, const sc_fold *all)
{
    if (plan->kernel) {
        plan->kernel(all);
        return;
    }
    fold_one_by_one(plan, all);
    if (all->averages)
        take_means(plan, all);
}

/* The same segments, with their totals side by side in a buffer. */
static sc_fold load_totals(const sc_fold_plan *plan, const sc_fold *all, sc_buffer *totals)
{
    const sc_problem *problem = plan->call->problem;
    sc_fold wide = *all;
    wide.cells = totals->bytes;
    wide.cell_step = size_of_totals(plan, all);
    wide.has_wide_cells = problem->accumulator != problem->dtype;
    wide.rows = NULL;
    for (size_t s = 0; all->resumes && s < all->count; s++)
        load_cells(plan, plan->dtype, cells_of(&wide, s), cells_of(all, s),
                   plan->cells.step[SC_TARGET], all->length);
    return wide;
}

static void fold_in_buffer(const sc_fold_plan *plan, const sc_fold *all)
{
    size_t size = all->length * sc_dtypes[plan->dtype].size;
    sc_buffer totals;
    sc_fold wide = load_totals(plan, all, &totals);
    fold_in_place(plan, &wide);
    bool packed = !all->rows && plan->cells.step[SC_TARGET] == 1 && all->cell_step == size;
    for (size_t s = 0, at_once = packed ? all->count : 1; s < all->count; s += at_once) {
        if (all->rows)
            sc_prefetch_row(cells_of(all, s + 2 * plan->ahead), size);
        store_cells(plan, cells_of(all, s), cells_of(&wide, s), at_once * all->length);
    }
}

/* For one segment, of more than one run. */
static void take_long_mean(const sc_fold_plan *plan, const sc_fold *segment)
{
    double totals[SC_BUFFER / sizeof(float)] = {0};
    sc_buffer buffer;
    sc_fold wide = load_totals(plan, segment, &buffer);
    float *sums = (float *)wide.cells;
    int64_t floats = (int64_t)(wide.cell_step / sizeof(float));
    int64_t first = segment->starts[0], end = segment->starts[1], run[] = {first, first};
    wide.averages = false;
    for (wide.starts = run; run[0] < end; run[0] = run[1], wide.resumes = true) {
        run[1] = sc_min(run[0] + SC_MEAN_RUN, end);
        if (plan->kernel)
            plan->kernel(&wide);
        else
            fold_one_by_one(plan, &wide);
        if (run[1] < end)
            sc_end_run(totals, sums, floats, run[0] == first);
        else
            sc_end_mean(totals, sums, floats, end - first + segment->resumes);
    }
    store_cells(plan, segment->cells, wide.cells, segment->length);
}

static void fold_batch(const sc_fold_plan *plan, const sc_fold *all)
{
    bool may_be_long =
        plan->call->problem->long_means && all->starts[all->count] - all->starts[0] > SC_MEAN_RUN;
    if (!may_be_long) {
        (needs_buffer(plan) ? fold_in_buffer : fold_in_place)(plan, all);
        return;
    }
    for (size_t s = 0; s < all->count; s++) {
        sc_fold segment = *all;
        segment.cells = cells_of(all, s);
        segment.rows = NULL;
        segment.starts += s;
        segment.count = 1;
        if (segment.starts[1] - segment.starts[0] > SC_MEAN_RUN)
            take_long_mean(plan, &segment);
        else
            (needs_buffer(plan) ? fold_in_buffer : fold_in_place)(plan, &segment);
    }
}

/* Those of the head that has this cell of a row. No strip spans two heads. */
static const char *weights_at(const sc_fold_plan *plan, int64_t cell)
{
    const sc_problem *problem = plan->call->problem;
    if (problem->form.heads <= 1)
        return plan->weights;
    return plan->weights + cell / (problem->length / problem->form.heads) * sc_head_bytes(problem);
}

void sc_fold_segments(const sc_fold_plan *plan, sc_range segments, sc_range cells, char *target,
                      const int64_t *rows)
{
    const sc_problem *problem = plan->call->problem;
    const uint32_t *sources = plan->call->messages.sources;
    int64_t step = sources ? problem->form.source.step : problem->values.axes[0].step[SC_VALUES];
    sc_fold all = {.cell_step = plan->cell_step,
                   .resumes = problem->form.include_self,
                   .averages = problem->form.reduce == SC_REDUCE_MEAN,
                   .has_wide_cells = plan->dtype != problem->dtype,
                   .value_step = step * problem->size,
                   .sources = sources};

    for (sc_strip strip = sc_strips(&problem->form.slice, cells, plan->cells.size);
         sc_next_strip(&strip);) {
        char *first = target + strip.offset[SC_TARGET] * sc_dtypes[plan->dtype].size;
        all.values = sc_ahead(plan->call->values, strip.offset[SC_VALUES] * problem->size);
        all.length = strip.length;
        all.weights = weights_at(plan, cells.first + strip.done);
        for (sc_range rest = {0, segments.count}; rest.count > 0;) {
            sc_range batch = sc_take(&rest, plan->batch);
            all.cells = rows ? first : first + batch.first * plan->cell_step;
            all.rows = rows ? rows + batch.first : NULL;
            all.starts = plan->segments.starts + segments.first + batch.first;
            all.count = batch.count;
            fold_batch(plan, &all);
        }
    }
}

static void apply_share(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const sc_fold_plan *plan = argument;
    const sc_share *share = &plan->segments.shares[task];
    sc_range group = sc_segments_in(&plan->segments, share->group);
    const int64_t *keys = plan->segments.keys;
    char *target = plan->call->target + (keys ? 0 : group.first * plan->cell_step);
    sc_fold_segments(plan, group, share->cells, target, keys ? keys + group.first : NULL);
}

void sc_fold_apply(sc_call *call)
{
    if (call->problem->length == 0)
        return;
    sc_fold_plan plan = sc_plan_fold(call, sc_segments_of(call), call->problem->dtype);
    sc_run_tasks(call, sc_segments_share_out(call, &plan.segments), apply_share, &plan);
}
