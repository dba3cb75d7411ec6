/* A nest of loops that steps through up to three tensors at once, in row-major order. */
#ifndef PLAN_NEST_H
#define PLAN_NEST_H

#include "base/checked.h"

#include <scatter/types.h>

typedef enum sc_role {
    SC_TARGET, /* the tensor that the index points into */
    SC_VALUES, /* a scatter's updates, or a gather's output */
    SC_INDEX,
    SC_ROLES,
} sc_role;

typedef struct sc_axis {
    int64_t size;
    int64_t step[SC_ROLES]; /* in elements */
} sc_axis;

typedef struct sc_nest {
    int rank;
    sc_axis axes[SC_MAX_RANK]; /* outermost first */
} sc_nest;

typedef struct sc_range {
    int64_t first;
    int64_t count;
} sc_range;

/* Part `part` of `total` items that are cut into `parts` of nearly one length. */
static inline sc_range sc_part(int64_t total, int64_t parts, int64_t part)
{
    int64_t each = total / parts, longer = total % parts;
    return (sc_range){part * each + sc_min(part, longer), each + (part < longer)};
}

/* Takes up to `most` items off the front of `rest`. */
static inline sc_range sc_take(sc_range *rest, int64_t most)
{
    sc_range taken = {rest->first, sc_min(rest->count, most)};
    rest->first += taken.count;
    rest->count -= taken.count;
    return taken;
}

static inline void sc_nest_push(sc_nest *nest, sc_axis axis)
{
    nest->axes[nest->rank++] = axis;
}

/* The same steps in the same order, with as few axes as can be, but at least one. */
sc_nest sc_nest_merged(const sc_nest *nest);

/* Likewise for one role alone, which often merges further. */
sc_nest sc_nest_only(const sc_nest *nest, sc_role role);

/* Whether `inner` is so long that the next step along `outer` carries on from its end. */
bool sc_axis_continues(const sc_axis *outer, const sc_axis *inner);

/* Reorders the axes so that the loops follow memory: the longest steps go outermost. With
 * `ordered`, axes along which the target stands still keep their order among themselves. */
void sc_nest_sort(sc_nest *nest, bool ordered);

/* The merged nest that steps through two tensors of one shape, in any order. */
sc_nest sc_nest_of(const sc_layout *target, const sc_layout *values);

int64_t sc_nest_count(const sc_nest *nest);

/* One more than the largest offset. */
int64_t sc_nest_span(const sc_nest *nest, sc_role role);

/* The rest takes merged nests that are not empty. */

static inline const sc_axis *sc_nest_inner(const sc_nest *nest)
{
    return &nest->axes[nest->rank - 1];
}

static inline int64_t sc_nest_offset(const sc_nest *nest, sc_role role, int64_t position)
{
    int64_t offset = 0;
    for (int axis = nest->rank - 1; axis > 0; axis--) {
        offset += position % nest->axes[axis].size * nest->axes[axis].step[role];
        position /= nest->axes[axis].size;
    }
    return offset + position * nest->axes[0].step[role];
}

/* Whether runs along the innermost axis are long enough to be worth a kernel call each. */
static inline bool sc_has_long_runs(const sc_nest *nest)
{
    return nest->rank == 1 || sc_nest_inner(nest)->size >= 32;
}

/* Takes positions off the front of `rest`, as far as the end of the innermost axis. */
static inline sc_range sc_take_run(const sc_nest *nest, sc_range *rest)
{
    int64_t size = sc_nest_inner(nest)->size;
    return sc_take(rest, nest->rank == 1 ? size : size - rest->first % size);
}

/* Writes the offsets of a range of positions. */
void sc_nest_offsets(const sc_nest *nest, sc_role role, sc_range range, int64_t *offsets);

/*
 * Cuts a range of positions into strips along the innermost axis:
 *
 *     for (sc_strip strip = sc_strips(nest, range, longest); sc_next_strip(&strip);)
 */
typedef struct sc_strip {
    int64_t offset[SC_ROLES];
    int64_t length;
    int64_t done; /* positions of the range that came before this strip */

    const sc_nest *nest;
    int64_t total, longest;
    int64_t at[SC_MAX_RANK];
} sc_strip;

/* Member by member, since zeroing the whole struct is a tenth of the check pass. */
static inline sc_strip sc_strips(const sc_nest *nest, sc_range range, int64_t longest)
{
    sc_strip strip;
    strip.nest = nest;
    strip.total = range.count;
    strip.longest = longest;
    strip.length = strip.done = 0;
    for (int role = 0; role < SC_ROLES; role++)
        strip.offset[role] = 0;

    int64_t rest = range.count > 0 ? range.first : 0;
    for (int axis = nest->rank - 1; axis >= 0; axis--) {
        const sc_axis *along = &nest->axes[axis];
        bool carries = axis > 0 && rest > 0;
        strip.at[axis] = carries ? rest % along->size : rest;
        rest = carries ? rest / along->size : 0;
        for (int role = 0; role < SC_ROLES; role++)
            strip.offset[role] += strip.at[axis] * along->step[role];
    }
    return strip;
}

static inline void sc_strip_move(sc_strip *strip, int axis, int64_t distance)
{
    strip->at[axis] += distance;
    for (int role = 0; role < SC_ROLES; role++)
        strip->offset[role] += distance * strip->nest->axes[axis].step[role];
}

static inline bool sc_next_strip(sc_strip *strip)
{
    strip->done += strip->length;
    if (strip->done == strip->total)
        return false;

    const sc_axis *axes = strip->nest->axes;
    int inner = strip->nest->rank - 1, axis = inner;
    int64_t distance = strip->length;
    for (; strip->at[axis] + distance == axes[axis].size; axis--, distance = 1)
        sc_strip_move(strip, axis, -strip->at[axis]);
    sc_strip_move(strip, axis, distance);

    strip->length = sc_min(sc_min(strip->total - strip->done, strip->longest),
                           axes[inner].size - strip->at[inner]);
    return true;
}

#endif
