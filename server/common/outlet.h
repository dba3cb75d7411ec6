/*
 * An outlet writes lines to a descriptor that other processes may share, and never blocks.
 *
 * A line that the descriptor does not take at once is queued for a thread of the outlet's own. When
 * the queue is full or a write fails, whole lines are dropped and counted. The descriptor's flags
 * are left alone. Any thread may use an outlet, which lasts as long as the process.
 */
#ifndef SERVER_COMMON_OUTLET_H
#define SERVER_COMMON_OUTLET_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

typedef struct outlet {
    int file;
    void (*report)(uint64_t dropped); /* NULL, or called when lines flow again after a loss */
    _Atomic uint64_t dropped;         /* in all */

    /* Private. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, outlet_line) queue; /* the first may be being written */
    size_t queued_bytes;
    uint64_t reported;
    bool has_thread;
} outlet;

#define OUTLET_INITIALIZER(self, file, report)                                                     \
    {                                                                                              \
        (file), (report), 0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,                  \
            STAILQ_HEAD_INITIALIZER((self).queue), 0, 0, false                                     \
    }

void outlet_write(outlet *self, const char *line, size_t size);

/* Before the process exits: gives the queue a second to drain. */
void outlet_flush(outlet *self);

#endif
