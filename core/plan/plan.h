/* What phase one leaves for phase two, for any operator. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "plan/arena.h"
#include "runtime/runtime.h"

/*
 * A tensor is staged when the operator works on a copy in the workspace: because it overlaps the
 * output, or because the operator takes only row-major tensors.
 */
struct sc_plan {
    sc_runtime *runtime;
    const sc_allocator *allocator;
    const sc_op *op;
    sc_plan_info info;
    sc_layout inputs[SC_MAX_INPUTS]; /* as the caller has them; the output is in `info` */
    uint32_t overlaps;
    uint32_t written; /* bit i: input i is written in place */
    bool inplace;

    uint32_t staged_inputs;
    bool staged_output;

    /* As the operator sees them. */
    sc_signature signature;
    sc_tiling tiling;
    sc_layout seen_inputs[SC_MAX_INPUTS];
    sc_layout seen_output;
    sc_value attrs[SC_MAX_ATTRS];

    /* The operator's state, then the attributes' strings and lists. */
    max_align_t tail[];
};

typedef struct sc_workspace {
    void *inputs[SC_MAX_INPUTS];
    void *output;
    void *scratch; /* the operator's own */
} sc_workspace;

sc_workspace sc_plan_carve(const sc_plan *plan, sc_arena *arena);

/* sc_execute. With a `pause` it stops before the first write, and a second call does the rest. */
sc_status sc_plan_execute(const sc_plan *plan, const sc_binding *binding, sc_pause *pause,
                          sc_error *error);

static inline bool sc_resumes(const sc_compute *compute)
{
    return compute->pause && compute->pause->is_checked;
}

/* Returns `status`. A failure's `cause` goes to `error`, behind the operator's name. */
sc_status sc_blame(const sc_op *op, sc_status status, const sc_error *cause, sc_error *error);

#endif
