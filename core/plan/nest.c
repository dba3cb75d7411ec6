#include "plan/nest.h"

bool sc_axis_continues(const sc_axis *outer, const sc_axis *inner)
{
    for (int role = 0; role < SC_ROLES; role++) {
        int64_t whole;
        if (!sc_checked_mul(inner->size, inner->step[role], &whole) || whole != outer->step[role])
            return false;
    }
    return true;
}

sc_nest sc_nest_merged(const sc_nest *nest)
{
    sc_nest merged = {0};
    for (int i = 0; i < nest->rank; i++) {
        sc_axis axis = nest->axes[i];
        if (axis.size == 1)
            continue;
        if (merged.rank > 0 && sc_axis_continues(sc_nest_inner(&merged), &axis))
            axis.size *= merged.axes[--merged.rank].size;
        sc_nest_push(&merged, axis);
    }
    if (merged.rank == 0)
        sc_nest_push(&merged, (sc_axis){.size = 1});
    return merged;
}

sc_nest sc_nest_only(const sc_nest *nest, sc_role role)
{
    sc_nest only = {.rank = nest->rank};
    for (int i = 0; i < nest->rank; i++) {
        only.axes[i].size = nest->axes[i].size;
        only.axes[i].step[role] = nest->axes[i].step[role];
    }
    return sc_nest_merged(&only);
}

/* The index and the values are read in turn. The target is read at random, and only breaks ties. */
static bool belongs_outside(const sc_axis *axis, const sc_axis *other)
{
    uint64_t own = (uint64_t)axis->step[SC_INDEX] + (uint64_t)axis->step[SC_VALUES];
    uint64_t others = (uint64_t)other->step[SC_INDEX] + (uint64_t)other->step[SC_VALUES];
    return own != others ? own > others : axis->step[SC_TARGET] > other->step[SC_TARGET];
}

void sc_nest_sort(sc_nest *nest, bool ordered)
{
    for (int i = 1; i < nest->rank; i++) {
        sc_axis axis = nest->axes[i];
        int at = i;
        for (; at > 0; at--) {
            const sc_axis *outer = &nest->axes[at - 1];
            bool pinned = ordered && axis.step[SC_TARGET] == 0 && outer->step[SC_TARGET] == 0;
            if (pinned || !belongs_outside(&axis, outer))
                break;
            nest->axes[at] = *outer;
        }
        nest->axes[at] = axis;
    }
}

sc_nest sc_nest_of(const sc_layout *target, const sc_layout *values)
{
    sc_nest nest = {0};
    for (int i = 0; i < target->rank; i++)
        sc_nest_push(&nest, (sc_axis){target->shape[i], {target->strides[i], values->strides[i]}});
    nest = sc_nest_merged(&nest);
    sc_nest_sort(&nest, false);
    return sc_nest_merged(&nest);
}

int64_t sc_nest_count(const sc_nest *nest)
{
    int64_t count = 1;
    for (int i = 0; i < nest->rank; i++)
        count *= nest->axes[i].size;
    return count;
}

int64_t sc_nest_span(const sc_nest *nest, sc_role role)
{
    int64_t span = 1;
    for (int i = 0; i < nest->rank; i++)
        span += (nest->axes[i].size - 1) * nest->axes[i].step[role];
    return span;
}

void sc_nest_offsets(const sc_nest *nest, sc_role role, sc_range range, int64_t *offsets)
{
    int64_t step = sc_nest_inner(nest)->step[role];
    for (sc_strip strip = sc_strips(nest, range, INT64_MAX); sc_next_strip(&strip);) {
        int64_t *out = offsets + strip.done, first = strip.offset[role], length = strip.length;
        for (int64_t i = 0; i < length; i++)
            out[i] = first + i * step;
    }
}
