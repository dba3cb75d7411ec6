/* Ids that no other daemon has. */
#ifndef SERVER_COMMON_DRAW_H
#define SERVER_COMMON_DRAW_H

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* Never 0. A daemon does not start on a system that gives no random numbers. */
static inline uint64_t st_draw(void)
{
    uint64_t drawn = 0;
    while (!drawn)
        if (getentropy(&drawn, sizeof drawn) != 0)
            abort();
    return drawn;
}

#endif
