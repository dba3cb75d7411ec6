/*
 * A draft is a private copy of the whole result, which can take updates while the index is still
 * being checked. If the target is much smaller than the index, copying it there and back costs less
 * than storing the keys and reading them again. A disposable output is its own draft.
 */
#ifndef ENGINE_DRAFT_H
#define ENGINE_DRAFT_H

#include "engine/announce.h"
#include "plan/copy.h"

/* The draft has the output's layout. */
static inline void sc_draft_begin(const sc_call *call, char *draft)
{
    const sc_compute *compute = call->compute;
    sc_copy(compute, draft, compute->signature->output, compute->inputs[SC_IN_TARGET],
            &compute->signature->inputs[SC_IN_TARGET]);
}

static inline void sc_draft_commit(const sc_call *call, const char *draft)
{
    const sc_compute *compute = call->compute;
    if (sc_is_watched(call))
        sc_store_changes(call, 0, draft, call->problem->reach);
    else if (draft != compute->output)
        sc_copy(compute, call->target, compute->signature->output, draft,
                compute->signature->output);
}

#endif
