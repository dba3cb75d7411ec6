/* Makes the allocations fail that the daemon's budget does not see. For glibc. */
#ifndef FAULTS_FAILING_H
#define FAULTS_FAILING_H

#include <stdint.h>

/*
 * As st_memory_fail_at, for malloc and its kin in every library. The thread that calls this is the
 * client, so its own allocations neither count nor fail.
 */
uint64_t heap_fail_at(uint64_t nth);

typedef enum full_arenas { FULL_NONE, FULL_SCRATCH, FULL_BOTH } full_arenas;

/* From now on a request begins with these arenas full, so their blocks come from the budget. */
void arenas_fill(full_arenas which);

#endif
