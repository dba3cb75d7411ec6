#include "engine/fold.h"

#include "base/dtype.h"
#include "engine/mean.h"

_Static_assert(2 * SC_ROWS_AHEAD <= SC_FOLD_AHEAD, "the lists have room to be read so far ahead");

static const sc_axis ONE_CELL = {1, {[SC_TARGET] = 1, [SC_VALUES] = 1}};

/* Whether a row of the target cannot take the totals where it lies. */
static bool needs_buffer(const sc_fold_plan *plan)
{
    return plan->dtype != plan->call->problem->accumulator || plan->cells.step[SC_TARGET] != 1;
}

static void choose_kernel(sc_fold_plan *plan)
{
    const sc_problem *problem = plan->call->problem;
    const sc_form *form = &problem->form;
    bool orders = form->reduce == SC_REDUCE_MAX || form->reduce == SC_REDUCE_MIN;
    bool streams =
        !form->has_messages && !needs_buffer(plan) && sc_row_bytes(problem) > SC_FOLDED_ROW;
    if ((orders && plan->weights) || streams || plan->segments.high_sources)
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
    bool alternates = needs_buffer(plan) || problem->form.reduce == SC_REDUCE_MEAN;
    plan->batch = alternates && problem->form.include_self ? plan->ahead : SC_SEGMENTS_AT_ONCE;
    if (needs_buffer(plan))
        plan->batch = sc_min(plan->batch, SC_BUFFER / cell / plan->cells.size);
}

sc_fold_plan sc_plan_fold(const sc_call *call, sc_dtype dtype)
{
    const sc_axis *inner = sc_nest_inner(&call->problem->form.slice);
    sc_fold_plan plan = {.call = call,
                         .segments = sc_segments_of(call),
                         .weights = sc_weights_of(call),
                         .dtype = dtype,
                         .cell_step = call->problem->unit * sc_dtypes[dtype].size,
                         .cells = inner->size == 1 ? ONE_CELL : *inner};
    choose_kernel(&plan);
    choose_sizes(&plan);
    return plan;
}

static char *cells_of(const sc_fold *all, size_t segment)
{
    int64_t row = all->rows ? all->rows[segment] : (int64_t)segment;
    return (char *)sc_ahead(all->cells, row * all->cell_step);
}

/* Brings `length` cells, `step` apart, side by side into the accumulator's dtype. */
static void load_cells(const sc_fold_plan *plan, sc_dtype dtype, char *to, const char *cells,
                       int64_t step, int64_t length)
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
static void store_cells(const sc_fold_plan *plan, char *cells, const char *totals, int64_t length)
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
    return sc_ahead(all->values, (high << 32 | all->sources[i]) * all->value_step);
}

/* Where a message lies, and the row that takes it. */
typedef struct route {
    char *cells;
    const char *values;
} route;

/* Apart from its caller, since it is a tenth faster with all that it needs in registers. */
__attribute__((noinline)) static void reduce_along(const route *routes, size_t listed, size_t ahead,
                                                   size_t size, const sc_reducer *reducer)
{
    void (*reduce)(char *, const char *, size_t) = reducer->row;
    for (size_t i = ahead; i < listed; i++) {
        const route *next = &routes[i - ahead], *later = &routes[i];
        if (later->cells != next->cells)
            sc_prefetch_row(later->cells, size);
        sc_prefetch_once(later->values, sc_prefetched_of(later->values, size));
        reduce(next->cells, next->values, size);
    }
}

/* For messages that need no change on their way, and rows that start from their own cells. */
static void fold_as_they_lie(const sc_fold_plan *plan, const sc_fold *all)
{
    const sc_segments *segments = &plan->segments;
    int64_t ahead = plan->ahead, last = segments->starts[*segments->count] - 1, segment = 0;
    for (sc_range rest = {all->starts[0], all->starts[all->count] - all->starts[0]};
         rest.count > 0;) {
        sc_range block = sc_take(&rest, SC_BLOCK);
        route routes[SC_BLOCK + SC_ROWS_AHEAD];
        int64_t listed = 0;
        for (int64_t s = segment; listed < block.count + ahead; listed++) {
            int64_t message = sc_min(block.first + listed, last);
            s += message == all->starts[s + 1];
            segment = listed < block.count ? s : segment;
            routes[listed] = (route){cells_of(all, s), values_of(plan, all, message)};
        }
        reduce_along(routes, listed, ahead, all->size, sc_reducer_of(plan->call));
    }
}

static bool needs_loading(const sc_fold_plan *plan)
{
    const sc_problem *problem = plan->call->problem;
    return problem->dtype != problem->accumulator || plan->cells.step[SC_VALUES] != 1;
}

static const char *read_message(const sc_fold_plan *plan, const sc_fold *all, int64_t i,
                                int64_t length, sc_buffer room[2])
{
    const sc_problem *problem = plan->call->problem;
    const sc_dtype_kernels *wide = &plan->call->kernels->of[problem->accumulator];
    const char *message = values_of(plan, all, i);
    if (needs_loading(plan)) {
        load_cells(plan, problem->dtype, room[0].bytes, message, plan->cells.step[SC_VALUES],
                   length);
        message = room[0].bytes;
    }
    if (!plan->weights)
        return message;
    wide->copy(room[1].bytes, 1, all->weights + i * all->weight_step, 0, length);
    wide->reduce[SC_REDUCE_MUL].row(room[1].bytes, message, all->size);
    return room[1].bytes;
}

static void fold_one_by_one(const sc_fold_plan *plan, const sc_fold *all, int64_t length)
{
    const sc_problem *problem = plan->call->problem;
    const sc_reducer *reducer = sc_reducer_of(plan->call);
    int64_t ahead = plan->ahead;
    sc_buffer room[2];
    for (size_t s = 0; s < all->count; s++) {
        char *cells = cells_of(all, s);
        int64_t first = all->starts[s], end = all->starts[s + 1];
        if (all->rows)
            sc_prefetch_row(cells_of(all, s + ahead), all->size);
        if (first == end)
            memset(cells, 0, all->size);
        for (int64_t i = first; i < end; i++) {
            sc_prefetch_row(values_of(plan, all, sc_min(i + ahead, problem->count - 1)),
                            length * problem->size);
            const char *message = read_message(plan, all, i, length, room);
            bool replaces = i == first && !all->resumes;
            if (replaces)
                memcpy(cells, message, all->size);
            if (!replaces || problem->dtype == SC_BOOL) /* Reduced with itself, it is 0 or 1. */
                reducer->row(cells, message, all->size);
        }
    }
}

/* Either way */

/* No mean here has more than one run. */
static void fold_whole(const sc_fold_plan *plan, const sc_fold *all, int64_t length)
{
    const sc_problem *problem = plan->call->problem;
    if (plan->kernel)
        plan->kernel(all);
    else if (all->resumes && !problem->form.has_messages && !needs_loading(plan))
        fold_as_they_lie(plan, all);
    else
        fold_one_by_one(plan, all, length);

    const sc_dtype_info *wide = &sc_dtypes[problem->accumulator];
    int64_t parts = wide->kind == SC_KIND_COMPLEX ? 2 * length : length;
    for (size_t s = 0; problem->form.reduce == SC_REDUCE_MEAN && s < all->count; s++) {
        int64_t count = all->starts[s + 1] - all->starts[s];
        if (count > 0)
            plan->call->kernels->of[wide->part].divide(cells_of(all, s), count + all->resumes,
                                                       parts);
    }
}

/* For one segment, of more than one run. */
static void take_long_mean(const sc_fold_plan *plan, sc_fold segment, int64_t length)
{
    double totals[SC_BUFFER / sizeof(float)] = {0};
    float *sums = (float *)segment.cells;
    int64_t floats = (int64_t)(segment.size / sizeof(float));
    int64_t first = segment.starts[0], end = segment.starts[1],
            count = end - first + segment.resumes;
    int64_t run[] = {first, first};
    for (segment.starts = run; run[0] < end; run[0] = run[1], segment.resumes = true) {
        run[1] = sc_min(run[0] + SC_MEAN_RUN, end);
        if (plan->kernel)
            plan->kernel(&segment);
        else
            fold_one_by_one(plan, &segment, length);
        if (run[1] < end)
            sc_end_run(totals, sums, floats, run[0] == first);
        else
            sc_end_mean(totals, sums, floats, count);
    }
}

/* For cells that are side by side, in the accumulator's dtype. */
static void fold_in_place(const sc_fold_plan *plan, const sc_fold *all, int64_t length)
{
    if (!plan->call->problem->long_means ||
        all->starts[all->count] - all->starts[0] <= SC_MEAN_RUN) {
        fold_whole(plan, all, length);
        return;
    }
    for (size_t s = 0; s < all->count; s++) {
        sc_fold segment = *all;
        segment.cells = cells_of(all, s);
        segment.rows = NULL;
        segment.starts += s;
        segment.count = 1;
        if (segment.starts[1] - segment.starts[0] > SC_MEAN_RUN)
            take_long_mean(plan, segment, length);
        else
            fold_whole(plan, &segment, length);
    }
}

static void fold_in_buffer(const sc_fold_plan *plan, const sc_fold *all, int64_t length)
{
    int64_t step = plan->cells.step[SC_TARGET], size = length * sc_dtypes[plan->dtype].size;
    sc_buffer totals;
    sc_fold wide = *all;
    wide.cells = totals.bytes;
    wide.cell_step = all->size;
    wide.rows = NULL;
    for (size_t s = 0; all->resumes && s < all->count; s++)
        load_cells(plan, plan->dtype, cells_of(&wide, s), cells_of(all, s), step, length);
    fold_in_place(plan, &wide, length);
    bool packed = !all->rows && step == 1 && (int64_t)all->cell_step == size;
    for (size_t s = 0, at_once = packed ? all->count : 1; s < all->count; s += at_once) {
        if (all->rows)
            sc_prefetch_row(cells_of(all, s + 2 * plan->ahead), size);
        store_cells(plan, cells_of(all, s), cells_of(&wide, s), (int64_t)at_once * length);
    }
}

void sc_fold_segments(const sc_fold_plan *plan, sc_range segments, sc_range cells, char *target,
                      const int64_t *rows)
{
    static const float one = 1;
    static const double wide_one = 1;
    const sc_problem *problem = plan->call->problem;
    size_t wide_size = sc_dtypes[problem->accumulator].size;
    const void *unit = problem->dtype == SC_FLOAT64 ? (const void *)&wide_one : &one;
    sc_fold all = {.cell_step = plan->cell_step,
                   .resumes = problem->form.include_self,
                   .value_step = problem->form.source.step * problem->size,
                   .sources = plan->call->messages.sources,
                   .weights = plan->weights ? plan->weights : unit,
                   .weight_step = plan->weights ? wide_size : 0};

    for (sc_strip strip = sc_strips(&problem->form.slice, cells, plan->cells.size);
         sc_next_strip(&strip);) {
        char *first = target + strip.offset[SC_TARGET] * sc_dtypes[plan->dtype].size;
        all.values = sc_ahead(plan->call->values, strip.offset[SC_VALUES] * problem->size);
        all.size = strip.length * wide_size;
        for (sc_range rest = {0, segments.count}; rest.count > 0;) {
            sc_range batch = sc_take(&rest, plan->batch);
            all.cells = rows ? first : first + batch.first * plan->cell_step;
            all.rows = rows ? rows + batch.first : NULL;
            all.starts = plan->segments.starts + segments.first + batch.first;
            all.count = batch.count;
            (needs_buffer(plan) ? fold_in_buffer : fold_in_place)(plan, &all, strip.length);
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
    sc_fold_plan plan = sc_plan_fold(call, call->problem->dtype);
    sc_run_tasks(call, sc_segments_share_out(call, &plan.segments), apply_share, &plan);
}
