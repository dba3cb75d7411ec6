#include "server/commands/state.h"

#include "server/commands/executor.h"
#include "server/commands/stream_queue.h"
#include "server/common/clock.h"

#include <stdlib.h>
#include <string.h>

static bool fail_to_allocate(wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "out of memory");
}

static bool start(st_state *state, unsigned workers, wire_fault *fault)
{
    st_id instance;
    st_id secret;
    if (!st_id_create(&instance, fault) || !st_id_create(&secret, fault))
        return false;
    memcpy(state->instance, instance.text, ST_INSTANCE_DIGITS);
    st_state_set_store_id(state, state->instance);
    /* The trees' seed is secret, so that no choice of names can unbalance them. */
    uint64_t seed = strtoull(secret.text + ST_ID_SIZE / 2, NULL, 16);

    state->memory = st_memory_create(state->limits.memory);
    state->executors = st_executors_create(seed);
    state->streams = st_streams_create(seed);
    if (!state->memory || !state->executors || !state->streams)
        return fail_to_allocate(fault);
    state->store = st_store_create(state->memory, state->limits.tensors, seed, fault);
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
    return true;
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

const char *st_state_store_id(const st_state *state)
{
    return state->store_id;
}

void st_state_set_store_id(st_state *state, const char *id)
{
    _Static_assert((int)ST_STORE_ID_DIGITS == (int)ST_INSTANCE_DIGITS, "either can begin an ETag");
    memcpy(state->store_id, id, ST_INSTANCE_DIGITS);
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
    save *self = st_gate_writes_all(caller, "a snapshot", &result->fault)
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
