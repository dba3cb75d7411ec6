/*
 * Persistent workers that serve two kinds of work: jobs, each run by one worker, and parallel
 * loops, which idle workers join. Jobs come first, so one large call cannot keep others waiting.
 */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include <scatter/scatter.h>

enum { SC_MAX_WORKERS = 1024 };

typedef struct sc_pool sc_pool;

/* NULL if memory or threads run out. `allocator` is borrowed. */
sc_pool *sc_pool_create(unsigned workers, bool background, const sc_allocator *allocator);

/* Runs the queued jobs first. */
void sc_pool_destroy(sc_pool *pool);

void sc_pool_submit(sc_pool *pool, sc_job *job);

/* The caller works too, as slot 0, so the loop ends even if every worker is busy elsewhere. */
void sc_pool_for(sc_pool *pool, unsigned cores, size_t count, sc_task_fn *task, void *argument);

size_t sc_pool_queued(const sc_pool *pool);
double sc_pool_busy_seconds(const sc_pool *pool);

#endif
