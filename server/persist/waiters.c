#include "server/persist/waiters.h"

#include "server/common/clock.h"

#include <stdbool.h>

void st_waiters_wake(st_waiters *waiting, const uint64_t reached[ST_LEVELS], pthread_mutex_t *lock)
{
    st_waiters all = STAILQ_HEAD_INITIALIZER(all), due = STAILQ_HEAD_INITIALIZER(due);
    uint64_t now = STAILQ_EMPTY(waiting) ? 0 : st_now();
    STAILQ_CONCAT(&all, waiting);
    for (st_waiter *next, *each = STAILQ_FIRST(&all); each; each = next) {
        next = STAILQ_NEXT(each, link);
        bool is_due = each->position <= reached[each->level] || each->deadline <= now;
        st_waiters *list = is_due ? &due : waiting;
        STAILQ_INSERT_TAIL(list, each, link);
    }
    pthread_mutex_unlock(lock);
    for (st_waiter *next, *each = STAILQ_FIRST(&due); each; each = next) {
        next = STAILQ_NEXT(each, link);
        each->wake(each->context);
    }
}
