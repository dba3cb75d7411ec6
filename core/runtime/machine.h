/* What the planner knows about the processor. Tests shrink it, to reach every mode on small data.
 */
#ifndef RUNTIME_MACHINE_H
#define RUNTIME_MACHINE_H

#include "kernels/kernels.h"

typedef struct sc_machine {
    const sc_kernels *kernels;
    int64_t core_cache;   /* bytes of cache that a core has to itself */
    int64_t shared_cache; /* bytes of last-level cache that a call can count on */
    int64_t grain;        /* bytes of traffic that are worth another core */
    int64_t narrow_keys;  /* how many places a 32-bit key may name */
} sc_machine;

/* `isa` is as in sc_runtime_options. */
sc_status sc_machine_detect(sc_machine *machine, const char *isa, sc_error *error);

#endif
