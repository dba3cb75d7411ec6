/*
 * A mode is a way to share a problem among cores. Each gives every cell one owner, who applies its
 * updates in the index's order, or regroups them only where that is exact. That is why the bits
 * never depend on the mode or the core count.
 */
#ifndef ENGINE_MODE_H
#define ENGINE_MODE_H

#include "engine/problem.h"
#include "plan/arena.h"
#include "runtime/machine.h"

#include <stdatomic.h>
#include <string.h>

/* How many positions are handled at a time, in buffers on the stack that stay in the first cache.
 */
enum { SC_BLOCK = 512, SC_LARGEST_ELEMENT = 16 };

/* Cutting slices into fewer bytes than this wastes what the hardware prefetches. */
enum { SC_LONG_PIECE = 2048 };

typedef struct sc_block {
    _Alignas(SC_CACHE_LINE) char bytes[SC_BLOCK * SC_LARGEST_ELEMENT];
} sc_block;

typedef struct sc_mode sc_mode;

typedef struct sc_strategy {
    sc_problem problem;
    const sc_mode *mode;
    const sc_mode *cached_mode; /* for runs with a cache, which can afford more preparation */
    uint64_t traffic;           /* bytes, roughly */
    unsigned cores; /* that the problem is worth; the call may have more, for its copy */
    struct {
        struct {
            int64_t per_stage; /* lanes staged, or warmed, at a time */
        } lanes;
        struct {
            int width_bits;
        } tiles;
        struct {
            int bits;      /* there are 1 << bits bins */
            int64_t chunk; /* positions binned at a time */
            bool by_cell;  /* the values are binned too, and applied cell by cell */
        } binned;
        struct {
            int passes, digit_bits;
        } sorted;
    } tuning;
} sc_strategy;

typedef struct sc_space {
    sc_arena kept;    /* what `prepare` leaves for `apply`, which only reads it */
    sc_arena scratch; /* anything else */
    unsigned cores;
} sc_space;

/* One run of a strategy. */
typedef struct sc_call {
    const sc_compute *compute;
    const sc_machine *machine;
    const sc_kernels *kernels;
    const sc_strategy *strategy;
    const sc_problem *problem;
    char *target, *values;
    const char *index;
    sc_space space;      /* not yet carved */
    bool drafted;        /* the check pass made all of the result, for `apply` to copy out */
    atomic_bool refused; /* an index is out of bounds, or not uniform as the strategy needs */
} sc_call;

struct sc_mode {
    const char *name;
    /* Optional: fills strategy->tuning. */
    void (*tune)(sc_strategy *strategy, const sc_machine *machine);
    /* Optional: carves `space`, which has no memory. */
    void (*measure)(const sc_strategy *strategy, sc_space *space);
    /* The check pass. Reads all of the index, and is left out if compute->cache_valid. */
    void (*prepare)(sc_call *call);
    /* Optional. Cannot fail. */
    void (*apply)(sc_call *call);
};

extern const sc_mode sc_check_mode, sc_gather_mode;
extern const sc_mode sc_lanes_mode, sc_copies_mode, sc_split_mode, sc_tiles_mode, sc_binned_mode,
    sc_sorted_mode;

/* The leading axes of the positions along which no two share a key. */
typedef struct sc_lanes {
    int64_t count;
    int64_t positions; /* in each, and consecutive */
    int64_t span;      /* of each one's keys */
    int64_t step;      /* from one's keys to the next's, if `apart` */
    bool apart;        /* evenly spaced, with ranges of keys that do not interleave */
} sc_lanes;

sc_lanes sc_lanes_of(const sc_problem *problem);

bool sc_copies_fit(const sc_strategy *strategy, const sc_machine *machine);
bool sc_split_fits(const sc_strategy *strategy, const sc_machine *machine);
bool sc_tiles_fit(const sc_strategy *strategy, const sc_machine *machine);

static inline const sc_dtype_kernels *sc_element_kernels(const sc_call *call)
{
    return &call->kernels->of[call->problem->dtype];
}

static inline const sc_reducer *sc_reducer_of(const sc_call *call)
{
    return &call->kernels->of[call->problem->accumulator].reduce[call->problem->form.reduce];
}

static inline void sc_run_tasks(const sc_call *call, int64_t count, sc_task_fn *task,
                                void *argument)
{
    call->compute->parallel_for(call->compute, (size_t)count, task, argument);
}

/* The bytes that so many keys stand for, which a last wide step can take past the target's end. */
static inline uint64_t sc_bytes_of_keys(const sc_problem *problem, int64_t keys)
{
    return sc_saturating_mul(keys, problem->unit * problem->size);
}

/* With smaller bins, neighbours would spend their time taking cache lines from each other. */
static inline int64_t sc_room_for_bins(const sc_problem *problem, const sc_machine *machine)
{
    uint64_t bins =
        sc_bytes_of_keys(problem, problem->span) / sc_ceil_div(machine->core_cache, 512);
    return bins < SC_MOST_BINS ? (int64_t)bins : SC_MOST_BINS;
}

/* Into how many rounds to cut tasks that cannot be more numerous, so that a helper can leave. */
static inline int64_t sc_rounds_for(const sc_call *call)
{
    enum { GRAINS_PER_TASK = 64 };
    const sc_strategy *strategy = call->strategy;
    return 1 +
           (int64_t)(strategy->traffic / call->machine->grain / GRAINS_PER_TASK / strategy->cores);
}

/* Stores part of what the check pass leaves for each position. The `fence` kernel must follow. */
static inline void sc_store_for_later(const sc_call *call, void *to, const void *from, size_t size)
{
    if (call->problem->count > call->machine->shared_cache / 16)
        call->kernels->stream(to, from, size, from);
    else
        memcpy(to, from, size);
}

/* Reads the part of the target that a range of keys names into cache. */
static inline void sc_warm(const sc_call *call, sc_range keys)
{
    int64_t key_bytes = call->problem->unit * call->problem->size;
    sc_touch(call->target + keys.first * key_bytes, keys.count * key_bytes);
}

/* Whether to sc_warm a range of cells first: it fits the cache, and most lines will be needed. */
static inline bool sc_worth_warming(const sc_call *call, int64_t updates, int64_t cells)
{
    int64_t size = call->problem->size;
    return call->problem->gapless && cells <= call->machine->core_cache / size &&
           updates >= cells * size / SC_CACHE_LINE;
}

/* The least b with count <= 1 << b. */
static inline int sc_bits_for(int64_t count)
{
    return count <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)count - 1);
}

#endif
