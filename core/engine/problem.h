/*
 * The one form that every built-in operator lowers to.
 *
 * An operator describes its loops as they are written (sc_form). sc_problem_init reorders and
 * merges them by stride, so that a view costs what the memory under it costs. What comes out is a
 * list of positions, each of which moves one row: cells that are adjacent in the target, or just
 * one cell. The row starts at `key * unit`. The key is the position's own offset in the target (its
 * lane) plus each coordinate of its index tuple times that coordinate's step.
 *
 * Invariant of a scatter: rows with different keys share no cell, and the positions that have one
 * key are still in the order of the index. So that order is all that a mode has to keep.
 */
#ifndef ENGINE_PROBLEM_H
#define ENGINE_PROBLEM_H

#include "kernels/kernels.h"
#include "plan/nest.h"

/* The order of an operator's inputs. */
enum { SC_IN_TARGET, SC_IN_INDEX, SC_IN_VALUES };

/* What an operator fills in. The two nests have at most SC_MAX_RANK axes between them. */
typedef struct sc_form {
    sc_nest positions; /* the target's step is 0 on the axes along which keys may repeat */
    sc_nest slice;     /* further axes, along which the index stands still */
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
    sc_form form; /* without a slice; the positions' and coordinates' target steps are in units */
    sc_nest lanes, values, index; /* `form.positions`, one role each */

    int64_t count;      /* positions */
    int64_t length;     /* cells a row */
    int64_t value_step; /* from one of a row's values to the next */
    int64_t unit;       /* cells from one key to the next; 1 if `length` is */
    int64_t span;       /* every key is less; 0 if the target has no cell to name */
    int64_t reach;      /* bytes from the target's first cell to the end of its last */
    int64_t uniform; /* each position stands for this many adjacent indices, which must be equal */

    sc_dtype dtype, index_dtype;
    sc_dtype accumulator; /* float32 for a sum or product of 16-bit floats, and otherwise `dtype` */
    int64_t size;         /* of an element of `dtype` */
    bool counted;         /* the result depends on how many updates a cell has had */
    bool stateful;        /* counted or widened: a cell's updates cannot be applied one by one */
    bool packed;          /* the rows of all keys lie side by side, and belong to the target */
} sc_problem;

void sc_problem_init(sc_problem *problem, const sc_form *lowered, const sc_layout *target,
                     sc_dtype index_dtype);

/* Whether the kernels read an index of this dtype where it lies. Any other is widened first. */
static inline bool sc_is_plain_index(sc_dtype dtype)
{
    return dtype == SC_INT32 || dtype == SC_INT64;
}

static inline int64_t sc_row_bytes(const sc_problem *problem)
{
    return problem->length * problem->size;
}

static inline int64_t sc_key_bytes(const sc_problem *problem)
{
    return problem->unit * problem->size;
}

/* The bytes that so many keys stand for, which a last wide step can take past the target's end. */
static inline uint64_t sc_bytes_of_keys(const sc_problem *problem, int64_t keys)
{
    return sc_saturating_mul(keys, sc_key_bytes(problem));
}

/* Whether every position has the same values, as when they are a plain number. */
static inline bool sc_values_are_shared(const sc_problem *problem)
{
    return sc_nest_span(&problem->values, SC_VALUES) == 1;
}

/* Whether the values of each position come right after those of the one before. */
static inline bool sc_values_are_packed(const sc_problem *problem)
{
    return problem->values.rank == 1 && problem->value_step == 1 &&
           problem->values.axes[0].step[SC_VALUES] == problem->length;
}

/*
 * The form that a problem takes if its index proves constant along the innermost axis, as one
 * expanded from a column does. Returns that axis's size, or 0 if nothing would be gained.
 */
int64_t sc_form_if_uniform(sc_form *guess, const sc_problem *problem);

/* The leading axes of the positions, along which no two share a key. */
typedef struct sc_lanes {
    int64_t count;
    int64_t positions; /* in each, and consecutive */
    int64_t span;      /* of each one's keys */
    int64_t step;      /* from one's keys to the next's, if `apart` */
    bool apart;        /* evenly spaced, with ranges of keys that do not interleave */
} sc_lanes;

sc_lanes sc_lanes_of(const sc_problem *problem);

/* Into how many pieces a row can be cut, none less than a cache line. */
int64_t sc_most_pieces(const sc_problem *problem);

/* The cells of one of those pieces. */
sc_range sc_piece(const sc_problem *problem, int64_t pieces, int64_t piece);

#endif
