/* Freed pages, kept for a while because faulting in fresh ones costs more than most kernels. */
#ifndef SERVER_MEMORY_WARM_H
#define SERVER_MEMORY_WARM_H

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* A batch frees a region or two for each of its calls, and the next one wants them all again. */
enum { ST_WARM_REGIONS = 1024 };

typedef struct st_region {
    void *pages;
    size_t size;
    uint64_t freed_at;
} st_region;

typedef struct st_warm {
    pthread_mutex_t lock;
    uint64_t capacity; /* bytes */
    _Atomic uint64_t bytes;
    size_t count;
    st_region regions[ST_WARM_REGIONS]; /* the oldest first */
} st_warm;

/* Keeps the pages, or unmaps them. */
void st_warm_put(st_warm *warm, void *pages, size_t size);

/* Exactly `size` bytes with their old contents, or NULL. */
void *st_warm_take(st_warm *warm, size_t size);

/* Unmaps what was freed before `cutoff`, and the oldest of the rest until `keep` bytes are left. */
void st_warm_shed(st_warm *warm, uint64_t keep, uint64_t cutoff);

#endif
