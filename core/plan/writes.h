/* Tells sc_compute.will_write what is about to change, without telling it a page twice. */
#ifndef PLAN_WRITES_H
#define PLAN_WRITES_H

#include "plan/nest.h"

#include <scatter/op.h>

/* Pages past the first SC_TRACKED_PAGES are simply told each time. */
enum { SC_WRITE_PAGE = 4096, SC_TRACKED_PAGES = 1 << 18 };

typedef struct sc_writes {
    const sc_compute *compute;
    int64_t element_size, reach;
    uint64_t told[SC_TRACKED_PAGES / 64];
} sc_writes;

void sc_writes_begin(sc_writes *writes, const sc_compute *compute, const sc_layout *output);

/* Announces `count` elements, `step` apart, from the one at `offset`. */
void sc_writes_add(sc_writes *writes, int64_t offset, int64_t step, int64_t count);

/* Announces every element, if anyone listens. */
void sc_will_write_all(const sc_compute *compute, const sc_layout *output);

#endif
