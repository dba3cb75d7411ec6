/* Monotonic time, in nanoseconds. */
#ifndef SERVER_COMMON_CLOCK_H
#define SERVER_COMMON_CLOCK_H

#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define ST_SECOND UINT64_C(1000000000)
#define ST_FOREVER (100 * 365 * 86400.0) /* seconds */

static inline uint64_t st_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * ST_SECOND + (uint64_t)now.tv_nsec;
}

/* The time of day, which unlike st_now means the same after a restart. */
static inline uint64_t st_unix_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* At most ST_FOREVER, so that adding it to the time cannot overflow. */
static inline uint64_t st_duration(double seconds)
{
    return seconds > 0 ? (uint64_t)((seconds < ST_FOREVER ? seconds : ST_FOREVER) * ST_SECOND) : 0;
}

/* Sleeps for a millisecond. Rare waits poll with this, so that hot paths need not signal them. */
static inline void st_nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = ST_SECOND / 1000}, NULL);
}

/* Like pthread_cond_wait, but returns by `deadline`. */
static inline void st_wait_until(pthread_cond_t *signal, pthread_mutex_t *lock, uint64_t deadline)
{
    struct timespec time = {(time_t)(deadline / ST_SECOND), (long)(deadline % ST_SECOND)};
    pthread_cond_clockwait(signal, lock, CLOCK_MONOTONIC, &time);
}

#endif
