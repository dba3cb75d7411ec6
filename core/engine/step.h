/*
 * An optimiser's step: sums each distinct row's gradients, and updates that row and its state.
 *
 * It must not leave a number that is not finite, and must know so before its first write. One quick
 * pass finds the largest gradient, which nearly always proves that nothing can overflow. Each row
 * for which it does not is first stepped on a copy, and the copy decides.
 */
#ifndef ENGINE_STEP_H
#define ENGINE_STEP_H

#include "engine/program.h"

enum { SC_MOST_STATES = 2 };

/* An optimiser's tiling state. The table and the states are written inputs with contiguous rows. */
typedef struct sc_stepper {
    sc_program program; /* sums the gradients into rows that are side by side */
    sc_optimiser optimiser;
    int first_state, states; /* among the inputs */
    bool rounds_randomly;    /* a 16-bit table */
    int64_t writes;          /* which seeds that */

    int64_t batch; /* rows whose gradients are summed at a time */
    uint64_t slots_at;
} sc_stepper;

/* After sc_program_tile: fills in what follows `writes`, and adds to the workspace. */
void sc_stepper_tile(sc_stepper *stepper, sc_tiling *tiling);

/* The same call, but with the watcher's context for one of the written inputs. */
sc_compute sc_writing_to(const sc_compute *compute, int input);

/*
 * For a call whose index has been checked. Refuses a gradient or weight that is not finite, a sum
 * of them that is not, and a step that would spoil a row of finite numbers or its state. It relies
 * on a state that earlier steps could have made from zeros.
 */
sc_status sc_check_step(const sc_call *call, const sc_rates *rates, sc_error *error);

/* After that. Announces its writes, and cannot fail. */
void sc_take_step(const sc_call *call, const sc_rates *rates);

#endif
