/*
 * All tensors without a ttl, as they were at one moment, without stopping anything.
 *
 * The moment is a cut in the order of tasks. The census visits the names at its leisure, and waits
 * at each for the writers from before the cut. A later writer that gets there first has the name
 * counted before it starts. One census runs at a time, and one thread uses it.
 */
#ifndef STATE_CENSUS_H
#define STATE_CENSUS_H

#include "server/commands/command.h"

/* Whether the file that a tensor was saved to is still there. May be called on any thread. */
typedef bool st_kept_fn(const void *context, uint64_t serial);

typedef struct st_counted {
    STAILQ_ENTRY(st_counted) link;
    st_saved saved;    /* with a reader, only its version is set */
    st_reader *reader; /* NULL if the tensor is as it was saved */
    st_tensor *tensor; /* with a reader; for all but its bytes */
    char name[];
} st_counted;

struct st_census {
    st_state *state;
    st_kept_fn *is_kept;
    const void *context;
    STAILQ_HEAD(, st_counted) counted;
    char cursor[WIRE_NAME_MAX + 1];
    wire_fault fault;
};

void st_census_begin(st_census *census, st_state *state, st_kept_fn *is_kept, const void *context);

/* In no particular order. NULL after the last, or after a failure, which st_census_end reports. */
st_counted *st_census_next(st_census *census);
void st_counted_release(st_state *state, st_counted *counted);

/* Leaves `fault` alone if it succeeds. */
bool st_census_end(st_census *census, wire_fault *fault);

/* With the state's lock, as a write claim is granted during a census. */
void st_census_before_write(const st_claim *claim);

#endif
