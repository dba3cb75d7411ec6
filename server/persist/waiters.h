/* The positions that the log has reached, and the requests that wait for them to rise. */
#ifndef SERVER_PERSIST_WAITERS_H
#define SERVER_PERSIST_WAITERS_H

#include <pthread.h>
#include <stdint.h>
#include <sys/queue.h>

/* Without a standby, the first two are the same, and so are the last two. */
typedef enum st_level {
    ST_KEPT,    /* flushed or, for a lazy log, written while the flushes are keeping up */
    ST_SAFE,    /* a reply may show what lies before it: it is kept, and the standby has it */
    ST_FLUSHED, /* the standby may be given it */
    ST_SHARED,  /* any follower may be given it: it is flushed, and the standby has it */
    ST_LEVELS
} st_level;

typedef struct st_waiter {
    st_level level;
    uint64_t position;
    uint64_t deadline;           /* by st_now; it is then woken within 0.1 s all the same */
    void (*wake)(void *context); /* must not block */
    void *context;
    STAILQ_ENTRY(st_waiter) link; /* private */
} st_waiter;

typedef STAILQ_HEAD(st_waiters, st_waiter) st_waiters;

/* Releases the `lock` that guards them, and then wakes those that are due. */
void st_waiters_wake(st_waiters *waiting, const uint64_t reached[ST_LEVELS], pthread_mutex_t *lock);

#endif
