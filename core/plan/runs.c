/* Several calls at once. A large one has the workers to itself, and small ones share them. */
#include "base/checked.h"
#include "base/dtype.h"
#include "plan/copy.h"
#include "plan/plan.h"
#include "runtime/cpu.h"

#include <assert.h>

enum { TRAFFIC_PER_RUN = 16 << 10 }; /* bytes that are moved in the time that starting one takes */

typedef struct pass {
    sc_run *runs;
    bool applies;
} pass;

static bool takes_part(const pass *self, const sc_run *run, bool among_large)
{
    return (!self->applies || run->waits) && (run->plan->info.cores > 1) == among_large;
}

static void advance(sc_run *run)
{
    int64_t start = sc_nanoseconds();
    run->error.status =
        sc_plan_execute(run->plan, &run->binding, run->waits ? &run->pause : NULL, &run->error);
    run->nanoseconds += (uint64_t)(sc_nanoseconds() - start);
}

static void advance_if_small(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const pass *self = argument;
    if (takes_part(self, &self->runs[task], false))
        advance(&self->runs[task]);
}

static uint64_t traffic_of(const sc_plan *plan)
{
    uint64_t moved = sc_saturating_mul(plan->info.cost, sc_dtypes[plan->info.output.dtype].size);
    return sc_saturating_add(sc_saturating_mul(moved, 2), TRAFFIC_PER_RUN);
}

static void make_pass(pass self, size_t count)
{
    uint64_t traffic = 0;
    for (size_t i = 0; i < count; i++) {
        sc_run *run = &self.runs[i];
        if (takes_part(&self, run, true))
            advance(run);
        else if (takes_part(&self, run, false))
            traffic = sc_saturating_add(traffic, traffic_of(run->plan));
    }
    if (traffic == 0)
        return;
    const sc_plan *any = self.runs->plan;
    sc_pool_for(any->runtime->pool, sc_cores_for(&any->signature, traffic), count, advance_if_small,
                &self);
}

static const sc_run *first_refused(const sc_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (runs[i].error.status != SC_OK)
            return &runs[i];
    return NULL;
}

const sc_run *sc_runs_check(sc_run *runs, size_t count)
{
    make_pass((pass){runs, .applies = false}, count);
    return first_refused(runs, count);
}

void sc_runs_apply(sc_run *runs, size_t count)
{
    make_pass((pass){runs, .applies = true}, count);
    assert(!first_refused(runs, count));
}
