/*
 * The inner loops. kernels.c is compiled once for each instruction set, and every build gives the
 * same bits. Nothing here knows about shapes or threads, and arguments overlap only where it says
 * so.
 */
#ifndef KERNELS_KERNELS_H
#define KERNELS_KERNELS_H

#include "kernels/bin_map.h"

#include <scatter/op.h>

/* A key is a checked index, reduced to one number. This one names no cell: its update is dropped.
 */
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

/* cells[0] is the cell whose key is `origin`. */
typedef struct sc_window {
    void *cells;
    size_t origin;
    bool far;   /* unlikely to be in cache, so worth prefetching */
    bool skips; /* some keys may be SC_SKIP */
} sc_window;

typedef struct sc_updates {
    const uint32_t *keys;
    const void *values;
    size_t count;
    /* As many that will come soon. They are only prefetched, a little with each update. */
    const void *next_keys, *next_values;
    size_t next_key_size; /* larger than a key's if they are indices still */
} sc_updates;

/* A pick is a key, above the place of its value in a run of 1 << SC_PLACE_BITS of them. */
enum { SC_PLACE_BITS = 11 };

typedef struct sc_reducer {
    /* cells[i] = reduce(cells[i], values[i]) */
    void (*row)(void *cells, const void *values, size_t count);
    /* window[keys[i]] = reduce(window[keys[i]], values[i]), in order */
    void (*keyed)(const sc_window *window, const sc_updates *updates);
    /* The same where the keys are picks, about one for every two values. None is SC_SKIP. */
    void (*picked)(void *cells, const sc_updates *updates);
    /* A value that changes no cell. Given only if regrouping a cell's updates keeps its bits. */
    const void *identity;
} sc_reducer;

typedef struct sc_dtype_kernels {
    /* `mean` holds `add`. The 16-bit floats have only `none`: they are reduced as float32. */
    sc_reducer reduce[SC_REDUCE_COUNT];
    /* Steps count elements. */
    void (*copy)(void *to, int64_t to_step, const void *from, int64_t from_step, size_t count);
    /* values[i] = window[keys[i]], or zero for SC_SKIP */
    void (*gather)(void *values, const sc_window *window, const uint32_t *keys, size_t count);
    /* to[places[i]] = from[i] */
    void (*deal)(void *to, const void *from, const uint16_t *places, size_t count);
    /* cells[i] /= divisor */
    void (*divide)(void *cells, int64_t divisor, size_t count);

    /* For the 16-bit floats. `narrow` leaves a cell as it is if that widens to the new value. */
    void (*widen)(float *wide, const void *cells, size_t count);
    void (*narrow)(void *cells, const float *wide, size_t count);

    /* For the index dtypes. Turns packed tuples into keys; false if the bounds refuse one. */
    bool (*resolve)(uint32_t *keys, const void *tuples, size_t count, const sc_key_rule *rule);
    /* For the index dtypes. Whether all are equal. */
    bool (*uniform)(const void *indices, size_t count);
} sc_dtype_kernels;

typedef struct sc_kernels {
    const char *isa;
    sc_dtype_kernels of[SC_DTYPE_COUNT];
    /* The bin of each key; for SC_SKIP, the one past the last. True if they never descend. */
    bool (*bins_of)(uint16_t *bins, const uint32_t *keys, sc_bin_map map, size_t count);
    /* to[i] = keys[i] + first + i * step, unless that key is SC_SKIP. `to` may be `keys`. */
    void (*offset_keys)(uint32_t *to, const uint32_t *keys, uint32_t first, uint32_t step,
                        size_t count);
    /*
     * Lists, in order, the picks of the keys from `least` up to but not including `end`, and
     * returns how many. `picks` has room for `count`.
     */
    size_t (*list_picks)(uint32_t *picks, const uint32_t *keys, size_t count, uint32_t least,
                         uint32_t end);
    /* memcpy that writes past the cache, and prefetches as many bytes from `next`. Other threads
     * see the bytes only after `fence`. */
    void (*stream)(void *to, const void *from, size_t size, const void *next);
    void (*fence)(void);
} sc_kernels;

extern const sc_kernels sc_kernels_portable;
extern const sc_kernels sc_kernels_avx2;

/* How far ahead of a sequential read to prefetch. The hardware stops at the end of each page. */
enum { SC_READ_AHEAD = 2048 };

/* An address that need not be valid, as for a prefetch. */
static inline const void *sc_ahead(const void *memory, size_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its object */
    return (const void *)((uintptr_t)memory + offset);
}

static inline void sc_prefetch(const void *memory, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 64)
        __builtin_prefetch(sc_ahead(memory, offset));
    __asm__ volatile(""); /* GCC drops calls to a function that does nothing but prefetch. */
}

/* For what is read once, and should not push the target out of the cache. */
static inline void sc_prefetch_once(const void *memory, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 64)
        __builtin_prefetch(sc_ahead(memory, offset), 0, 0);
    __asm__ volatile("");
}

/* Brings memory into cache by reading it, since a processor drops most of a burst of prefetches. */
static inline void sc_touch(const void *memory, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 64)
        (void)((const volatile char *)memory)[offset];
}

#endif
