/* What the machine and the process's control groups, version 1 or 2, allow. */
#ifndef BASE_CGROUP_H
#define BASE_CGROUP_H

#include <stdint.h>

/* The least of the affinity mask and the CPU quota, rounded up. */
unsigned sc_usable_cpus(void);

/* The least of physical memory and the memory limit, in bytes. */
uint64_t sc_usable_memory(void);

/* The limits alone, INT64_MAX if there are none, from the files below `root` ("" for the system).
 */
int64_t sc_cgroup_cpus(const char *root);
int64_t sc_cgroup_memory(const char *root);

#endif
