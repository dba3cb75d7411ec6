/* What the modes share: a strategy, which phase one chooses, and a call, which is one run of it. */
#ifndef ENGINE_MODE_H
#define ENGINE_MODE_H

#include "base/dtype.h"
#include "engine/problem.h"
#include "engine/sort.h"
#include "plan/arena.h"
#include "plan/writes.h"
#include "runtime/machine.h"

#include <stdatomic.h>
#include <string.h>

typedef struct sc_buffer {
    _Alignas(SC_CACHE_LINE) char bytes[SC_BUFFER];
} sc_buffer;

typedef struct sc_mode sc_mode;

typedef struct sc_strategy {
    sc_problem problem;
    sc_lanes lanes;   /* if there are any positions */
    sc_walk_fn *walk; /* or NULL; see walk.h */
    const sc_mode *mode;
    const sc_mode *cached_mode; /* for runs with a cache, which can afford more preparation */
    uint64_t traffic;           /* bytes, roughly */
    unsigned cores;  /* that the problem is worth; the call may have more, for its copy */
    int64_t tasks;   /* likewise */
    bool disposable; /* the output may be spoilt, and so is its own draft */
    struct {
        struct {
            bool drafts;       /* unless its keys are to be kept */
            int64_t per_stage; /* lanes staged at a time */
        } lanes;
        struct {
            int width_bits;
        } tiles;
        struct {
            int bits;          /* for the hash, which has 1 << bits bins; 0 for ranges of keys */
            int64_t chunk;     /* positions binned at a time */
            bool moves_values; /* they are binned beside the keys, and not fetched later */
        } binned;
        struct {
            sc_sort sort;
            bool has_high_sources; /* the values lie too far apart to be found by 32 bits */
        } sorted;
        struct {
            int64_t least_bytes; /* of the index and values, that a segment should have */
        } ascending;
        struct {
            bool keeps_keys;
        } gather;
    } tuning;
} sc_strategy;

typedef struct sc_space {
    sc_arena kept;    /* what `prepare` leaves for `apply`, which only reads it */
    sc_arena scratch; /* anything else */
    unsigned cores;
    bool cached; /* `kept` outlasts the run */
} sc_space;

/* The lanes of the first positions. Those of any later ones are the same, plus a constant. */
typedef struct sc_lane_table {
    int64_t period; /* positions after which they repeat; 0 if every lane is 0 */
    int64_t run;    /* positions for which they do so at one spacing */
    uint32_t offsets[2 * SC_BLOCK];
} sc_lane_table;

/* The checked sources and weights of the messages, in the order in which the mode takes them. */
typedef struct sc_messages {
    uint32_t *sources;
    char *weights; /* NULL if there are none; read them through sc_weights_of */
} sc_messages;

/* One run of a strategy. */
typedef struct sc_call {
    const sc_compute *compute;
    const sc_machine *machine;
    const sc_kernels *kernels;
    const sc_strategy *strategy;
    const sc_problem *problem;
    const sc_mode *mode;
    char *target, *values;
    const char *index;
    sc_messages messages;
    sc_space space; /* what is left for the mode to carve */
    sc_lane_table *lane_table;
    void *sort_spare;    /* the buffer that the sorted mode has done with */
    bool drafted;        /* the check pass made all of the result, in a draft (draft.h) */
    atomic_bool refused; /* an index is out of bounds, or the strategy guessed wrong */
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
    /* For a scatter that has `apply`: adds, from what `prepare` left, all that it will change. */
    void (*announce)(sc_call *call, sc_writes *writes);
};

extern const sc_mode sc_check_mode, sc_gather_mode, sc_segments_mode, sc_ascending_mode;
extern const sc_mode sc_lanes_mode, sc_copies_mode, sc_tiles_mode, sc_binned_mode, sc_sorted_mode;

bool sc_ascending_fits(const sc_strategy *strategy, const sc_machine *machine);
bool sc_copies_fit(const sc_strategy *strategy, const sc_machine *machine);
bool sc_tiles_fit(const sc_strategy *strategy, const sc_machine *machine);
bool sc_ranges_fit(const sc_strategy *strategy, const sc_machine *machine);

static inline const sc_dtype_kernels *sc_element_kernels(const sc_call *call)
{
    return &call->kernels->of[call->problem->dtype];
}

static inline const sc_reducer *sc_reducer_of(const sc_call *call)
{
    return &call->kernels->of[call->problem->accumulator].reduce[call->problem->form.reduce];
}

/* An input of rank 1, from one of its elements on. */
typedef struct sc_vector {
    const char *data;
    sc_dtype dtype;
    int64_t step;
} sc_vector;

static inline sc_vector sc_vector_from(const sc_compute *compute, int input, int64_t first)
{
    const sc_layout *layout = &compute->signature->inputs[input];
    int64_t step = layout->shape[0] > 1 ? layout->strides[0] : 1;
    return (sc_vector){
        sc_ahead(compute->inputs[input], first * step * sc_dtypes[layout->dtype].size),
        layout->dtype, step};
}

static inline void sc_run_tasks(const sc_call *call, int64_t count, sc_task_fn *task,
                                void *argument)
{
    call->compute->parallel_for(call->compute, (size_t)count, task, argument);
}

/* With smaller bins, neighbours would spend their time taking cache lines from each other. */
static inline int64_t sc_room_for_bins(const sc_problem *problem, const sc_machine *machine)
{
    uint64_t bins =
        sc_bytes_of_keys(problem, problem->span) / sc_ceil_div(machine->core_cache, 512);
    return bins < SC_MOST_BINS ? (int64_t)bins : SC_MOST_BINS;
}

/* Stores part of what the check pass leaves, `total` bytes in all. `fence` must follow. */
static inline void sc_store_for_later(const sc_call *call, void *to, const void *from, size_t size,
                                      int64_t total)
{
    if (total > call->machine->shared_cache / 4)
        call->kernels->stream(to, from, size, from);
    else
        memcpy(to, from, size);
}

/* Reads the part of the target that a range of keys names into cache. */
static inline void sc_warm(const sc_call *call, sc_range keys)
{
    int64_t key_bytes = sc_key_bytes(call->problem);
    sc_touch(call->target + keys.first * key_bytes, keys.count * key_bytes);
}

/* Whether to sc_warm so many keys first: they fit the cache, and most lines will be needed. */
static inline bool sc_worth_warming(const sc_call *call, int64_t updates, int64_t keys)
{
    int64_t size = sc_key_bytes(call->problem);
    return call->problem->packed && size <= SC_SHORT_ROW &&
           keys <= call->machine->core_cache / size && updates >= keys * size / SC_CACHE_LINE;
}

static inline void sc_widen_places(uint32_t *restrict wide, const uint16_t *restrict places,
                                   int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        wide[i] = places[i];
}

/* The least b with count <= 1 << b. */
static inline int sc_bits_for(int64_t count)
{
    return count <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)count - 1);
}

#endif
