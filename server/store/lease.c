#include "server/store/lease.h"

#include "server/common/clock.h"

static int compare_leases(const void *first, const void *second)
{
    const st_lease *a = first;
    const st_lease *b = second;
    if (a->due != b->due)
        return a->due < b->due ? -1 : 1;
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void schedule(st_sweeper *sweeper, st_lease *lease)
{
    lease->due = lease->used_at + lease->term;
    st_tree_insert(&sweeper->leases, &lease->node, lease);
}

void st_lease_start(st_sweeper *sweeper, st_lease *lease, double seconds, st_expire_fn *expire,
                    void *context)
{
    st_lease_end(sweeper, lease);
    if (seconds <= 0)
        return;
    /* The floor keeps the sweeper from spinning on an owner that is in use. */
    *lease = (st_lease){.expire = expire,
                        .context = context,
                        .term = st_duration(seconds < 0.001 ? 0.001 : seconds),
                        .used_at = st_now()};
    schedule(sweeper, lease);
    if (lease->term < ST_SECOND) /* the sweeper wakes once a second in any case */
        pthread_cond_signal(&sweeper->wake);
}

void st_lease_renew(st_lease *lease)
{
    if (lease->expire)
        lease->used_at = st_now();
}

void st_lease_end(st_sweeper *sweeper, st_lease *lease)
{
    if (lease->expire)
        st_tree_remove(&sweeper->leases, &lease->node);
    lease->expire = NULL;
}

static void review(st_sweeper *sweeper, st_lease *lease, uint64_t now)
{
    if (lease->used_at + lease->term <= now) {
        if (lease->expire(lease->context, lease)) {
            sweeper->expired++;
            return;
        }
        lease->used_at = now;
    }
    st_tree_remove(&sweeper->leases, &lease->node);
    schedule(sweeper, lease);
}

static void *sweep(void *argument)
{
    st_sweeper *sweeper = argument;
    uint64_t next_tidy = 0;

    pthread_mutex_lock(sweeper->lock);
    while (sweeper->running) {
        uint64_t now = st_now();
        st_node *first = st_tree_first(&sweeper->leases);
        uint64_t due = first ? ST_OWNER(first, st_lease, node)->due : UINT64_MAX;
        if (now >= next_tidy) {
            pthread_mutex_unlock(sweeper->lock);
            st_memory_tidy(sweeper->memory, now);
            pthread_mutex_lock(sweeper->lock);
            next_tidy = now + ST_SECOND;
        } else if (first && now >= due) {
            review(sweeper, ST_OWNER(first, st_lease, node), now);
        } else {
            st_wait_until(&sweeper->wake, sweeper->lock, due < next_tidy ? due : next_tidy);
        }
    }
    pthread_mutex_unlock(sweeper->lock);
    return NULL;
}

bool st_sweeper_start(st_sweeper *sweeper, pthread_mutex_t *lock, st_memory *memory, uint64_t seed,
                      wire_fault *fault)
{
    *sweeper = (st_sweeper){.lock = lock,
                            .memory = memory,
                            .leases = {.compare = compare_leases, .random = seed},
                            .wake = PTHREAD_COND_INITIALIZER,
                            .running = true};
    if (pthread_create(&sweeper->thread, NULL, sweep, sweeper) != 0) {
        sweeper->running = false;
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot start the sweeper's thread");
    }
    pthread_setname_np(sweeper->thread, "sweeper");
    return true;
}

void st_sweeper_stop(st_sweeper *sweeper)
{
    pthread_mutex_lock(sweeper->lock);
    bool was_running = sweeper->running;
    sweeper->running = false;
    pthread_cond_signal(&sweeper->wake);
    pthread_mutex_unlock(sweeper->lock);
    if (was_running)
        pthread_join(sweeper->thread, NULL);
}
