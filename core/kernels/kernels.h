/*
 * The inner loops. kernels.c is compiled once for each instruction set, and every build gives the
 * same bits. Nothing here knows about shapes or threads, and arguments overlap only where it says
 * so.
 */
#ifndef KERNELS_KERNELS_H
#define KERNELS_KERNELS_H

#include "kernels/bin_map.h"

#include <scatter/op.h>

/* A key is a checked index, reduced to one number. This one names no row, and is left out. */
#define SC_SKIP UINT32_MAX

#define SC_REDUCE_COUNT (SC_REDUCE_MEAN + 1)

/* One coordinate of an index tuple: it must be below `size`, and adds `step` a unit to the key. */
typedef struct sc_coordinate {
    int64_t size;
    int64_t step;
} sc_coordinate;

/* How tuples become keys. */
typedef struct sc_key_rule {
    const sc_coordinate *coordinates;
    int depth;
    sc_bounds bounds;
    uint32_t base; /* added to every key */
} sc_key_rule;

/* Memory that will be wanted soon, and how many bytes of it to prefetch with each row or group. */
typedef struct sc_upcoming {
    const void *first;
    size_t size;
} sc_upcoming;

/* Short rows are moved in groups of so many. */
enum { SC_GROUP = 8 };

/* Rows to move between a table and a list of values. Sizes and steps count bytes. */
typedef struct sc_batch {
    char *cells; /* where the row with key 0 would be, which may be outside the table */
    size_t cell_step;
    char *values;
    size_t value_step;
    const uint32_t *keys;   /* none is SC_SKIP */
    const uint16_t *places; /* which row of the values each key has; NULL if they are in order */
    size_t count;
    size_t size;     /* of a row of cells */
    bool far;        /* the table is unlikely to be in cache, so its rows are worth prefetching */
    bool streams;    /* a gather should write past the cache, where it can. `fence` must follow */
    int32_t *counts; /* only for a mean: a negative number for each key, to which a row adds 1 */

    /* What the next batch will read. It is only prefetched, a little with each row. */
    const void *next_keys;
    const void *next_values; /* or its places, if this one has places */
    size_t next_key_size;    /* differs from a key's if they are still indices, or packed */
    sc_upcoming next_cells;  /* for each group, if the keys sweep through the table */
} sc_batch;

/* Positions whose int64 indices and values lie side by side, in lanes of one length. */
typedef struct sc_walk {
    const uint64_t *indices;
    uint64_t limit; /* of an index */
    char *values;
    size_t count;
    size_t lane_length, done; /* positions in a lane, and those of the first that came before */

    char *cells;      /* of the first lane, whose rows lie side by side */
    int32_t *counts;  /* likewise; as in an sc_batch */
    size_t lane_step; /* rows from one lane to the next */

    size_t swept_step;      /* bytes from one lane's `next_cells` to the next's */
    sc_upcoming next_cells; /* this and the rest are as in an sc_batch */
    bool far, streams;
} sc_walk;

/* Returns how many positions it took. It stops near an index past the limit, or a full count. */
typedef size_t sc_walk_fn(const sc_walk *walk);

/* The lists of an sc_fold are read this many items past their ends, to prefetch. */
enum { SC_FOLD_AHEAD = 32 };

/* Segments of messages, each to be reduced into one row. Sizes and steps count bytes. */
typedef struct sc_fold {
    char *cells;
    size_t cell_step;
    const int64_t *rows;   /* of each segment; NULL if segment s has row s */
    const int64_t *starts; /* each segment's first message, and the end of the last */
    size_t count;          /* of segments */
    bool resumes;          /* from the row's cells; otherwise an empty segment gives 0 */
    bool averages;         /* a sum is divided by the number of its terms */
    bool has_wide_cells;   /* they are float32, and the values 16-bit floats */

    const char *values;
    size_t value_step;
    const uint32_t *sources; /* which row of the values each message has; NULL if row i */
    const char *weights;     /* NULL if there are none, as always without `sources` */
    size_t length;           /* cells in a row */
} sc_fold;

typedef enum sc_optimiser {
    SC_SGD,
    SC_ADAGRAD,
    SC_ROW_ADAGRAD,
    SC_ADAM,
    SC_OPTIMISERS
} sc_optimiser;

typedef struct sc_rates {
    double rate, eps;
    double gains[2]; /* 1 - beta */
} sc_rates;

/* Updates `count` cells of one row, and that row of each state that the optimiser has. */
typedef void sc_step_fn(void *row, const void *gradient, void *first, void *second, size_t count,
                        const sc_rates *rates);

typedef struct sc_reducer {
    /* Reduces each row of values into the row of its key, in order. It stops after a row that
     * brings its count to 0, and returns how many it did. */
    size_t (*rows)(const sc_batch *batch);
    /* Reduces `size` bytes of values into as many cells. */
    void (*row)(char *cells, const char *values, size_t size);
    /* A value that changes no cell. Given only if regrouping a cell's updates keeps its bits. */
    const void *identity;
} sc_reducer;

typedef struct sc_dtype_kernels {
    /* `mean` adds and counts. The sums and products of 16-bit floats have float32 cells, and no
     * `row`. */
    sc_reducer reduce[SC_REDUCE_COUNT];
    /* By the cells in a row. Most are NULL. */
    sc_walk_fn *walk[SC_REDUCE_COUNT][8 + 1];
    /* Only for floats. `max` and `min` take no weights. */
    void (*fold[SC_REDUCE_COUNT])(const sc_fold *segments);
    /* For float32 and float64. */
    sc_step_fn *step[SC_OPTIMISERS];
    /* For those and the 16-bit floats: the largest magnitude, or a hair more. A NaN is infinite. */
    double (*largest)(const void *cells, size_t count);
    /* Steps count elements. */
    void (*copy)(void *to, int64_t to_step, const void *from, int64_t from_step, size_t count);

    /* These take a complex number as two of its parts, and are found under the part's dtype. */
    void (*divide)(void *cells, int64_t divisor, size_t count);
    /* Divides each cell whose count is more than `none` by that excess plus `extra`. */
    void (*average)(void *cells, const int32_t *counts, int32_t none, int32_t extra, size_t count);

    /* For the 16-bit floats. `narrow` leaves a cell as it is if that widens to the new value. */
    void (*widen)(float *wide, const void *cells, size_t count);
    void (*narrow)(void *cells, const float *wide, size_t count);
    /* Stochastic rounding of a row to numbers that `narrow` keeps: see halves.inc. */
    void (*round_randomly)(float *wide, size_t count, uint32_t key);

    /* For integers: `copy` into int64. A value that is too large becomes INT64_MAX. */
    void (*as_int64)(int64_t *to, int64_t to_step, const void *from, int64_t from_step,
                     size_t count);
    /* For int32 and int64. Turns packed tuples into keys; false if the bounds refuse one. */
    bool (*resolve)(uint32_t *keys, const void *tuples, size_t count, const sc_key_rule *rule);
    /* For int32 and int64. Whether all are equal. */
    bool (*uniform)(const void *indices, size_t count);

    /* For uint8, uint16 and uint32, which can hold keys below their largest value, and SC_SKIP. */
    void (*pack)(void *packed, const uint32_t *keys, size_t count);
    /* keys[i] = packed[i] + offsets[i] + base, unless it is SC_SKIP. `packed` may be `keys`. */
    void (*unpack)(uint32_t *keys, const void *packed, const uint32_t *offsets, uint32_t base,
                   size_t count);
} sc_dtype_kernels;

typedef struct sc_kernels {
    const char *isa;
    sc_dtype_kernels of[SC_DTYPE_COUNT];
    /* Copies the row of each key to the values. */
    void (*gather)(const sc_batch *batch);
    /* By the bytes in a row. Most are NULL. */
    sc_walk_fn *gather_walk[16 + 1];
    /* The bin of each key; for SC_SKIP, the one past the last. True if they never descend. */
    bool (*bins_of)(uint16_t *bins, const uint32_t *keys, sc_bin_map map, size_t count);
    /*
     * Lists, in order, the keys from `least` up to but not including `end` and their places among
     * `keys`, and returns how many. Both lists have room for `count`, which is at most 65536.
     */
    size_t (*sift)(uint32_t *sifted, uint16_t *places, const uint32_t *keys, size_t count,
                   uint32_t least, uint32_t end);
    /* The same for the keys that differ from the one before them. It reads keys[-1]. */
    size_t (*sift_changes)(uint32_t *sifted, uint16_t *places, const uint32_t *keys, size_t count);
    /* memcpy that writes past the cache, and prefetches as many bytes from `next`. Other threads
     * see the bytes only after `fence`. */
    void (*stream)(void *to, const void *from, size_t size, const void *next);
    void (*fence)(void);
} sc_kernels;

extern const sc_kernels sc_kernels_portable;
extern const sc_kernels sc_kernels_avx2;
void sc_make_avx512_kernels(sc_kernels *kernels);

/* How far ahead of a sequential read to prefetch. The hardware stops at the end of each page. */
enum { SC_READ_AHEAD = 2048 };

/* An address that need not be valid, as for a prefetch. */
static inline const void *sc_ahead(const void *memory, size_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its object */
    return (const void *)((uintptr_t)memory + offset);
}

static inline char *sc_cells_of(const sc_batch *batch, size_t i)
{
    return (char *)sc_ahead(batch->cells, batch->keys[i] * batch->cell_step);
}

static inline char *sc_values_of(const sc_batch *batch, size_t i)
{
    return batch->values + (batch->places ? batch->places[i] : i) * batch->value_step;
}

/* How many rows ahead a prefetch covers a trip to memory. 0 if that is within a row. */
static inline size_t sc_rows_ahead(size_t size)
{
    enum { BYTES_AHEAD = 4096, MOST_ROWS_AHEAD = 24 };
    size_t rows = (2 * BYTES_AHEAD / size + 1) / 2;
    return rows < MOST_ROWS_AHEAD ? rows : MOST_ROWS_AHEAD;
}

static inline void sc_prefetch(const void *memory, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 64)
        __builtin_prefetch(sc_ahead(memory, offset));
    __asm__ volatile(""); /* GCC drops calls to a function that does nothing but prefetch. */
}

/* Software prefetching covers the start of a long row, and the hardware's takes over from there. */
enum { SC_MOST_PREFETCHED = 512 };

/* A row seldom starts on a line, and then it ends on one more. */
static inline size_t sc_prefetched_of(const char *row, size_t size)
{
    return (size < SC_MOST_PREFETCHED ? size : SC_MOST_PREFETCHED) + (uintptr_t)row % 64;
}

static inline void sc_prefetch_row(const char *row, size_t size)
{
    sc_prefetch(row, sc_prefetched_of(row, size));
}

/* Brings memory into cache by reading it, since a processor drops most of a burst of prefetches. */
static inline void sc_touch(const void *memory, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 64)
        (void)((const volatile char *)memory)[offset];
}

#endif
