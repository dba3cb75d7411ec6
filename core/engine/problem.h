/*
 * The one form that every built-in operator lowers to.
 *
 * An operator describes its loops as they are written (sc_form). sc_problem_init reorders and
 * merges them by stride, so that a view costs what the memory under it costs. What comes out is a
 * list of positions, each of which moves one row: cells that are adjacent in the target, or just
 * one cell. The row starts at `key * unit`. The key is the position's own offset in the target (its
 * lane) plus each coordinate of its index tuple times that coordinate's step.
 *
 * What a position brings to its row is its message. For a plain scatter that is the values which
 * lie at the position. With `has_messages` it is a row of the values that a second index may pick
 * and a weight may scale. Such a row stays whole, whatever its layout, and its number is its key.
 *
 * Invariant of a scatter: rows with different keys share no cell, and the positions that have one
 * key are still in the order of the index. So that order is all that a mode has to keep.
 */
#ifndef ENGINE_PROBLEM_H
#define ENGINE_PROBLEM_H

#include "engine/tuning.h"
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

    bool has_messages;
    bool by_offsets;      /* the index holds offsets, and the values take the target's place */
    int sources, weights; /* the inputs that have these, or 0 */
    sc_coordinate source; /* the rows of the values; without messages, each element starts one */
    int64_t heads; /* weights of each message. If several, the slice's first axis is theirs */
    int passes;    /* how often a row of the target's size is read or written */

    /* For the text of a refusal. */
    bool tuples;   /* the index's last axis holds the coordinates */
    int first_dim; /* the target's axis that the first coordinate indexes */
} sc_form;

typedef struct sc_problem {
    sc_form form;                 /* its slice is one row; the target's other steps are in units */
    sc_nest lanes, values, index; /* `form.positions`, one role each */

    int64_t count;      /* positions */
    int64_t length;     /* cells a row */
    int64_t value_step; /* from one of a row's values to the next */
    int64_t unit;       /* cells from one key to the next; 1 if `length` is */
    int64_t span;       /* every key is less; 0 if the target has no cell to name */
    int64_t reach;      /* bytes from the target's first cell to the end of its last */
    int64_t uniform; /* each position stands for this many adjacent indices, which must be equal */

    sc_dtype dtype, index_dtype;
    sc_dtype accumulator; /* float32 for arithmetic on 16-bit floats, and otherwise `dtype` */
    int64_t size;         /* of an element of `dtype` */
    bool counted;         /* the result depends on how many updates a cell has had */
    bool long_means; /* a cell of float32 parts may take the mean of several runs; see mean.h */
    bool stateful;   /* counted or widened: a cell's updates cannot be applied one by one */
    bool packed;     /* the rows of all keys lie side by side, and belong to the target */
} sc_problem;

void sc_problem_init(sc_problem *problem, const sc_form *lowered, const sc_layout *target,
                     const sc_layout *inputs);

static inline int sc_values_input(const sc_form *form)
{
    return form->by_offsets ? SC_IN_TARGET : SC_IN_VALUES;
}

static inline bool sc_is_half(sc_dtype dtype)
{
    return dtype == SC_FLOAT16 || dtype == SC_BFLOAT16;
}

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

/* Whether the cells of a row lie side by side, in the target and in the values. */
static inline bool sc_rows_are_adjacent(const sc_problem *problem)
{
    const sc_axis *cells = sc_nest_inner(&problem->form.slice);
    return problem->length == 1 || (cells->size == problem->length && cells->step[SC_TARGET] == 1 &&
                                    cells->step[SC_VALUES] == 1);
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
