#include "server/commands/executor.h"
#include "server/commands/stream_queue.h"
#include "server/memory/clock.h"
#include "server/store/sharing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static bool fill_at_random(void *bytes, size_t size, wire_fault *fault)
{
    return getentropy(bytes, size) == 0 ||
           WIRE_FAIL(fault, WIRE_BUG, NULL, "the system gives no random numbers");
}

bool st_id_create(st_id *id, wire_fault *fault)
{
    unsigned char bytes[ST_ID_SIZE / 2];
    if (!fill_at_random(bytes, sizeof bytes, fault))
        return false;
    for (size_t i = 0; i < ST_ID_SIZE - 1; i++)
        id->text[i] = "0123456789abcdef"[bytes[i / 2] >> i % 2 * 4 & 15];
    id->text[ST_ID_SIZE - 1] = '\0';
    return true;
}

static bool fail_to_allocate(wire_fault *fault)
{
    return WIRE_FAIL(fault, WIRE_NO_SPACE, NULL, "out of memory");
}

static bool start(st_state *state, unsigned workers, wire_fault *fault)
{
    st_id instance;
    uint64_t seed; /* secret, so that no choice of names can unbalance a tree */
    if (!st_id_create(&instance, fault) || !fill_at_random(&seed, sizeof seed, fault))
        return false;
    memcpy(state->instance, instance.text, ST_INSTANCE_DIGITS);
    state->entries = (st_tree){.compare = st_compare_text, .random = seed};
    state->executors = state->streams = state->entries;

    state->memory = st_memory_create(state->limits.memory);
    if (!state->memory || !st_executors_init(state))
        return fail_to_allocate(fault);
    st_memory_set_relief(state->memory, st_readers_relieve, state);

    sc_runtime_options options = {.size = sizeof options,
                                  .workers = workers,
                                  .background = true,
                                  .allocator = st_memory_allocator(state->memory)};
    sc_error error;
    if (sc_runtime_create(&options, &state->runtime, &error) != SC_OK)
        return wire_fail_with(fault, &error);
    return st_sweeper_start(state, seed, fault);
}

st_state *st_state_create(const st_limits *limits, unsigned workers, wire_fault *fault)
{
    st_state *state = malloc(sizeof *state);
    if (!state) {
        fail_to_allocate(fault);
        return NULL;
    }
    *state = (st_state){.limits = *limits,
                        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                        .reader_lock = PTHREAD_MUTEX_INITIALIZER};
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
    st_sweeper_stop(state);
    st_streams_clear(state);
    st_executors_clear(state);
    st_store_clear(state);
    sc_runtime_destroy(state->runtime);
    st_memory_destroy(state->memory);
    pthread_mutex_destroy(&state->reader_lock);
    pthread_mutex_destroy(&state->lock);
    free(state);
}

st_memory *st_state_memory(st_state *state)
{
    return state->memory;
}

sc_runtime *st_state_runtime(st_state *state)
{
    return state->runtime;
}

const char *st_state_instance(const st_state *state)
{
    return state->instance;
}

st_stats st_state_stats(st_state *state)
{
    st_lock(state);
    st_stats stats = {
        .memory = st_memory_usage_of(state->memory),
        .tensors = state->tensor_count,
        .tensor_bytes = state->tensor_bytes,
        .executors = state->executors.count,
        .streams = state->streams.count,
        .queued = state->queued,
        .calls = state->calls,
        .inline_calls = state->inline_calls,
        .cache_hits = state->cache_hits,
        .downloads_cut = state->downloads_cut,
        .expired = state->expired,
    };
    st_unlock(state);
    return stats;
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
