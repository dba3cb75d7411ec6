/* A library that only streams a call's operands, which no kernel can beat. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_THREADS = 256, LINE = 64, ROUNDS = 5 };

typedef struct operand {
    char *data;
    size_t size;
    enum { READ, UPDATED, WRITTEN } use;
} operand;

typedef struct race {
    const operand *operands;
    size_t count;
    unsigned threads;
    atomic_uint joined, arrivals;
} race;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* One access to each cache line brings all of it. An update stores the byte that was there. */
static void stream_share(const operand *all, size_t thread, size_t threads)
{
    size_t size = all->size / threads;
    volatile char *bytes = all->data + thread * size;
    if (all->use == WRITTEN)
        memset(all->data + thread * size, 0, size);
    for (size_t at = 0; all->use == READ && at < size; at += LINE)
        (void)bytes[at];
    for (size_t at = 0; all->use == UPDATED && at < size; at += LINE)
        bytes[at] = bytes[at];
}

static void meet(race *self, unsigned meeting)
{
    self->arrivals++;
    while (self->arrivals < meeting * self->threads)
        continue;
}

static double best_round(race *self)
{
    unsigned thread = self->joined++;
    double best = 1e9;
    for (unsigned round = 0; round < ROUNDS; round++) {
        meet(self, 2 * round + 1);
        double start = seconds();
        for (size_t i = 0; i < self->count; i++)
            stream_share(&self->operands[i], thread, self->threads);
        meet(self, 2 * round + 2);
        double took = seconds() - start;
        best = took < best ? took : best;
    }
    return best;
}

static void *help(void *self)
{
    best_round(self);
    return NULL;
}

__attribute__((visibility("default"))) double stream_seconds(const operand *operands, size_t count,
                                                             unsigned threads);

double stream_seconds(const operand *operands, size_t count, unsigned threads)
{
    race self = {operands, count, threads < MOST_THREADS ? threads : MOST_THREADS, 0, 0};
    pthread_t helpers[MOST_THREADS] = {0};
    for (unsigned i = 1; i < self.threads; i++)
        if (pthread_create(&helpers[i], NULL, help, &self) != 0)
            abort();
    double best = best_round(&self);
    for (unsigned i = 1; i < self.threads; i++)
        pthread_join(helpers[i], NULL);
    return best;
}
