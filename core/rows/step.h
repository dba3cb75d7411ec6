/* An optimiser's step: sums each distinct row's gradients, and updates that row and its state. */
#ifndef ROWS_STEP_H
#define ROWS_STEP_H

#include "rows/grouping.h"

enum { SC_MOST_STATES = 2 };

/* An optimiser's state. The table and the states are written inputs with contiguous rows. */
typedef struct sc_stepper {
    sc_messages messages;
    sc_optimiser optimiser;
    int first_state, states; /* among the inputs */

    int64_t batch; /* rows whose gradients are summed at a time */
    uint64_t slots_at;
} sc_stepper;

/* Fills in what follows `states`, and all of `tiling`. */
void sc_stepper_tile(sc_stepper *stepper, const sc_signature *signature, sc_tiling *tiling);

/* The same call, but with the watcher's context for one of the written inputs. */
sc_compute sc_writing_to(const sc_compute *compute, int input);

/* Announces its writes, and cannot fail. */
void sc_take_step(const sc_compute *compute, const sc_grouping *grouping, const sc_rates *rates);

#endif
