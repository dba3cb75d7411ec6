/* The state's clock, in the unit that time-outs use. */
#ifndef SERVER_CLOCK_H
#define SERVER_CLOCK_H

#include "state/clock.h"

static inline uint64_t clock_ms(void)
{
    return st_now() / 1000000;
}

/* Between two looks at something that is seldom awaited, as at shutdown. */
static inline void clock_nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

#endif
