/*
 * The one form that every built-in operator lowers to.
 *
 * Each position of the index names a slice of the target and a slice of the values. The target's
 * slice starts at `key * unit`, where the key is the position's own target offset (its lane) plus
 * each coordinate of its tuple times that coordinate's step. Slices with different keys share no
 * cell, so the only order that matters is among the positions with one key.
 */
#ifndef ENGINE_PROBLEM_H
#define ENGINE_PROBLEM_H

#include "kernels/kernels.h"
#include "plan/nest.h"

/* The order of an operator's inputs. */
enum { SC_IN_TARGET, SC_IN_INDEX, SC_IN_VALUES };

/* What an operator fills in. */
typedef struct sc_form {
    sc_nest positions; /* the target's step is 0 on the axes along which keys may repeat */
    sc_nest slice;
    int depth;
    sc_coordinate coordinates[SC_MAX_RANK];
    int64_t tuple_step; /* in the index, from one coordinate to the next */

    bool gathers; /* from the target to the values */
    sc_reduce reduce;
    bool include_self;
    sc_bounds bounds;

    /* For messages. */

    bool tuples;   /* the index's last axis holds the coordinates */
    int first_dim; /* the target's axis that the first coordinate indexes */
} sc_form;

typedef struct sc_problem {
    sc_form form; /* nests merged; the positions' and coordinates' target steps are in units */
    sc_nest lanes, values, index; /* `form.positions`, one role each */

    int64_t count;   /* positions */
    int64_t length;  /* elements a slice */
    int64_t unit;    /* elements from one key to the next; 1 if `length` is */
    int64_t span;    /* every key is less; 0 if the target has no cell to name */
    int64_t uniform; /* each position stands for this many adjacent indices, which must be equal */

    sc_dtype dtype, index_dtype;
    sc_dtype accumulator; /* float32 where a 16-bit float is reduced, and otherwise `dtype` */
    int64_t size;         /* of an element of `dtype` */
    bool counted;         /* the result depends on how many updates a cell has had */
    bool stateful;        /* counted or widened: a cell's updates cannot be applied one by one */
    bool gapless;         /* every byte within the target's reach is its own */
} sc_problem;

void sc_problem_init(sc_problem *problem, const sc_form *lowered, const sc_layout *target,
                     sc_dtype index_dtype);

/* Whether the first value of each position comes right after that of the one before. */
static inline bool sc_values_are_adjacent(const sc_problem *problem)
{
    return problem->values.rank == 1 && problem->values.axes[0].step[SC_VALUES] == 1;
}

/*
 * The form that `form` takes if the index proves constant along its last axis, as one expanded
 * from a column does. Returns that axis's size, or 0 if nothing would be gained.
 */
int64_t sc_form_if_uniform(sc_form *guess, const sc_form *form);

#endif
