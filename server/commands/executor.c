#include "server/commands/executor.h"

#include "proto/text/text.h"
#include "server/commands/prepared.h"
#include "server/common/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SPENT_KEPT = 1 << 16, SPENT_BUCKETS = 1 << 13 };

struct st_executor {
    st_node node;
    st_lease lease;
    st_id id;
    uint64_t owner;
    st_prepared *prepared;
    bool repeatable;
    size_t runs; /* under way or queued */
    bool listed; /* in the table; once it is not, its last run frees it */
};

typedef struct spent_id {
    st_id id;
    uint64_t owner;
    uint64_t until;
    uint64_t previous; /* the serial of the one before it in its bucket, or 0 */
} spent_id;

/*
 * The ids of spent executors are remembered, to tell them from unknown ones. They are numbered from
 * 1, and the latest are kept in a ring. A hash bucket holds the number of its newest id, and each
 * id links to the one before, so a look-up ends where the ring has been overwritten.
 */
struct st_executors {
    st_tree by_id;
    uint64_t last_spent;
    uint64_t buckets[SPENT_BUCKETS];
    spent_id spent[SPENT_KEPT];
};

static uint64_t *bucket_of(struct st_executors *table, const char *id)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < ST_ID_SIZE && id[i]; i++)
        hash = hash * 31 + (unsigned char)id[i];
    return &table->buckets[hash % SPENT_BUCKETS];
}

static void remember_spent(st_state *state, const st_executor *executor)
{
    struct st_executors *table = state->executors;
    uint64_t *bucket = bucket_of(table, executor->id.text);
    uint64_t until = st_now() + st_duration(state->limits.idle_seconds);
    table->spent[++table->last_spent % SPENT_KEPT] =
        (spent_id){executor->id, executor->owner, until, *bucket};
    *bucket = table->last_spent;
}

static const spent_id *find_spent(struct st_executors *table, const char *id)
{
    uint64_t serial = *bucket_of(table, id);
    while (serial > 0 && table->last_spent - serial < SPENT_KEPT) {
        const spent_id *spent = &table->spent[serial % SPENT_KEPT];
        if (strcmp(spent->id.text, id) == 0)
            return spent->until > st_now() ? spent : NULL;
        serial = spent->previous;
    }
    return NULL;
}

static st_executor *find(st_state *state, const st_caller *caller, const char *id,
                         wire_fault *fault)
{
    st_node *node = st_tree_find(&state->executors->by_id, id);
    if (node) {
        st_executor *executor = ST_OWNER(node, st_executor, node);
        if (!st_gate_owns(caller, executor->owner, "executor", fault))
            return NULL;
        st_lease_renew(&executor->lease);
        return executor;
    }
    const spent_id *spent = find_spent(state->executors, id);
    if (!spent)
        wire_fault_set(fault, WIRE_NOT_FOUND, NULL,
                       "there is no executor \"%s\"; it may have expired",
                       wire_excerpt_of(id, strlen(id)).text);
    else if (st_gate_owns(caller, spent->owner, "executor", fault))
        wire_fault_set(fault, WIRE_CONFLICT, NULL,
                       "executor %s is spent: without \"repeatable\": true it runs only once", id);
    return NULL;
}

static void unlist(st_state *state, st_executor *executor)
{
    st_tree_remove(&state->executors->by_id, &executor->node);
    st_lease_end(st_store_sweeper(state->store), &executor->lease);
    executor->listed = false;
}

/* Releases the lock, and then frees the executor if it is neither listed nor running. */
static void unlock_and_collect(st_state *state, st_executor *executor)
{
    bool unwanted = !executor->listed && executor->runs == 0;
    st_store_unlock(state->store);
    if (unwanted) {
        st_prepared_destroy(executor->prepared);
        st_memory_free(state->memory, executor);
    }
}

static bool expire(void *context, st_lease *lease)
{
    st_state *state = context;
    st_executor *executor = ST_OWNER(lease, st_executor, lease);
    if (executor->runs > 0)
        return false;
    unlist(state, executor);
    unlock_and_collect(state, executor);
    st_store_lock(state->store);
    return true;
}

static void describe(const st_executor *executor, st_executor_info *info)
{
    st_prepared_describe(executor->prepared, info);
    info->id = executor->id;
    info->repeatable = executor->repeatable;
}

bool st_executor_add(st_prepared *prepared, const st_caller *caller, bool repeatable,
                     st_executor_info *info, wire_fault *fault)
{
    st_state *state = prepared->state;
    st_executor *executor = st_memory_zeroed(state->memory, sizeof *executor, fault);
    if (!executor) {
        st_prepared_destroy(prepared);
        return false;
    }
    executor->prepared = prepared;
    executor->owner = caller->rights.owner;
    executor->repeatable = repeatable;
    prepared->caches = repeatable && prepared->info->cache_size > 0;
    bool added = st_id_create(&executor->id, fault) && st_memory_has_room(state->memory, fault);

    st_store_lock(state->store);
    if (added && st_executors_count(state) >= state->limits.executors)
        added = WIRE_FAIL(fault, WIRE_UNAVAILABLE, NULL,
                          "%" PRIu64 " executors exist, which is all that --max-executors allows",
                          state->limits.executors);
    if (added) {
        executor->listed = true;
        st_tree_insert(&state->executors->by_id, &executor->node, executor->id.text);
        st_lease_start(st_store_sweeper(state->store), &executor->lease, state->limits.idle_seconds,
                       expire, state);
        describe(executor, info);
    }
    unlock_and_collect(state, executor);
    return added;
}

st_executor *st_executor_acquire(st_state *state, const st_caller *caller, const char *id,
                                 st_executor_info *info, wire_fault *fault)
{
    st_store_lock(state->store);
    st_executor *executor = find(state, caller, id, fault);
    if (executor && !executor->repeatable && executor->runs > 0) {
        wire_fault_set(fault, WIRE_CONFLICT, NULL,
                       "executor %s runs only once, and another request is running it", id);
        executor = NULL;
    }
    if (executor) {
        executor->runs++;
        describe(executor, info);
    }
    st_store_unlock(state->store);
    return executor;
}

st_prepared *st_executor_prepared(const st_executor *executor)
{
    return executor->prepared;
}

void st_executor_spend(st_state *state, st_executor *executor)
{
    if (executor->repeatable || !executor->listed)
        return;
    unlist(state, executor);
    remember_spent(state, executor);
}

void st_executor_release(st_state *state, st_executor *executor, bool succeeded)
{
    st_store_lock(state->store);
    if (succeeded)
        st_executor_spend(state, executor);
    executor->runs--;
    st_lease_renew(&executor->lease);
    unlock_and_collect(state, executor);
}

bool st_executor_describe(st_state *state, const st_caller *caller, const char *id,
                          st_executor_info *info, wire_fault *fault)
{
    st_store_lock(state->store);
    const st_executor *executor = find(state, caller, id, fault);
    if (executor)
        describe(executor, info);
    st_store_unlock(state->store);
    return executor != NULL;
}

bool st_executor_delete(st_state *state, const st_caller *caller, const char *id, wire_fault *fault)
{
    st_store_lock(state->store);
    st_executor *executor = find(state, caller, id, fault);
    if (!executor) {
        st_store_unlock(state->store);
        return false;
    }
    unlist(state, executor);
    unlock_and_collect(state, executor);
    return true;
}

uint64_t st_executors_count(const st_state *state)
{
    return state->executors->by_id.count;
}

struct st_executors *st_executors_create(uint64_t seed)
{
    struct st_executors *table = calloc(1, sizeof *table);
    if (table)
        table->by_id = (st_tree){.compare = st_compare_text, .random = seed};
    return table;
}

void st_executors_clear(st_state *state)
{
    while (state->executors->by_id.root) {
        st_store_lock(state->store);
        st_executor *executor = ST_OWNER(state->executors->by_id.root, st_executor, node);
        unlist(state, executor);
        unlock_and_collect(state, executor);
    }
}
