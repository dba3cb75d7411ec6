#include "server/commands/executor.h"

#include "proto/text/text.h"
#include "server/memory/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { TOMBSTONES = 1 << 16 };

/* The ids that were spent last, in a ring. Its size is fixed, so it counts against no limit. */
struct st_tombstones {
    uint64_t count; /* of all time */
    struct {
        char id[ST_ID_SIZE - 1];
        uint64_t until;
    } ring[TOMBSTONES];
};

static void bury(st_state *state, const st_id *id)
{
    size_t position = state->spent->count++ % TOMBSTONES;
    memcpy(state->spent->ring[position].id, id->text, ST_ID_SIZE - 1);
    state->spent->ring[position].until = st_now() + st_duration(state->limits.idle_seconds);
}

static bool was_spent(const st_tombstones *spent, const char *id)
{
    if (strlen(id) != ST_ID_SIZE - 1)
        return false;
    uint64_t now = st_now();
    for (uint64_t age = 1; age <= spent->count && age <= TOMBSTONES; age++) {
        size_t position = (spent->count - age) % TOMBSTONES;
        if (spent->ring[position].until <= now)
            break;
        if (memcmp(spent->ring[position].id, id, ST_ID_SIZE - 1) == 0)
            return true;
    }
    return false;
}

static st_executor *find(st_state *state, const char *id, wire_fault *fault)
{
    st_node *node = st_tree_find(&state->executors, id);
    if (node) {
        st_executor *executor = ST_OWNER(node, st_executor, node);
        st_lease_renew(&executor->lease);
        return executor;
    }
    if (was_spent(state->spent, id))
        wire_fault_set(fault, WIRE_CONFLICT, NULL,
                       "executor %s is spent: without \"repeatable\": true it runs only once", id);
    else
        wire_fault_set(fault, WIRE_NOT_FOUND, NULL,
                       "there is no executor \"%s\"; it may have expired",
                       wire_excerpt_of(id, strlen(id)).text);
    return NULL;
}

static void unlist(st_state *state, st_executor *executor)
{
    st_tree_remove(&state->executors, &executor->node);
    st_lease_end(state, &executor->lease);
    executor->listed = false;
}

/* Lets go of the lock, and frees the executor if nothing keeps it. */
static void unlock_and_collect(st_state *state, st_executor *executor)
{
    bool unwanted = !executor->listed && executor->runs == 0;
    st_unlock(state);
    if (unwanted) {
        st_program_destroy(executor->program);
        st_memory_free(state->memory, executor);
    }
}

static bool expire(st_state *state, st_lease *lease)
{
    st_executor *executor = ST_OWNER(lease, st_executor, lease);
    if (executor->runs > 0)
        return false;
    unlist(state, executor);
    unlock_and_collect(state, executor);
    st_lock(state);
    return true;
}

static void describe(const st_executor *executor, st_executor_info *info)
{
    st_program_describe(executor->program, info);
    info->id = executor->id;
    info->repeatable = executor->repeatable;
}

bool st_executor_add(st_program *program, bool repeatable, st_executor_info *info,
                     wire_fault *fault)
{
    st_state *state = program->state;
    st_executor *executor = st_memory_zeroed(state->memory, sizeof *executor, fault);
    if (!executor) {
        st_program_destroy(program);
        return false;
    }
    executor->program = program;
    executor->repeatable = repeatable;
    program->caches = repeatable && program->info->cache_size > 0;
    bool added = st_id_create(&executor->id, fault) && st_memory_has_room(state->memory, fault);

    st_lock(state);
    if (added && state->executors.count >= state->limits.executors)
        added = WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                          "%" PRIu64 " executors exist, which is all that --max-executors allows",
                          state->limits.executors);
    if (added) {
        executor->listed = true;
        st_tree_insert(&state->executors, &executor->node, executor->id.text);
        st_lease_start(state, &executor->lease, state->limits.idle_seconds, expire);
        describe(executor, info);
    }
    unlock_and_collect(state, executor);
    return added;
}

st_executor *st_executor_acquire(st_state *state, const char *id, st_executor_info *info,
                                 wire_fault *fault)
{
    st_lock(state);
    st_executor *executor = find(state, id, fault);
    if (executor && !executor->repeatable && executor->runs > 0) {
        wire_fault_set(fault, WIRE_CONFLICT, NULL,
                       "executor %s runs only once, and another request is running it", id);
        executor = NULL;
    }
    if (executor) {
        executor->runs++;
        describe(executor, info);
    }
    st_unlock(state);
    return executor;
}

void st_executor_spend(st_state *state, st_executor *executor)
{
    if (executor->repeatable || !executor->listed)
        return;
    unlist(state, executor);
    bury(state, &executor->id);
}

void st_executor_release(st_state *state, st_executor *executor, bool succeeded)
{
    st_lock(state);
    if (succeeded)
        st_executor_spend(state, executor);
    executor->runs--;
    st_lease_renew(&executor->lease);
    unlock_and_collect(state, executor);
}

bool st_executor_describe(st_state *state, const char *id, st_executor_info *info,
                          wire_fault *fault)
{
    st_lock(state);
    const st_executor *executor = find(state, id, fault);
    if (executor)
        describe(executor, info);
    st_unlock(state);
    return executor != NULL;
}

bool st_executor_delete(st_state *state, const char *id, wire_fault *fault)
{
    st_lock(state);
    st_executor *executor = find(state, id, fault);
    if (!executor) {
        st_unlock(state);
        return false;
    }
    unlist(state, executor);
    unlock_and_collect(state, executor);
    return true;
}

bool st_executors_init(st_state *state)
{
    state->spent = calloc(1, sizeof *state->spent);
    return state->spent != NULL;
}

void st_executors_clear(st_state *state)
{
    while (state->executors.root) {
        st_lock(state);
        st_executor *executor = ST_OWNER(state->executors.root, st_executor, node);
        unlist(state, executor);
        unlock_and_collect(state, executor);
    }
    free(state->spent);
}
