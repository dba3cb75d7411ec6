#include "base/cgroup.h"

#include "base/checked.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads the limit that one group's folder sets; INT64_MAX if it sets none. */
typedef int64_t limit_fn(const char *folder);

static FILE *open_in(const char *folder, const char *file)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, file);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* The number in a column of a one-line file; 0 for "max" or a missing file. */
static int64_t number_in(const char *folder, const char *file, int column)
{
    char line[64] = "";
    FILE *stream = open_in(folder, file);
    if (!stream)
        return 0;
    char *cursor = fgets(line, sizeof line, stream);
    fclose(stream);

    int64_t number = 0;
    for (int i = 0; cursor && i <= column; i++)
        number = strtoll(cursor, &cursor, 10);
    return number;
}

static int64_t cpu_limit(const char *folder)
{
    int64_t quota = number_in(folder, "cpu.max", 0);
    int64_t period = number_in(folder, "cpu.max", 1);
    if (quota <= 0) {
        quota = number_in(folder, "cpu.cfs_quota_us", 0);
        period = number_in(folder, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? sc_ceil_div(quota, period) : INT64_MAX;
}

static int64_t memory_limit(const char *folder)
{
    /* Past memory.high a process is not killed, but it is slowed to a crawl. */
    static const char *const files[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < SC_COUNT_OF(files); i++) {
        int64_t bytes = number_in(folder, files[i], 0);
        least = bytes > 0 ? sc_min(least, bytes) : least;
    }
    return least;
}

/* A group is bound by its ancestors' limits too. */
static int64_t least_along_path(const char *root, const char *controllers, const char *group,
                                limit_fn *limit)
{
    char folder[PATH_MAX];
    int mount_length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, controllers);
    if (mount_length + strlen(group) >= sizeof folder)
        return INT64_MAX;
    char *tail = memcpy(folder + mount_length, group, strlen(group) + 1);

    int64_t least = limit(folder);
    for (char *slash; (slash = strrchr(tail, '/'));) {
        *slash = '\0';
        least = sc_min(least, limit(folder));
    }
    return least;
}

static int64_t least_limit(const char *root, limit_fn *limit)
{
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return INT64_MAX;

    int64_t least = INT64_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        char *rest = line; /* "4:cpu,cpuacct:/path", or "0::/path" in version 2 */
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group)
            least = sc_min(least, least_along_path(root, controllers, group, limit));
    }
    fclose(groups);
    return least;
}

int64_t sc_cgroup_cpus(const char *root)
{
    return least_limit(root, cpu_limit);
}

int64_t sc_cgroup_memory(const char *root)
{
    return least_limit(root, memory_limit);
}

unsigned sc_usable_cpus(void)
{
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)sc_clamp(cpus, 1, sc_cgroup_cpus(""));
}

uint64_t sc_usable_memory(void)
{
    int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return (uint64_t)sc_min(physical, sc_cgroup_memory(""));
}
