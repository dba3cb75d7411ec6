#include "server/commands/state.h"

#include "server/commands/executor.h"
#include "server/commands/stream_queue.h"
#include "server/commands/table_use.h"
#include "server/common/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool fail_to_allocate(wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "out of memory");
}

static bool start(st_state *state, unsigned workers, wire_fault *fault)
{
    /* The trees' seed is secret, so that no choice of names can unbalance them. */
    struct {
        uint64_t instance, seed, history;
    } drawn;
    if (getentropy(&drawn, sizeof drawn) != 0)
        return WIRE_FAIL(fault, WIRE_BUG, NULL, "the system gives no random numbers");
    snprintf(state->instance, sizeof state->instance, "%016" PRIx64, drawn.instance);

    state->memory = st_memory_create(state->limits.memory);
    state->executors = st_executors_create(drawn.seed);
    state->streams = st_streams_create(drawn.seed);
    if (!state->memory || !state->executors || !state->streams)
        return fail_to_allocate(fault);
    const st_limits *limits = &state->limits;
    st_store_options store = {limits->tensors, limits->key_bytes, limits->key_ttl_ms,
                              drawn.seed,      drawn.history,     drawn.instance};
    state->store = st_store_create(state->memory, &store, fault);
    if (!state->store)
        return false;

    for (st_pool pool = 0; pool < ST_POOL_COUNT; pool++) {
        sc_runtime_options options = {.size = sizeof options,
                                      .workers = workers,
                                      .background = pool != ST_POOL_SHORT,
                                      .allocator = st_memory_allocator(state->memory)};
        sc_error error;
        if (sc_runtime_create(&options, &state->pools[pool], &error) != SC_OK)
            return wire_fail_with(fault, &error);
    }
    sc_error error;
    return sc_op_register(state->pools[ST_POOL_WORKERS], &st_remove_rows_op, 0, &error) == SC_OK ||
           wire_fail_with(fault, &error);
}

st_state *st_state_create(const st_limits *limits, unsigned workers, wire_fault *fault)
{
    st_state *state = malloc(sizeof *state);
    if (!state) {
        fail_to_allocate(fault);
        return NULL;
    }
    *state = (st_state){.limits = *limits};
    if (start(state, workers, fault))
        return state;
    st_state_destroy(state);
    return NULL;
}

void st_state_destroy(st_state *state)
{
    if (!state)
        return;
    while (!st_state_drain(state, 60))
        continue;
    if (state->store) {
        st_sweeper_stop(st_store_sweeper(state->store));
        st_streams_clear(state);
        st_executors_clear(state);
        st_store_destroy(state->store);
    }
    free(state->streams);
    free(state->executors);
    for (st_pool pool = 0; pool < ST_POOL_COUNT; pool++)
        sc_runtime_destroy(state->pools[pool]);
    st_memory_destroy(state->memory);
    free(state);
}

st_memory *st_state_memory(st_state *state)
{
    return state->memory;
}

st_store *st_state_store(st_state *state)
{
    return state->store;
}

sc_runtime *st_state_runtime(st_state *state)
{
    return state->pools[ST_POOL_WORKERS];
}

void st_state_submit(st_state *state, st_pool pool, sc_job *job)
{
    sc_runtime_submit(state->pools[pool], job);
}

const char *st_state_instance(const st_state *state)
{
    return state->instance;
}

st_store_name st_state_store_id(const st_state *state)
{
    st_store_name name = {""};
    st_write_hex(name.text, st_store_id(state->store), ST_INSTANCE_DIGITS);
    return name;
}

st_stats st_state_stats(st_state *state)
{
    st_store_stats store = st_store_stats_of(state->store);
    st_store_lock(state->store);
    st_stats stats = {
        .memory = st_memory_usage_of(state->memory),
        .tensors = store.tensors,
        .tensor_bytes = store.tensor_bytes,
        .executors = st_executors_count(state),
        .streams = st_streams_count(state),
        .queued = state->queued,
        .calls = state->calls,
        .inline_calls = state->inline_calls,
        .cache_hits = state->cache_hits,
        .inserted_rows = state->inserted_rows,
        .evicted_rows = state->evicted_rows,
        .downloads_cut = store.evicted_readers,
        .expired = store.expired_leases,
        .busy_seconds = (double)state->stand_in_ns / ST_SECOND,
    };
    st_store_unlock(state->store);
    for (st_pool pool = 0; pool < ST_POOL_COUNT; pool++)
        stats.busy_seconds += sc_runtime_busy_seconds(state->pools[pool]);
    return stats;
}

typedef struct save {
    st_snapshot_request request;
    st_memory *memory;
    st_snapshot_info *info;
    st_result *result;
} save;

static void finish_save(void *context, const st_snapshot_info *info, const wire_fault *fault)
{
    save self = *(save *)context;
    st_memory_free(self.memory, context);
    if (fault)
        self.result->fault = *fault;
    else
        *self.info = *info;
    st_result_complete(self.result);
}

void st_state_save(st_state *state, const st_caller *caller, st_snapshots *snapshots,
                   st_snapshot_info *info, st_result *result)
{
    static const wire_fault stopping = {WIRE_UNAVAILABLE, .message = "the server is stopping"};
    st_result_begin(state, caller, result);
    save *self = st_caller_may_use_all(caller, true, "a snapshot", &result->fault)
                     ? st_memory_zeroed(state->memory, sizeof *self, &result->fault)
                     : NULL;
    if (!self) {
        st_result_complete(result);
        return;
    }
    *self = (save){{.done = finish_save, .context = self}, state->memory, info, result};
    if (!st_snapshots_request(snapshots, &self->request))
        finish_save(self, NULL, &stopping);
}

bool st_state_drain(st_state *state, double seconds)
{
    uint64_t deadline = st_now() + st_duration(seconds);
    while (state->unanswered > 0) {
        if (st_now() >= deadline)
            return false;
        st_nap();
    }
    return true;
}

void st_state_cancel(st_state *state)
{
    state->cancelled = true;
}
