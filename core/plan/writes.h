/*
 * Tells sc_compute.will_write what is about to change. Unless `exact_writes` is set, ranges are
 * widened to whole cache lines, counted from the output's first element. Those that arrive side by
 * side are joined.
 */
#ifndef PLAN_WRITES_H
#define PLAN_WRITES_H

#include "plan/nest.h"

#include <scatter/op.h>

typedef struct sc_writes {
    const sc_compute *compute;
    int64_t reach;
    int64_t start, end; /* of the range that has not been told yet */
} sc_writes;

sc_writes sc_writes_begin(const sc_compute *compute, const sc_layout *output);

/* In bytes. What lies past the output's end is left out. */
void sc_writes_add(sc_writes *writes, int64_t offset, int64_t size);

/* Adds the cache lines in which `output` differs from `result`. */
void sc_writes_add_changes(sc_writes *writes, const char *output, const char *result, int64_t size);

void sc_writes_end(sc_writes *writes);

/* Announces every element, if anyone listens. */
void sc_will_write_all(const sc_compute *compute, const sc_layout *output);

/* Copies to `output` at `offset`, but writes only the cache lines that differ. */
void sc_copy_changed_lines(char *output, int64_t offset, const char *from, int64_t size);

#endif
