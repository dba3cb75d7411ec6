#include "rows/step.h"

#include "base/dtype.h"
#include "base/layout.h"
#include "engine/mode.h"
#include "plan/copy.h"
#include "rows/fold.h"

enum { BYTES_AHEAD = 4096, MOST_PREFETCHED = 512 };

/* The rows of the table, or of one state. */
typedef struct row_set {
    char *first;
    size_t step, prefetched;
} row_set;

typedef struct step_job {
    const sc_stepper *stepper;
    const sc_rates *rates;
    sc_folder folder;
    sc_dtype dtype; /* of the table */
    row_set sets[1 + SC_MOST_STATES];
    sc_slots slots;
    int64_t parts, ahead;
} step_job;

static size_t wide_row_bytes(const sc_messages *messages)
{
    return sc_saturating_mul(messages->width, sc_dtypes[messages->accumulator].size);
}

/* Each has a batch of summed gradients, and then room to widen a row of a 16-bit table. */
static sc_slots carve_slots(const sc_stepper *stepper, unsigned cores, sc_arena *arena)
{
    return sc_arena_slots(arena, cores, stepper->batch + 1, wide_row_bytes(&stepper->messages));
}

void sc_stepper_tile(sc_stepper *stepper, const sc_signature *signature, sc_tiling *tiling)
{
    sc_messages_tile(&stepper->messages, signature, 2 * (1 + stepper->states), tiling);
    size_t row = wide_row_bytes(&stepper->messages);
    stepper->batch = sc_clamp(row ? (int64_t)(SC_BUFFER / 2 / row) : 1, 1, SC_BLOCK);
    stepper->slots_at = tiling->workspace_size;
    sc_arena arena = {.used = stepper->slots_at};
    carve_slots(stepper, tiling->cores, &arena);
    tiling->workspace_size = arena.used;
}

static char *row_of(const row_set *set, uint32_t row)
{
    return (char *)sc_ahead(set->first, row * set->step);
}

static void step_row(const step_job *job, uint32_t row, const char *gradient, void *spare)
{
    const sc_messages *messages = &job->stepper->messages;
    const sc_dtype_kernels *kernels = job->folder.kernels->of;
    char *cells = row_of(&job->sets[0], row);
    bool widens = job->dtype != messages->accumulator;
    if (widens)
        kernels[job->dtype].widen(spare, cells, messages->width);
    kernels[messages->accumulator].step[job->stepper->optimiser](
        widens ? spare : cells, gradient, row_of(&job->sets[1], row), row_of(&job->sets[2], row),
        messages->width, job->rates);
    if (widens)
        kernels[job->dtype].narrow(cells, spare, messages->width);
}

static void step_part(void *argument, size_t task, unsigned slot)
{
    const step_job *job = argument;
    const sc_stepper *stepper = job->stepper;
    const sc_grouping *grouping = job->folder.grouping;
    size_t size = wide_row_bytes(&stepper->messages);
    char *gradients = sc_slot(job->slots, slot), *spare = gradients + stepper->batch * size;
    for (sc_range rest = sc_grouping_part(grouping, job->parts, (int64_t)task); rest.count > 0;) {
        sc_range batch = sc_take(&rest, stepper->batch);
        const uint32_t *rows = grouping->rows + batch.first;
        sc_fold_segments(&job->folder, batch, (sc_range){0, stepper->messages.width}, gradients,
                         NULL);
        for (int64_t i = 0; i < batch.count; i++) {
            for (const row_set *set = job->sets; set <= job->sets + stepper->states; set++) {
                const char *later = row_of(set, rows[i + job->ahead]);
                sc_prefetch(later, set->prefetched + (uintptr_t)later % SC_CACHE_LINE);
            }
            step_row(job, rows[i], gradients + i * size, spare);
        }
    }
}

sc_compute sc_writing_to(const sc_compute *compute, int input)
{
    sc_compute writing = *compute;
    writing.will_write_context = compute->written_contexts[input];
    return writing;
}

static row_set announce_rows(const sc_compute *compute, const sc_grouping *grouping, int input)
{
    const sc_layout *layout = &compute->signature->inputs[input];
    sc_compute writing = sc_writing_to(compute, input);
    sc_grouping_announce(grouping, &writing, layout, 0);
    return (row_set){compute->written[input], layout->strides[0] * sc_dtype_size(layout->dtype),
                     sc_min(sc_layout_bytes(layout) / layout->shape[0], MOST_PREFETCHED)};
}

void sc_take_step(const sc_compute *compute, const sc_grouping *grouping, const sc_rates *rates)
{
    const sc_stepper *stepper = compute->tiling->state;
    const sc_messages *messages = &stepper->messages;
    if (grouping->count == 0 || messages->width == 0)
        return;
    sc_layout gradients = sc_layout_densified(compute->signature->output);
    gradients.dtype = messages->accumulator;
    step_job job = {
        .stepper = stepper,
        .rates = rates,
        .folder = sc_folder_of(compute, messages, grouping, &gradients),
        .dtype = compute->signature->output->dtype,
        .slots = carve_slots(stepper, compute->tiling->cores,
                             &(sc_arena){compute->workspace, stepper->slots_at}),
        .parts = sc_tasks_for(compute, messages->traffic, grouping->count),
    };
    size_t prefetched = 0;
    for (int i = 0; i <= stepper->states; i++) {
        job.sets[i] = announce_rows(compute, grouping, i == 0 ? 0 : stepper->first_state + i - 1);
        prefetched += job.sets[i].prefetched;
    }
    job.ahead = sc_clamp(BYTES_AHEAD / sc_max((int64_t)prefetched, 1), 2, SC_FOLD_AHEAD);
    compute->parallel_for(compute, job.parts, step_part, &job);
}
