/*
 * The engine, which runs every built-in operator.
 *
 * Phase one. The operator lowers its call to a problem (problem.h): a list of positions, each of
 * which takes a message to the row of the target that its key names. A gather is the same with the
 * arrow turned round. From the shapes and the caches' sizes alone, tiling.c chooses a mode, which
 * is a way to share the problem among cores. Its thresholds are in tuning.h.
 *
 *   lanes      the shapes keep the tasks apart            lanes.c
 *   copies     a copy of a small target for each task     copies.c
 *   tiles      a few columns for each task                tiles.c
 *   binned     some keys for each task                    binned.c
 *   sorted     positions sorted by key, into segments     sorted.c
 *   ascending  segments that a sorted index has already   ascending.c
 *   segments   segments given by offsets                  offsets.c
 *   gather     reads, which never conflict                gather.c
 *
 * Phase two. The mode's check pass turns the index into keys (resolve.h), in whatever order it
 * wants them. A watcher is then told what will change (announce.h), and the mode applies the
 * messages: as they come (feed.h, stage.h), or a segment at a time (fold.h). An optimiser folds
 * into a buffer, and steps from there (step.h). Where the messages go to a private copy (draft.h),
 * the two passes are one; and the plainest calls do without keys (walk.h).
 *
 * Invariants:
 *
 * 1. No tensor but a disposable output is written before all of every index has been checked, and
 *    nothing fails after. So a call can pause there, until the others of a batch are checked too.
 * 2. Every cell has one owner, who applies its messages in the index's order, or regroups them only
 *    where that is exact. So the bits never depend on the mode or the count of cores.
 *    A long mean is cut into runs, in places that its definition fixes (mean.h).
 * 3. What the check pass keeps depends only on the indices and weights. A later run with the same
 *    cache only reads it, and leaves the check pass out.
 * 4. Nothing is allocated. One function of each mode both sizes and carves its workspace, for any
 *    contents of the index.
 */
#ifndef ENGINE_PROGRAM_H
#define ENGINE_PROGRAM_H

#include "engine/mode.h"

/* A built-in operator's state. The first strategy suits any valid index, and is tried last. */
typedef struct sc_program {
    int strategy_count;
    sc_strategy strategies[3];
    uint64_t kept_at; /* in the workspace, for a run without a cache */
} sc_program;

/* Phase one. The tiling's state starts with a zeroed sc_program. */
void sc_program_tile(const sc_signature *signature, const sc_form *form, sc_tiling *tiling);

/* Phase two. */
sc_status sc_program_run(const sc_compute *compute, sc_error *error);

/* Its check pass alone, which a resumed run skips. Fills `call`, which borrows `lane_table`. */
sc_status sc_program_check(const sc_compute *compute, sc_call *call, sc_lane_table *lane_table,
                           sc_error *error);

/* For a call that has passed all checks. True if it is to stop here, and go on in a later run. */
bool sc_program_pauses(const sc_call *call);

/* Whether the output starts as a copy of the target. */
static inline bool sc_copies_target(const sc_signature *signature, const sc_form *form)
{
    return !signature->inplace && !form->gathers && !form->by_offsets;
}

/*
 * What a run keeps, in the cache if there is one and else in the workspace, starts with the
 * number of the strategy that took the index.
 */
static inline int *sc_take_choice(sc_arena *kept)
{
    return sc_arena_take(kept, 1, sizeof(int));
}

#endif
