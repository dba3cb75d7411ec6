#include "engine/feed.h"

#include "engine/resolve.h"

enum { CHECKED_AT_ONCE = 4 * SC_BLOCK };

typedef struct key_store {
    const sc_call *call;
    uint32_t *keys;
} key_store;

static void store_keys(void *argument, sc_range positions, const uint32_t *keys)
{
    const key_store *store = argument;
    sc_store_for_later(store->call, store->keys + positions.first, keys,
                       positions.count * sizeof *keys);
}

void sc_keep_keys(sc_call *call, uint32_t *keys)
{
    sc_resolve_all(call, store_keys, &(key_store){call, keys});
}

static void feed(const sc_stage *stage, sc_range rest, const uint32_t *keys, sc_index_run next)
{
    const sc_call *call = stage->call;
    for (sc_range taken; rest.count > 0; keys += taken.count) {
        sc_block buffer;
        const void *values = sc_take_values(call, call->values, &rest, &taken, &buffer);
        sc_stage_feed(stage,
                      &(sc_updates){.keys = keys,
                                    .values = values,
                                    .count = taken.count,
                                    .next_keys = next.first,
                                    .next_values = sc_ahead(values, SC_BLOCK * call->problem->size),
                                    .next_key_size = next.size});
        next.first = sc_ahead(next.first, taken.count * next.size);
    }
}

void sc_feed_checked(const sc_stage *stage, sc_range positions, const uint32_t *keys)
{
    feed(stage, positions, keys,
         (sc_index_run){sc_ahead(keys, SC_BLOCK * sizeof *keys), sizeof *keys});
}

void sc_feed_checking(sc_call *call, const sc_stage *stage, sc_range positions)
{
    while (positions.count > 0 && !call->refused) {
        sc_range block = sc_take(&positions, CHECKED_AT_ONCE);
        uint32_t keys[CHECKED_AT_ONCE];
        if (sc_resolve_narrow(call, block, keys))
            feed(stage, block, keys, sc_index_from(call, positions.first));
        else
            call->refused = true;
    }
}

typedef struct relay_leg {
    sc_range positions;
    uint32_t *keys;
} relay_leg;

typedef struct relay_job {
    sc_call *call;
    const sc_stage *stage;
    relay_leg checked, next;
    int64_t checkers;
} relay_job;

/* Task 0 as a rule falls to the calling thread, so the stage stays in one core's cache. */
static void run_leg(void *argument, size_t task, unsigned slot)
{
    (void)slot;
    const relay_job *relay = argument;
    if (task == 0) {
        sc_feed_checked(relay->stage, relay->checked.positions, relay->checked.keys);
        return;
    }
    sc_range part = sc_part(relay->next.positions.count, relay->checkers, (int64_t)task - 1);
    sc_range positions = {relay->next.positions.first + part.first, part.count};
    if (!sc_resolve_narrow(relay->call, positions, relay->next.keys + part.first))
        relay->call->refused = true;
}

void sc_feed_in_relay(sc_call *call, const sc_stage *stage, uint32_t *keys, int64_t leg)
{
    relay_job relay = {.call = call,
                       .stage = stage,
                       .checked.keys = keys,
                       .next.keys = keys + leg,
                       .checkers = call->strategy->cores - 1};
    sc_range rest = {0, call->problem->count};
    do {
        relay.next.positions = sc_take(&rest, leg);
        sc_run_tasks(call, 1 + relay.checkers, run_leg, &relay);
        relay_leg applied = relay.checked;
        relay.checked = relay.next;
        relay.next = applied;
    } while (relay.checked.positions.count > 0 && !call->refused);
}
