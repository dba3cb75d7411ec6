#include "runtime/pool.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "runtime/cpu.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    /* Bridges the gap between the phases of one call; waking a sleeper takes about as long. */
    SPIN_NANOSECONDS = 40000,
    BACKGROUND_NICENESS = 5,
    MOST_QUEUES = 32,
};

/* Adjacent tasks of a loop. */
typedef struct task_queue {
    _Alignas(SC_CACHE_LINE) atomic_size_t next;
    size_t end;
} task_queue;

/*
 * A thread starts with the queue of the CPU that it is on, and then helps with the others. So a CPU
 * tends to get the same data in each loop of a call, and in each call, and finds it in its cache.
 * A loop lives on its caller's stack.
 */
typedef struct parallel_loop {
    task_queue queues[MOST_QUEUES];
    unsigned queue_count;
    atomic_bool drained; /* every task has been taken */
    sc_task_fn *task;
    void *argument;
    unsigned cores;
    atomic_uint helpers;
    uint64_t taken_slots[SC_MAX_WORKERS / 64];
    struct parallel_loop *next;
} parallel_loop;

struct sc_pool {
    pthread_mutex_t lock;
    pthread_cond_t work_arrived;
    pthread_cond_t helper_left;
    sc_job *first_job, *last_job;
    parallel_loop *loops;
    bool stopping;

    /* Read without the lock. */
    atomic_size_t queued;
    atomic_uint arrivals;
    atomic_int_fast64_t busy_nanoseconds;

    const sc_allocator *allocator;
    bool background;
    unsigned started;
    pthread_t threads[];
};

static void spin_while_equal(const atomic_uint *word, unsigned value)
{
    int64_t deadline = sc_nanoseconds() + SPIN_NANOSECONDS;
    while (atomic_load_explicit(word, memory_order_relaxed) == value && sc_nanoseconds() < deadline)
        sc_cpu_relax();
}

/* Runs tasks until none is left, or `stop` is given and becomes positive. */
static void run_tasks(parallel_loop *loop, unsigned slot, const atomic_size_t *stop)
{
    unsigned home = (unsigned)sched_getcpu();
    for (unsigned turn = 0; turn < loop->queue_count; turn++) {
        task_queue *queue = &loop->queues[(home + turn) % loop->queue_count];
        while (queue->next < queue->end) {
            if (stop && *stop > 0)
                return;
            size_t task = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed);
            if (task < queue->end)
                loop->task(loop->argument, task, slot);
        }
    }
    loop->drained = true;
}

/* The functions from here to `work` are entered and left with the lock held. */

static int64_t begin_work(sc_pool *pool)
{
    pthread_mutex_unlock(&pool->lock);
    return sc_nanoseconds();
}

static void end_work(sc_pool *pool, int64_t began)
{
    pool->busy_nanoseconds += sc_nanoseconds() - began;
    pthread_mutex_lock(&pool->lock);
}

static void run_first_job(sc_pool *pool)
{
    sc_job *job = pool->first_job;
    pool->first_job = job->next;
    pool->queued--;

    int64_t began = begin_work(pool);
    job->run(job);
    end_work(pool, began);
}

static parallel_loop *find_open_loop(const sc_pool *pool)
{
    for (parallel_loop *loop = pool->loops; loop; loop = loop->next)
        if (loop->helpers + 1 < loop->cores && !loop->drained)
            return loop;
    return NULL;
}

static void flip_slot(parallel_loop *loop, unsigned slot)
{
    loop->taken_slots[slot / 64] ^= UINT64_C(1) << slot % 64;
}

static void help(sc_pool *pool, parallel_loop *loop)
{
    unsigned slot = 1;
    while (loop->taken_slots[slot / 64] >> slot % 64 & 1)
        slot++;
    flip_slot(loop, slot);
    loop->helpers++;

    int64_t began = begin_work(pool);
    run_tasks(loop, slot, &pool->queued);
    end_work(pool, began);

    flip_slot(loop, slot);
    if (--loop->helpers == 0)
        pthread_cond_broadcast(&pool->helper_left);
}

static void wait_for_work(sc_pool *pool, bool spin)
{
    unsigned seen = pool->arrivals;
    if (spin) {
        pthread_mutex_unlock(&pool->lock);
        spin_while_equal(&pool->arrivals, seen);
        pthread_mutex_lock(&pool->lock);
    }
    if (pool->arrivals == seen)
        pthread_cond_wait(&pool->work_arrived, &pool->lock);
}

static void announce_work(sc_pool *pool, unsigned wanted)
{
    pool->arrivals++;
    while (wanted-- > 0)
        pthread_cond_signal(&pool->work_arrived);
}

static void *work(void *argument)
{
    sc_pool *pool = argument;
    pthread_setname_np(pthread_self(), "sc-worker");
    sc_float_mode_enter();
    if (pool->background) /* Linux keeps a niceness for each thread. */
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + BACKGROUND_NICENESS);

    pthread_mutex_lock(&pool->lock);
    for (bool helped = false; pool->first_job || !pool->stopping;) {
        parallel_loop *loop = pool->first_job ? NULL : find_open_loop(pool);
        if (loop)
            help(pool, loop);
        else if (pool->first_job)
            run_first_job(pool);
        else
            wait_for_work(pool, helped);
        helped = loop != NULL;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Workers start with signals blocked, so that a handler never runs on one. */
static void start_workers(sc_pool *pool, unsigned workers)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    while (pool->started < workers &&
           pthread_create(&pool->threads[pool->started], NULL, work, pool) == 0)
        pool->started++;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

sc_pool *sc_pool_create(unsigned workers, bool background, const sc_allocator *allocator)
{
    sc_pool *pool = sc_allocate_zeroed(allocator, sizeof *pool + workers * sizeof(pthread_t));
    if (!pool)
        return NULL;
    pool->allocator = allocator;
    pool->background = background;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_arrived, NULL);
    pthread_cond_init(&pool->helper_left, NULL);

    start_workers(pool, workers);
    if (pool->started == workers)
        return pool;
    sc_pool_destroy(pool);
    return NULL;
}

void sc_pool_destroy(sc_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    announce_work(pool, pool->started);
    pthread_mutex_unlock(&pool->lock);

    for (unsigned i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->helper_left);
    pthread_cond_destroy(&pool->work_arrived);
    pthread_mutex_destroy(&pool->lock);
    sc_release(pool->allocator, pool);
}

void sc_pool_submit(sc_pool *pool, sc_job *job)
{
    job->next = NULL;
    pthread_mutex_lock(&pool->lock);
    *(pool->first_job ? &pool->last_job->next : &pool->first_job) = job;
    pool->last_job = job;
    pool->queued++;
    announce_work(pool, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void open_loop(sc_pool *pool, parallel_loop *loop)
{
    pthread_mutex_lock(&pool->lock);
    loop->next = pool->loops;
    pool->loops = loop;
    announce_work(pool, loop->cores - 1);
    pthread_mutex_unlock(&pool->lock);
}

static void close_loop(sc_pool *pool, parallel_loop *closing)
{
    unsigned helpers = closing->helpers;
    if (helpers > 0)
        spin_while_equal(&closing->helpers, helpers);

    pthread_mutex_lock(&pool->lock);
    while (closing->helpers > 0)
        pthread_cond_wait(&pool->helper_left, &pool->lock);
    parallel_loop **link = &pool->loops;
    while (*link != closing)
        link = &(*link)->next;
    *link = closing->next;
    pthread_mutex_unlock(&pool->lock);
}

void sc_pool_for(sc_pool *pool, unsigned cores, size_t count, sc_task_fn *task, void *argument)
{
    if (cores <= 1 || count <= 1) {
        for (size_t i = 0; i < count; i++)
            task(argument, i, 0);
        return;
    }
    parallel_loop loop = {
        .task = task, .argument = argument, .cores = count < cores ? (unsigned)count : cores};
    loop.queue_count = (unsigned)sc_min(loop.cores, MOST_QUEUES);
    size_t each = count / loop.queue_count, longer = count % loop.queue_count;
    for (size_t i = 0, end = 0; i < loop.queue_count; i++) {
        atomic_init(&loop.queues[i].next, end);
        loop.queues[i].end = end += each + (i < longer);
    }
    open_loop(pool, &loop);
    run_tasks(&loop, 0, NULL);
    close_loop(pool, &loop);
}

size_t sc_pool_queued(const sc_pool *pool)
{
    return pool->queued;
}

double sc_pool_busy_seconds(const sc_pool *pool)
{
    return (double)pool->busy_nanoseconds * 1e-9;
}
