/*
 * The byte ranges of a tensor that one overwrite changes, in the form that the log records.
 *
 * Ranges may repeat or overlap. Once listing them costs more than the one range that covers them
 * all, that range takes their place. So the log never takes much more than the tensor's size.
 */
#ifndef SERVER_STORE_RANGES_H
#define SERVER_STORE_RANGES_H

#include "proto/text/text.h"

typedef struct st_range {
    uint64_t offset, size;
} st_range;

/* Set the table's allocator and `limit`, and zero the rest. */
typedef struct st_ranges {
    wire_text table; /* an offset and a size for each range, as varints */
    uint64_t limit;  /* the tensor's size; what lies past it is left out */
    uint64_t bytes;  /* in all the ranges together */
    uint64_t low, high;
    char cover[20]; /* room for a table of one range */
} st_ranges;

/* It cannot fail: short of memory, it falls back on the range that covers all. */
void st_ranges_add(st_ranges *ranges, uint64_t offset, uint64_t size);

/* The table, valid until the ranges change or move. Sets `*bytes` to the sum of its sizes. */
wire_span st_ranges_table(st_ranges *ranges, uint64_t *bytes);

/* Takes a range off the front of a table. False at its end, or if it is malformed. */
bool st_ranges_next(wire_span *table, st_range *range);

#endif
