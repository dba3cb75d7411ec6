/* The state's clock, in the unit that time-outs use. */
#ifndef SERVER_HTTP_CLOCK_H
#define SERVER_HTTP_CLOCK_H

#include "server/common/clock.h"

static inline uint64_t clock_ms(void)
{
    return st_now() / 1000000;
}

#endif
