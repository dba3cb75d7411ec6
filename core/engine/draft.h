/*
 * A draft is a private copy of the whole result, which can take updates while the index is still
 * being checked. If the target is much smaller than the index, copying it there and back costs less
 * than storing the keys and reading them again.
 */
#ifndef ENGINE_DRAFT_H
#define ENGINE_DRAFT_H

#include "base/layout.h"
#include "engine/mode.h"
#include "plan/copy.h"

/*
 * True only for a draft of at most half the keys' size. A draft leaves no keys for a later run, and
 * copying it back writes cells that no update names, which a reader could see.
 */
static inline bool sc_should_draft(const sc_call *call)
{
    const sc_problem *problem = call->problem;
    const sc_compute *compute = call->compute;
    return !compute->cache && !compute->will_write && problem->length == 1 && problem->gapless &&
           problem->count > call->machine->core_cache / (int)sizeof(uint32_t) &&
           sc_ceil_div(sc_layout_bytes(compute->signature->output), 2) <= problem->count;
}

static inline void sc_draft_begin(const sc_compute *compute, void *draft)
{
    sc_copy(compute, draft, compute->signature->output, compute->inputs[SC_IN_TARGET],
            &compute->signature->inputs[SC_IN_TARGET]);
}

static inline void sc_draft_commit(const sc_compute *compute, const void *draft)
{
    const sc_layout *layout = compute->signature->output;
    sc_copy(compute, compute->output, layout, draft, layout);
}

#endif
