#include "engine/cut.h"

#include "engine/resolve.h"

typedef struct sample {
    uint32_t keys[SC_SAMPLES]; /* ascending */
    int count;
} sample;

static sample take_sample(const sc_call *call)
{
    sample taken = {0};
    int64_t wanted = sc_min(SC_SAMPLES, call->problem->count);
    for (int64_t i = 0; i < wanted; i++) {
        sc_range stretch = sc_part(call->problem->count, wanted, i);
        /* A varying place in each stretch, so that the sample does not keep to a few lanes. */
        int64_t place = (int64_t)((uint64_t)i * 0x9e3779b9 % (uint64_t)stretch.count);
        uint32_t key;
        if (!sc_resolve(call, (sc_range){stretch.first + place, 1}, &key) || key == SC_SKIP)
            continue;
        int at = taken.count++;
        for (; at > 0 && taken.keys[at - 1] > key; at--)
            taken.keys[at] = taken.keys[at - 1];
        taken.keys[at] = key;
    }
    return taken;
}

/* A cache line; or more if staging the target, a granule at a time, is most of the work. */
static int least_granule_bits(const sc_problem *problem)
{
    int64_t staged =
        problem->stateful ? problem->reach / problem->count * SC_UPDATES_PER_GRANULE : 0;
    return sc_bits_for(sc_ceil_div(sc_max(staged, SC_CACHE_LINE), sc_key_bytes(problem)));
}

/* One range of keys a bin is kindest to the caches, unless that leaves a core with too much. */
static void choose_map(const sc_strategy *strategy, const sample *taken, sc_cut *cut)
{
    sc_bin_map map = {sc_bits_for(sc_bin_capacity(strategy)), strategy->tuning.binned.bits};
    int too_many = taken->count / 4 / (int)strategy->cores + 1;
    for (int i = too_many; i < taken->count && strategy->cores > 1; i++)
        cut->skewed |= sc_bin_of(map, taken->keys[i]) == sc_bin_of(map, taken->keys[i - too_many]);
    if (cut->skewed)
        map.granule_bits = (int)sc_min(map.granule_bits, least_granule_bits(&strategy->problem));
    cut->map = map;
}

/* The nearest key whose row starts a cache line, so that two cores do not fight over one. */
static uint32_t on_a_line(const sc_call *call, int64_t key)
{
    const sc_problem *problem = call->problem;
    for (int64_t tried = 0; tried < SC_CACHE_LINE && !problem->stateful; tried++) {
        int64_t near = key + (tried % 2 ? (tried + 1) / 2 : -tried / 2);
        if (near > 0 && near < problem->span &&
            (uintptr_t)(call->target + near * sc_key_bytes(problem)) % SC_CACHE_LINE == 0)
            return (uint32_t)near;
    }
    return (uint32_t)key;
}

/* Where the sample is thin, so are the updates, and their rows will not stay in cache. */
static int weight_of(const sc_call *call, const sample *taken, int i)
{
    int64_t gap = taken->keys[sc_min(i + 1, taken->count - 1)] - taken->keys[sc_max(i - 1, 0)];
    return sc_bytes_of_keys(call->problem, gap) > (uint64_t)call->machine->core_cache / 8
               ? SC_MISS_WEIGHT
               : 1;
}

static void choose_pivots(const sc_call *call, const sample *taken, uint32_t *pivots)
{
    int ranges = (int)call->strategy->cores, total = 0;
    for (int i = 0; i < taken->count; i++)
        total += weight_of(call, taken, i);

    pivots[0] = 0;
    for (int range = 1, i = 0, below = 0; range < ranges; range++) {
        for (; i < taken->count - 1 && below * ranges < total * range; i++)
            below += weight_of(call, taken, i);
        pivots[range] = (uint32_t)sc_max(pivots[range - 1], on_a_line(call, taken->keys[i]));
    }
    pivots[ranges] = (uint32_t)call->problem->span;
}

sc_cut sc_choose_cut(const sc_call *call)
{
    sample taken = take_sample(call);
    sc_cut cut = {0};
    if (call->strategy->tuning.binned.bits > 0)
        choose_map(call->strategy, &taken, &cut);
    else
        choose_pivots(call, &taken, cut.pivots);
    return cut;
}
