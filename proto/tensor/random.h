/*
 * Random tensors. A cell's value is a function of its place in the whole table, so shards and
 * later rows can be made apart. It uses no function of libm but the square root, so its bits are
 * the same everywhere. docs/http-api.md fixes the formulas.
 */
#ifndef PROTO_RANDOM_H
#define PROTO_RANDOM_H

#include "proto/json/document.h"

typedef struct wire_random {
    bool is_normal;
    double parameters[2]; /* the mean and the standard deviation, or the low and the high end */
    uint64_t seed;
    uint64_t first_row, row_step; /* row r is the whole table's row first_row + r * row_step */
} wire_random;

/* Reads the value of "random". */
bool wire_random_read(const wire_document *document, const json_t *object, wire_random *random,
                      wire_fault *fault);

/* Refuses a dtype that is no float, or that cannot hold all that may be drawn. */
bool wire_random_check(const wire_random *random, sc_dtype dtype, wire_fault *fault);

/* Writes a checked tensor's cells from `first` to its end, at `out`, which has any alignment. */
void wire_random_fill(const wire_random *random, const sc_layout *layout, int64_t first, void *out);

/* Likewise the rows of a keyed table that have these ids, one after another. */
void wire_random_rows(const wire_random *random, sc_dtype dtype, int64_t width, const uint64_t *ids,
                      int64_t count, void *out);

#endif
