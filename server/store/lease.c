#include "server/store/lease.h"

#include "server/commands/internal.h"
#include "server/memory/clock.h"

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

void st_lease_start(st_state *state, st_lease *lease, double seconds, st_expire_fn *expire)
{
    st_lease_end(state, lease);
    if (seconds <= 0)
        return;
    /* The floor keeps the sweeper from spinning on an owner that is in use. */
    *lease = (st_lease){.expire = expire,
                        .term = st_duration(seconds < 0.001 ? 0.001 : seconds),
                        .used_at = st_now()};
    schedule(&state->sweeper, lease);
    if (lease->term < ST_SECOND) /* it looks once a second in any case */
        pthread_cond_signal(&state->sweeper.wake);
}

void st_lease_renew(st_lease *lease)
{
    if (lease->expire)
        lease->used_at = st_now();
}

void st_lease_end(st_state *state, st_lease *lease)
{
    if (lease->expire)
        st_tree_remove(&state->sweeper.leases, &lease->node);
    lease->expire = NULL;
}

static void review(st_state *state, st_lease *lease, uint64_t now)
{
    if (lease->used_at + lease->term <= now) {
        if (lease->expire(state, lease)) {
            state->expired++;
            return;
        }
        lease->used_at = now;
    }
    st_tree_remove(&state->sweeper.leases, &lease->node);
    schedule(&state->sweeper, lease);
}

static void *sweep(void *argument)
{
    st_state *state = argument;
    st_sweeper *sweeper = &state->sweeper;
    uint64_t next_tidy = 0;

    st_lock(state);
    while (sweeper->running) {
        uint64_t now = st_now();
        st_node *first = st_tree_first(&sweeper->leases);
        uint64_t due = first ? ST_OWNER(first, st_lease, node)->due : UINT64_MAX;
        if (now >= next_tidy) {
            st_unlock(state);
            st_memory_tidy(state->memory, now);
            st_lock(state);
            next_tidy = now + ST_SECOND;
        } else if (first && now >= due) {
            review(state, ST_OWNER(first, st_lease, node), now);
        } else {
            st_wait_until(&sweeper->wake, &state->lock, due < next_tidy ? due : next_tidy);
        }
    }
    st_unlock(state);
    return NULL;
}

bool st_sweeper_start(st_state *state, uint64_t seed, wire_fault *fault)
{
    st_sweeper *sweeper = &state->sweeper;
    *sweeper = (st_sweeper){.leases = {.compare = compare_leases, .random = seed},
                            .wake = PTHREAD_COND_INITIALIZER,
                            .running = true};
    if (pthread_create(&sweeper->thread, NULL, sweep, state) != 0) {
        sweeper->running = false;
        return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "cannot start the sweeper's thread");
    }
    pthread_setname_np(sweeper->thread, "sweeper");
    return true;
}

void st_sweeper_stop(st_state *state)
{
    st_lock(state);
    bool was_running = state->sweeper.running;
    state->sweeper.running = false;
    pthread_cond_signal(&state->sweeper.wake);
    st_unlock(state);
    if (was_running)
        pthread_join(state->sweeper.thread, NULL);
}
