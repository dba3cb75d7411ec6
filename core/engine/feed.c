#include "engine/feed.h"

#include "engine/values.h"

/* The stage, cut down to as many of its next cells as a buffer of values can hold. */
static sc_stage take_cells(const sc_stage *stage, sc_range *rest)
{
    const sc_problem *problem = stage->call->problem;
    sc_stage part = *stage;
    part.cells =
        sc_take(rest, sc_values_are_direct(problem) ? INT64_MAX : SC_BUFFER / problem->size);
    part.rows += (part.cells.first - stage->cells.first) * problem->size;
    return part;
}

void sc_feed_range(const sc_stage *stage, sc_range positions, const uint32_t *keys, bool skips,
                   sc_upcoming next_keys)
{
    for (sc_range cells = stage->cells; cells.count > 0;) {
        sc_stage part = take_cells(stage, &cells);
        for (sc_range rest = positions; rest.count > 0;) {
            sc_buffer buffer;
            sc_values values = sc_take_values(stage->call, &rest, part.cells, &buffer);
            int64_t done = values.positions.first - positions.first;
            sc_load_values(stage->call, &values);
            sc_stage_apply(
                &part, &(sc_updates){.keys = keys + done,
                                     .values = values.first,
                                     .value_step = values.step,
                                     .count = values.positions.count,
                                     .skips = skips,
                                     .next_keys = {sc_ahead(next_keys.first, done * next_keys.size),
                                                   next_keys.size},
                                     .next_values = sc_ahead(values.first, SC_READ_AHEAD)});
        }
    }
}

void sc_feed(sc_call *call, const sc_stage *stage, sc_range positions, sc_keys keys)
{
    while (positions.count > 0) {
        sc_range block = sc_take(&positions, SC_KEY_BLOCK);
        uint32_t buffer[SC_KEY_BLOCK];
        sc_upcoming next;
        const uint32_t *whole = sc_keys_read(call, keys, block, buffer, &next);
        if (call->refused)
            return;
        sc_feed_range(stage, block, whole, call->problem->form.bounds == SC_BOUNDS_SKIP, next);
    }
}

void sc_feed_places(const sc_stage *stage, int64_t first, const uint16_t *places,
                    const uint32_t *keys, int64_t count, sc_upcoming next_keys,
                    const void *next_places)
{
    const sc_call *call = stage->call;
    const sc_problem *problem = call->problem;
    if (sc_values_are_shared(problem)) {
        sc_feed_range(stage, (sc_range){first, count}, keys, false, next_keys);
        return;
    }
    if (problem->values.rank > 1 || problem->value_step != 1) {
        for (int64_t i = 0; i < count; i++)
            sc_feed_range(stage, (sc_range){first + places[i], 1}, keys + i, false, next_keys);
        return;
    }

    int64_t step = problem->values.axes[0].step[SC_VALUES] * problem->size;
    const char *values = call->values + first * step + stage->cells.first * problem->size;
    sc_stage_apply(stage, &(sc_updates){.keys = keys,
                                        .places = places,
                                        .values = values,
                                        .value_step = step,
                                        .count = count,
                                        .next_keys = next_keys,
                                        .next_values = next_places});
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
    atomic_int_fast64_t front, back; /* how many tasks have been taken from each end */
} relay_job;

/*
 * Task 0 applies, and the others check. The calling thread takes them from the front and its
 * helpers from the back, so that the stage stays in one core's cache.
 */
static void run_leg(void *argument, size_t turn, unsigned slot)
{
    (void)turn;
    relay_job *relay = argument;
    int64_t task = slot == 0 ? relay->front++ : relay->checkers - relay->back++;
    if (task == 0) {
        const uint32_t *keys = relay->checked.keys;
        sc_feed_range(relay->stage, relay->checked.positions, keys,
                      relay->call->problem->form.bounds == SC_BOUNDS_SKIP,
                      (sc_upcoming){sc_ahead(keys, SC_READ_AHEAD), sizeof *keys});
        return;
    }
    sc_range part = sc_part(relay->next.positions.count, relay->checkers, task - 1);
    sc_range positions = {relay->next.positions.first + part.first, part.count};
    if (!sc_resolve(relay->call, positions, relay->next.keys + part.first))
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
        relay.front = relay.back = 0;
        sc_run_tasks(call, 1 + relay.checkers, run_leg, &relay);
        relay_leg applied = relay.checked;
        relay.checked = relay.next;
        relay.next = applied;
    } while (relay.checked.positions.count > 0 && !call->refused);
}
