#include "engine/step.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "base/split_mix.h"
#include "engine/fold.h"
#include "engine/gradients.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

/* The rows of the table, or of one state. */
typedef struct row_set {
    char *first;
    size_t step, size;
    sc_dtype dtype;
} row_set;

typedef struct step_job {
    const sc_stepper *stepper;
    const sc_rates *rates;
    sc_fold_plan fold;
    sc_step_fn *kernel;
    const sc_dtype_kernels *half; /* those of a 16-bit table; otherwise NULL */
    int64_t length;               /* of a row */
    uint32_t rounding_key;
    row_set sets[1 + SC_MOST_STATES];
    sc_slots slots;
    int64_t ahead;

    /* For the check. */
    double most_safe;           /* messages that a row can take without any risk */
    atomic_int_fast64_t spoilt; /* the least row that the step would spoil, or INT64_MAX */
} step_job;

static size_t wide_row_bytes(const sc_stepper *stepper)
{
    const sc_problem *problem = &stepper->program.strategies[0].problem;
    return sc_saturating_mul(problem->length, sc_dtypes[problem->accumulator].size);
}

/* Each has room to widen a row of a 16-bit table, and then a batch of summed gradients. The check
 * has one sum there, and a copy of a row of each set. */
static sc_slots carve_slots(const sc_stepper *stepper, unsigned cores, sc_arena *arena)
{
    int64_t rows = 1 + sc_max(stepper->batch, 2 + stepper->states);
    return sc_arena_slots(arena, cores, rows, wide_row_bytes(stepper));
}

void sc_stepper_tile(sc_stepper *stepper, sc_tiling *tiling)
{
    size_t row = wide_row_bytes(stepper);
    stepper->batch = sc_clamp(row ? (int64_t)(SC_BUFFER / 2 / row) : 1, 1, SC_BLOCK);
    stepper->slots_at = tiling->workspace_size;
    sc_arena arena = {.used = stepper->slots_at};
    carve_slots(stepper, tiling->cores, &arena);
    tiling->workspace_size = arena.used;
}

static char *row_of(const row_set *set, int64_t row)
{
    return (char *)sc_ahead(set->first, row * set->step);
}

/* `rows` has one of each set. */
static inline void step_row(const step_job *job, char *const *rows, const char *gradient,
                            void *spare)
{
    if (job->half)
        job->half->widen(spare, rows[0], job->length);
    job->kernel(job->half ? spare : rows[0], gradient, rows[1], rows[2], job->length, job->rates);
    if (job->half && job->stepper->rounds_randomly)
        job->half->round_randomly(spare, job->length, job->rounding_key);
    if (job->half)
        job->half->narrow(rows[0], spare, job->length);
}

static int input_of(const sc_stepper *stepper, int set)
{
    return set == 0 ? SC_IN_TARGET : stepper->first_state + set - 1;
}

static void begin(step_job *job, const sc_call *call, const sc_rates *rates)
{
    const sc_compute *compute = call->compute;
    const sc_stepper *stepper = compute->tiling->state;
    sc_dtype dtype = compute->signature->output->dtype;
    *job =
        (step_job){.stepper = stepper,
                   .rates = rates,
                   .fold = sc_plan_fold(call, sc_segments_of(call), call->problem->accumulator),
                   .kernel = call->kernels->of[call->problem->accumulator].step[stepper->optimiser],
                   .half = sc_is_half(dtype) ? &call->kernels->of[dtype] : NULL,
                   .length = call->problem->length,
                   .rounding_key = (uint32_t)sc_split_mix(0, (uint64_t)stepper->writes),
                   .slots = carve_slots(stepper, compute->tiling->cores,
                                        &(sc_arena){compute->workspace, stepper->slots_at})};
    int64_t prefetched = 0;
    for (int i = 0; i <= stepper->states; i++) {
        const sc_layout *layout = &compute->signature->inputs[input_of(stepper, i)];
        int64_t size = sc_layout_bytes(layout) / layout->shape[0];
        job->sets[i] =
            (row_set){compute->written[input_of(stepper, i)],
                      layout->strides[0] * sc_dtype_size(layout->dtype), size, layout->dtype};
        prefetched += sc_min(size, SC_MOST_PREFETCHED);
    }
    job->ahead = sc_clamp(SC_STEP_AHEAD / sc_max(prefetched, 1), 2, SC_FOLD_AHEAD);
}

/* The check */

/* A finite number stays finite if no more than this is added: a quarter of the widest spacing. */
static double harmless(sc_dtype dtype)
{
    return dtype == SC_FLOAT64 ? 0x1p969 : dtype == SC_FLOAT16 ? 8 : 0x1p102;
}

/* The most that a step with state moves a cell, in units of the rate. NaN if there is no bound. */
static double largest_move(const step_job *job)
{
    const sc_rates *rates = job->rates;
    if (rates->eps < __builtin_sqrt(FLT_MIN)) /* It would not outweigh a square that underflows. */
        return NAN;
    if (job->stepper->optimiser != SC_ADAM)
        return __builtin_sqrt(job->stepper->optimiser == SC_ROW_ADAGRAD ? (double)job->length : 1);
    /* Of m / sqrt(v), by the Cauchy-Schwarz inequality. */
    double beta1 = 1 - rates->gains[0], beta2 = 1 - rates->gains[1];
    return rates->gains[0] / __builtin_sqrt(rates->gains[1] * (1 - beta1 * beta1 / beta2));
}

/* The largest sum of gradients that is sure to spoil nothing. NaN if none is. */
static double largest_safe_sum(const step_job *job)
{
    double wide = harmless(job->fold.dtype), table = harmless(job->sets[0].dtype);
    double rate = fabs(job->rates->rate);
    if (job->stepper->optimiser == SC_SGD)
        return rate * wide <= table ? wide : table / rate;
    return 2 * rate * largest_move(job) <= table ? __builtin_sqrt(wide / (double)job->length) : NAN;
}

static bool is_finite(const step_job *job, sc_dtype dtype, const char *cells, size_t size)
{
    return !isinf(job->fold.call->kernels->of[dtype].largest(cells, size / sc_dtypes[dtype].size));
}

static bool are_finite(const step_job *job, char *const *rows)
{
    bool finite = true;
    for (int i = 0; i <= job->stepper->states; i++)
        finite &= is_finite(job, job->sets[i].dtype, rows[i], job->sets[i].size);
    return finite;
}

/* Takes one segment's step on copies. */
static bool would_spoil(const step_job *job, int64_t segment, char *spare)
{
    size_t size = wide_row_bytes(job->stepper);
    char *sum = spare + size, *copies[1 + SC_MOST_STATES] = {0};
    sc_fold_segments(&job->fold, (sc_range){segment, 1}, (sc_range){0, job->length}, sum, NULL);
    if (!is_finite(job, job->fold.dtype, sum, size))
        return true;
    for (int i = 0; i <= job->stepper->states; i++)
        copies[i] =
            memcpy(sum + (i + 1) * size, row_of(&job->sets[i], job->fold.segments.keys[segment]),
                   job->sets[i].size);
    if (!are_finite(job, copies)) /* It is spoilt already, which should not hold up the others. */
        return false;
    step_row(job, copies, sum, spare);
    return !are_finite(job, copies);
}

static void check_group(void *argument, size_t group, unsigned slot)
{
    step_job *job = argument;
    const sc_segments *segments = &job->fold.segments;
    sc_range own = sc_segments_in(segments, (int64_t)group);
    for (int64_t s = own.first; s < own.first + own.count; s++) {
        bool is_safe = (double)(segments->starts[s + 1] - segments->starts[s]) <= job->most_safe;
        if (is_safe || !would_spoil(job, s, sc_slot(job->slots, slot)))
            continue;
        for (int_fast64_t known = job->spoilt; segments->keys[s] < known;)
            atomic_compare_exchange_weak(&job->spoilt, &known, segments->keys[s]);
        return;
    }
}

sc_status sc_check_step(const sc_call *call, const sc_rates *rates, sc_error *error)
{
    if (call->problem->length == 0)
        return SC_OK;
    step_job job;
    begin(&job, call, rates);
    job.spoilt = INT64_MAX;
    /* Rounding can make a sum up to twice that of its terms' magnitudes. */
    job.most_safe = largest_safe_sum(&job) / (2 * sc_bound_messages(call));
    if ((double)call->problem->count <= job.most_safe)
        return SC_OK;
    sc_run_tasks(call, job.fold.segments.groups, check_group, &job);
    if (job.spoilt == INT64_MAX)
        return SC_OK;

    sc_status status = sc_check_messages(call, error);
    const sc_port *ports = call->compute->signature->op->inputs;
    return status != SC_OK ? status
                           : SC_FAIL(error, SC_ERR_INVALID, ports[SC_IN_VALUES].name,
                                     "the step would leave row %" PRId64
                                     " of %s%s with a number that is not finite",
                                     (int64_t)job.spoilt, ports[SC_IN_TARGET].name,
                                     job.stepper->states ? ", or its state," : "");
}

/* The step */

static inline void step_segment(const step_job *job, int64_t segment, const char *gradient,
                                void *spare)
{
    const int64_t *row = &job->fold.segments.keys[segment];
    for (const row_set *set = job->sets; set <= job->sets + job->stepper->states; set++)
        sc_prefetch_row(row_of(set, row[job->ahead]), set->size);
    char *rows[] = {row_of(&job->sets[0], *row), row_of(&job->sets[1], *row),
                    row_of(&job->sets[2], *row)};
    step_row(job, rows, gradient, spare);
}

static void step_by_batches(const step_job *job, sc_range rest, char *spare)
{
    size_t size = wide_row_bytes(job->stepper);
    char *sums = spare + size;
    while (rest.count > 0) {
        sc_range batch = sc_take(&rest, job->stepper->batch);
        sc_fold_segments(&job->fold, batch, (sc_range){0, job->length}, sums, NULL);
        for (int64_t i = 0; i < batch.count; i++)
            step_segment(job, batch.first + i, sums + i * size, spare);
    }
}

/* For long gradients that can be used where they lie. Most rows have only one, which needs no sum.
 */
static void step_directly(const step_job *job, sc_range segments, char *spare)
{
    const sc_call *call = job->fold.call;
    const int64_t *starts = job->fold.segments.starts;
    const uint32_t *sources = call->messages.sources;
    size_t size = wide_row_bytes(job->stepper);
    const row_set values = {call->values, call->problem->form.source.step * call->problem->size,
                            size, job->fold.dtype};
    int64_t ahead =
        sc_clamp(SC_STEP_AHEAD / sc_min((int64_t)size, SC_MOST_PREFETCHED), 1, SC_FOLD_AHEAD);
    char *sum = spare + size;
    for (int64_t s = segments.first; s < segments.first + segments.count; s++) {
        int64_t i = starts[s], end = starts[s + 1];
        const char *gradient = row_of(&values, sources[i]);
        sc_prefetch_row(row_of(&values, sources[i + ahead]), size);
        if (end - i > 1)
            gradient = memcpy(sum, gradient, size);
        for (i++; i < end; i++) {
            sc_prefetch_row(row_of(&values, sources[i + ahead]), size);
            sc_reducer_of(call)->row(sum, row_of(&values, sources[i]), size);
        }
        step_segment(job, s, gradient, spare);
    }
}

static void step_group(void *argument, size_t group, unsigned slot)
{
    const step_job *job = argument;
    const sc_problem *problem = job->fold.call->problem;
    bool direct = !problem->form.sources && !problem->form.weights &&
                  problem->dtype == problem->accumulator && sc_rows_are_adjacent(problem) &&
                  sc_row_bytes(problem) > SC_FOLDED_ROW;
    (direct ? step_directly : step_by_batches)(
        job, sc_segments_in(&job->fold.segments, (int64_t)group), sc_slot(job->slots, slot));
}

sc_compute sc_writing_to(const sc_compute *compute, int input)
{
    sc_compute writing = *compute;
    writing.written_contexts += input;
    return writing;
}

static void announce_rows(const step_job *job, int set)
{
    const sc_segments *segments = &job->fold.segments;
    const row_set *rows = &job->sets[set];
    int input = input_of(job->stepper, set);
    sc_compute writing = sc_writing_to(job->fold.call->compute, input);
    sc_writes writes = sc_writes_begin(&writing, &writing.signature->inputs[input]);
    for (int64_t s = 0, count = *segments->count; s < count; s++)
        sc_writes_add(&writes, (int64_t)(segments->keys[s] * rows->step), (int64_t)rows->size);
    sc_writes_end(&writes);
}

void sc_take_step(const sc_call *call, const sc_rates *rates)
{
    if (call->problem->length == 0)
        return;
    step_job job;
    begin(&job, call, rates);
    for (int set = 0; call->compute->will_write && set <= job.stepper->states; set++)
        announce_rows(&job, set);
    sc_run_tasks(call, job.fold.segments.groups, step_group, &job);
}
